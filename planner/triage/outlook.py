"""An attempt's place in line and likely start. These are questions of time, so the forecast answers them."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from math import floor, inf

from planner.forecast.window import OpenInstance, OpenRun, Present
from planner.limits.limit import Limit, State
from planner.limits.model import DagNode, TaskNode
from planner.limits.priority import Priorities
from planner.limits.scheduler import NO_LOGICAL_DATE
from planner.plan.problems import BadInput
from planner.plan.schedule import DAY
from planner.triage.situation import Occupancy, Situation
from planner.triage.verdict import Diagnosis
from planner.wording import count, listing, shown, span

# A run id starts with the run's type. These may have no logical date, whatever time follows.
TRIGGERED_TYPES = ("manual", "asset_triggered", "dataset_triggered")
MOST_BACKFILL_RUNS = 100_000


@dataclass
class _Instance:
    task: TaskNode
    planned: TaskNode
    state: State
    since: float
    run_id: str | None
    logical_date: datetime | None
    map_index: int | None
    priority: int | None
    is_watched: bool = False


def add_outlook(diagnosis: Diagnosis, situation: Situation, occupancy: Occupancy, state: State) -> None:
    """Nothing is added unless it is known who fills the limit."""
    if not occupancy.has_room(occupancy.held):
        add_start(diagnosis, situation, occupancy.limit, state)


def add_start(diagnosis: Diagnosis, situation: Situation, limit: Limit, state: State) -> None:
    # Numba is slow to import, and most diagnoses do not need it.
    from planner.forecast.likely_start import likely_start

    present = _present(situation, state)
    try:
        start = likely_start(situation.review, present, situation.now.timestamp(), limit)
    except BadInput:
        diagnosis.because.append("The plan makes too many runs to forecast when it starts.")
        return
    if start.seconds == inf:
        diagnosis.because.append("By the forecast it does not start within a week.")
        return
    place, when = start.ahead + 1, _when(start.seconds)
    backfilled = {run.dag_id for run in present.runs if run.is_backfill}
    if unlisted := sorted(map(shown, backfilled - present.backfill_dates.keys())):
        diagnosis.because += [
            f"It is at best number {place:,} in line, and starts {when} at the earliest.",
            f"The plan does not list the backfill of {listing(unlisted)}, whose further runs may go first too.",
        ]
        return
    diagnosis.place_in_line, diagnosis.starts_in_s = place, round(start.seconds)
    diagnosis.because.append(f"It is number {place:,} in line, and likely to start {when}.")
    for dag_id, dates in present.backfill_dates.items():
        if dates:
            diagnosis.because.append(
                f"That allows for up to {count(len(dates), 'more run')} of the backfill of {shown(dag_id)}. "
                "At equal priority, older logical dates go first."
            )


def _when(seconds: float) -> str:
    if seconds < 5:
        return "at any moment"
    if seconds >= 120:
        seconds = round(seconds / 60) * 60
    return f"in about {span(round(seconds))}"


def _instances(situation: Situation, state: State) -> list[_Instance]:
    evidence, now = situation.evidence, situation.now
    instances = []
    for other in situation.others:
        seen = other.seen
        instances.append(
            _Instance(
                task=other.task,
                planned=other.planned,
                state=other.state,
                since=(seen.since or now).timestamp(),
                run_id=evidence.run_id if situation.is_in_same_run(other) else seen.run_id,
                logical_date=seen.logical_date,
                map_index=seen.map_index,
                priority=seen.priority_weight,
            )
        )
    since = evidence.scheduled_at if state is State.SCHEDULED else evidence.queued_at
    watched = _Instance(
        task=situation.task,
        planned=situation.task,
        state=state,
        since=(since or now).timestamp(),
        run_id=evidence.run_id,
        logical_date=evidence.logical_date,
        map_index=evidence.map_index,
        priority=evidence.priority_weight,
        is_watched=True,
    )
    return sorted([*instances, watched], key=lambda instance: instance.since)


def _present(situation: Situation, state: State) -> Present:
    by_run: dict[tuple[DagNode, str | None], list[_Instance]] = defaultdict(list)
    for instance in _instances(situation, state):
        by_run[instance.task.dag, instance.run_id].append(instance)
    priorities = Priorities()
    runs, backfill_runs = [], defaultdict(list)
    for (dag, run_id), instances in by_run.items():
        run = OpenRun(dag.dag_id, str(run_id).startswith("backfill"), _logical_date(dag, run_id, instances))
        earlier: Counter[TaskNode] = Counter()
        for one in instances:
            priority = priorities[one.planned] if one.priority is None else one.priority
            # Without an index, those that have waited longer are taken to have lower ones.
            map_index = earlier[one.task] if one.map_index is None else max(one.map_index, 0)
            earlier[one.task] += 1
            run.instances.append(OpenInstance(one.task.name, one.state, one.since, priority, map_index, one.is_watched))
        runs.append(run)
        if run.is_backfill and dag.backfill:
            backfill_runs[dag].append(run)
    now = situation.now.timestamp()
    dates = {dag.dag_id: _dates_to_come(dag, own, now) for dag, own in backfill_runs.items()}
    return Present(runs, dates, situation.stand_ins)


def _logical_date(dag: DagNode, run_id: str | None, instances: list[_Instance]) -> float:
    for instance in instances:
        if instance.logical_date:
            return instance.logical_date.timestamp()
    run_type, _, rest = str(run_id).partition("__")
    if run_type in TRIGGERED_TYPES and not dag.arrivals.triggered_runs_have_dates:
        return NO_LOGICAL_DATE
    try:
        moment = datetime.fromisoformat(rest)
    except ValueError:
        return instances[0].since
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _dates_to_come(dag: DagNode, open_runs: list[OpenRun], now: float) -> list[float]:
    """Airflow does not say how many of its runs are done. But it has no more than the plan says, and none after now."""
    assert dag.backfill
    gap = dag.arrivals.cadence.mean_gap if dag.arrivals.cadence else DAY
    latest = max(run.logical_date for run in open_runs)
    left = min(floor((now - latest) / gap), MOST_BACKFILL_RUNS)
    if dag.backfill.runs:
        left = min(left, dag.backfill.runs - len(open_runs))
    return [latest + gap * number for number in range(1, left + 1)]
