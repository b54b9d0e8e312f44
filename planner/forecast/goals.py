"""How far a forecast is from the goal that advice was asked about."""

from collections import defaultdict
from dataclasses import dataclass

from planner.forecast.causes import Cause, Overhead
from planner.forecast.headlines import percent
from planner.forecast.options import AdviceOptions
from planner.forecast.results.forecast import ACCEPTABLE_MISS_CHANCE, WaitResult, wait_key
from planner.forecast.simulation import Forecast
from planner.forecast.tables import DRAIN
from planner.limits.arrivals import Origin
from planner.limits.model import DagNode
from planner.wording import span

NOTICEABLE_GROWTH = 1.1


@dataclass(kw_only=True)
class Distance:
    """From the goal itself, leaving aside work that can never run."""

    score: float  # It falls as the goal comes nearer.
    description: str  # Such as "a p95 wait of 5m".
    is_met: bool
    waits_at_fault: list[str]  # By wait key.
    dags_at_fault: list[str]  # The DAGs that keep a deadline goal from being met.


@dataclass(kw_only=True)
class Standing:
    """All that advice needs from a forecast. It can be stored, because each lever is tried in a job of its own."""

    distance: Distance
    p95_by_wait: dict[str, float]
    stuck_waits: list[str]  # Work never starts in these, so they are left out of the distance.
    blocked_tasks: int
    never_started: int
    late_dags: list[str]  # Whether or not the goal is about them.
    bottleneck: str

    @property
    def is_met_in_full(self) -> bool:
        return self.distance.is_met and not self.stuck_waits and not self.blocked_tasks


def measure(forecast: Forecast, options: AdviceOptions, before: Standing | None = None) -> Standing:
    """`before` is the standing of the unchanged plan, if this is a forecast of a changed one."""
    result = forecast.result
    if options.wait_goal:
        stuck_waits = _stuck_waits(result.waits, options, before)
        blocked_tasks = _blocked_tasks(forecast, options)
        counted = _waits_that_count(result.waits, options.wait_goal, options.resource, stuck_waits, before)
        distance = _distance_from_wait_goal(counted, options.wait_goal)
    else:
        stuck_waits = []
        blocked_tasks = 0
        distance = _distance_from_deadlines(forecast, options)
    return Standing(
        distance=distance,
        p95_by_wait={wait.key: float(wait.p95_s) for wait in result.waits},
        stuck_waits=stuck_waits,
        blocked_tasks=blocked_tasks,
        never_started=result.never_started,
        late_dags=[dag.dag_id for dag in result.dags if dag.is_late],
        bottleneck=_bottleneck(forecast, distance),
    )


def _stuck_waits(waits: list[WaitResult], options: AdviceOptions, before: Standing | None) -> list[str]:
    """A wait that never ends would outweigh every other, so it counts toward a wait goal only if it is asked about."""
    if options.resource:
        return []
    stuck = [wait.key for wait in waits if wait.never_started]
    if before is None:
        return stuck
    # A wait that gets stuck because of the change counts against it.
    return [key for key in stuck if key in before.stuck_waits]


def _blocked_tasks(forecast: Forecast, options: AdviceOptions) -> int:
    """Tasks that a wait goal is about and that can never run. Many are never scheduled, so no wait shows them."""
    review = forecast.review
    number = 0
    for task in review.deciding:
        if not task.lane or task.dag.paused or review.counted_as(task) != "blocked":
            continue
        if options.resource in (None, task.lane.pool.resource, task.lane.route.queue):
            number += 1
    return number


def _waits_that_count(
    waits: list[WaitResult], goal: float, resource: str | None, stuck: list[str], before: Standing | None
) -> list[WaitResult]:
    """A wait that only moves to another pool or queue is no gain, so one that has grown counts too."""
    counted = []
    for wait in waits:
        is_asked_about = resource in (None, wait.resource) and wait.key not in stuck
        has_grown = False
        if before is not None:
            has_grown = wait.p95_s > max(goal, NOTICEABLE_GROWTH * before.p95_by_wait.get(wait.key, 0))
        if is_asked_about or has_grown:
            counted.append(wait)
    return counted


def _distance_from_wait_goal(waits: list[WaitResult], goal: float) -> Distance:
    if not waits:
        return Distance(
            score=DRAIN, description="no task that starts", is_met=False, waits_at_fault=[], dags_at_fault=[]
        )
    score = sum(max(wait.p95_s - goal, 0) for wait in waits)
    description = f"a p95 wait of {span(max(wait.p95_s for wait in waits))}"
    # Such work may be too little to reach the p95, or may be failed before the goal has passed.
    share_never_started = sum(wait.never_started / wait.attempts for wait in waits)
    if share_never_started:
        score += share_never_started * DRAIN
        description += " and work that never starts"
    at_fault = sorted(wait.key for wait in waits if wait.p95_s > goal or wait.never_started)
    return Distance(
        score=float(score), description=description, is_met=not at_fault, waits_at_fault=at_fault, dags_at_fault=[]
    )


def _distance_from_deadlines(forecast: Forecast, options: AdviceOptions) -> Distance:
    totals = forecast.totals
    with_deadline = totals.by_dag(totals.runs.with_deadline)
    missed = totals.by_dag(totals.runs.missed)
    lateness = totals.by_dag(totals.runs.lateness)
    score = 0.0
    worst_chance = 0.0
    late_dags = []
    for index, dag in enumerate(totals.tables.deployment.dags):
        if not with_deadline[index] or not options.covers_dag(dag.dag_id):
            continue
        score += (missed[index] + lateness[index]) / with_deadline[index]
        chance = missed[index] / with_deadline[index]
        worst_chance = max(worst_chance, chance)
        if chance > ACCEPTABLE_MISS_CHANCE:
            late_dags.append(dag)
    return Distance(
        score=score,
        description=f"a {percent(worst_chance)} chance of missing a deadline",
        is_met=not late_dags,
        waits_at_fault=_waits_of(late_dags),
        dags_at_fault=[dag.dag_id for dag in late_dags],
    )


def _waits_of(dags: list[DagNode]) -> list[str]:
    keys = set()
    for dag in dags:
        for task in dag.tasks:
            if task.lane:
                keys.add(wait_key("scheduled", task.lane.pool.resource))
                keys.add(wait_key("queued", task.lane.route.queue))
    return sorted(keys)


def seconds_held_by_run_cap(forecast: Forecast) -> dict[DagNode, float]:
    """How long max_active_runs kept each DAG's runs back. A run that it skips counts as one whole deadline."""
    totals = forecast.totals
    to_start = totals.by_dag(totals.runs.seconds_to_start)
    runs = totals.by_dag(totals.runs.came_due)
    skipped = totals.by_dag(totals.runs.skipped)
    held = {}
    for index, dag in enumerate(totals.tables.deployment.dags):
        usual = 2 * totals.tables.loop * runs[index]
        seconds = max(to_start[index] - usual, 0) + skipped[index] * (dag.deadline or 0)
        if seconds and dag.arrivals.origin is not Origin.CONTINUOUS:
            held[dag] = seconds
    return held


def _bottleneck(forecast: Forecast, distance: Distance) -> str:
    """What does most to keep the goal from being met."""
    seconds_by_cause: dict[Cause, float] = defaultdict(float)
    for wait in forecast.result.waits:
        if wait.key in distance.waits_at_fault:
            for cause, share in forecast.causes[wait.key].items():
                seconds_by_cause[cause] += share * wait.mean_s * wait.attempts
    for dag, seconds in seconds_held_by_run_cap(forecast).items():
        if dag.dag_id in distance.dags_at_fault:
            seconds_by_cause[dag.runs] += round(seconds)
    largest = max(seconds_by_cause, key=lambda cause: seconds_by_cause[cause], default=None)

    # Every task pays the overheads, so if one of them comes first then no limit is to blame.
    if distance.dags_at_fault and (largest is None or isinstance(largest, Overhead)):
        return _why_late_without_waiting(forecast, distance.dags_at_fault)
    if largest is None:
        return "not one of the limits"
    return largest.title


def _why_late_without_waiting(forecast: Forecast, dag_ids: list[str]) -> str:
    dags = [dag for dag in forecast.result.dags if dag.dag_id in dag_ids]
    if any(dag.failed > ACCEPTABLE_MISS_CHANCE * dag.runs for dag in dags):
        return "failing tasks"
    if any(dag.timed_out for dag in dags):
        return "dagrun_timeout"
    if any(dag.incomplete_runs for dag in dags):
        return "runs that never end"
    return "the run time of the tasks themselves"
