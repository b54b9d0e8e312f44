"""How far a forecast is from the goal that advice was asked about."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from planner.forecast.headlines import ACCEPTABLE_MISS_CHANCE, is_late, percent
from planner.forecast.simulation import Forecast
from planner.forecast.summary import LOOP, START_UP
from planner.forecast.tables import DRAIN
from planner.limits.arrivals import Origin
from planner.wording import shown, span

Json = dict[str, Any]


@dataclass
class Standing:
    score: float  # It falls as the goal comes nearer.
    met: bool
    result: str
    at_fault: list[str]  # Waits, as "scheduled/POOL" and "queued/QUEUE".
    late: list[str]  # The DAGs that keep a deadline goal from being met.


def measure(forecast: Forecast, options: Mapping[str, Any], before: Json | None = None) -> Json:
    """As JSON, because the trials of one piece of advice are separate jobs."""
    result = forecast.result
    stuck = _stuck(forecast, options)
    if before:  # Work that the change itself strands is not excused.
        stuck = [key for key in stuck if key in before["stuck"]]
    if options["wait_goal"]:
        standing = _against_wait_goal(forecast, options, stuck, before)
    else:
        standing = _against_deadlines(forecast, options)
    blocked = _blocked(forecast, options)
    return asdict(standing) | {
        "waits": {_key(wait): float(wait["p95_s"]) for wait in result["waits"]},
        "stuck": stuck,
        "blocked": blocked,
        "met_in_full": standing.met and not stuck and not blocked,
        "binds": _binding_limit(forecast, standing),
        "never_started": result["never_started"],
        "all_late": [dag["dag_id"] for dag in result["dags"] if is_late(dag)],
    }


def _key(wait: Json) -> str:
    return f"{wait['state']}/{wait['resource']}"


def _stuck(forecast: Forecast, options: Mapping[str, Any]) -> list[str]:
    """A wait that never ends would drown every other, so it counts toward a wait goal only if it is asked about."""
    if not options["wait_goal"] or options["resource"]:
        return []
    return [_key(wait) for wait in forecast.result["waits"] if wait["never_started"]]


def _blocked(forecast: Forecast, options: Mapping[str, Any]) -> int:
    """Tasks that a wait goal is about and that can never run. Many are never scheduled, so no wait shows them."""
    if not options["wait_goal"]:
        return 0
    review, number = forecast.totals.tables.review, 0
    for task in review.deciding:
        if task.lane and not task.dag.paused and review.counted_as(task) == "blocked":
            number += options["resource"] in (None, task.lane.pool.resource, task.lane.route.queue)
    return number


def _against_wait_goal(
    forecast: Forecast, options: Mapping[str, Any], stuck: list[str], before: Json | None
) -> Standing:
    """A wait that only moves to another pool or queue is no gain."""
    goal, resource = options["wait_goal"], options["resource"]
    counted = []
    for wait in forecast.result["waits"]:
        is_asked_about = resource in (None, wait["resource"]) and _key(wait) not in stuck
        has_grown = before is not None and wait["p95_s"] > max(goal, 1.1 * before["waits"].get(_key(wait), 0))
        if is_asked_about or has_grown:
            counted.append(wait)
    if not counted:
        return Standing(DRAIN, False, "no task that starts", [], [])
    worst = max(wait["p95_s"] for wait in counted)
    score = sum(max(wait["p95_s"] - goal, 0) for wait in counted)
    result = f"a p95 wait of {span(worst)}"
    # Such work may be too little to reach the p95, or may be failed before the goal has passed.
    if stranded := sum(wait["never_started"] / wait["attempts"] for wait in counted):
        score += stranded * DRAIN
        result += " and work that never starts"
    at_fault = sorted(_key(wait) for wait in counted if wait["p95_s"] > goal or wait["never_started"])
    return Standing(float(score), not at_fault, result, at_fault, [])


def _against_deadlines(forecast: Forecast, options: Mapping[str, Any]) -> Standing:
    totals, dags = forecast.totals, forecast.totals.tables.deployment.dags
    judged, missed, lateness = (totals.by_dag(name) for name in ("judged", "missed", "lateness"))
    rows = [n for n, dag in enumerate(dags) if judged[n] and options["dag_id"] in (None, dag.dag_id)]
    worst = float(max((missed[n] / judged[n] for n in rows), default=0))
    late = [dags[n] for n in rows if missed[n] / judged[n] > ACCEPTABLE_MISS_CHANCE]
    lanes = {task.lane for dag in late for task in dag.tasks if task.lane}
    at_fault = {key for lane in lanes for key in (f"scheduled/{lane.pool.resource}", f"queued/{lane.route.queue}")}
    return Standing(
        score=float(sum((missed[n] + lateness[n]) / judged[n] for n in rows)),
        met=not late,
        result=f"a {percent(worst)} chance of missing a deadline",
        at_fault=sorted(at_fault),
        late=[dag.dag_id for dag in late],
    )


def held_runs(forecast: Forecast) -> dict[str, float]:
    """The seconds for which max_active_runs kept each DAG's runs back. A run that it skips counts as a deadline."""
    totals, tables = forecast.totals, forecast.totals.tables
    waited, runs, skipped = (totals.by_dag(name) for name in ("wait_to_start", "happened", "skipped"))
    held = {}
    for n, dag in enumerate(tables.deployment.dags):
        seconds = max(waited[n] - 2 * tables.loop * runs[n], 0) + skipped[n] * (dag.deadline or 0)
        if seconds and dag.arrivals.origin is not Origin.CONTINUOUS:
            held[dag.dag_id] = float(seconds)
    return held


def _binding_limit(forecast: Forecast, standing: Standing) -> str:
    owed: Counter[str] = Counter()
    for wait in forecast.result["waits"]:
        if _key(wait) in standing.at_fault:
            for part in wait["owed_to"]:
                owed[part["limit"]] += part["share"] * wait["mean_s"] * wait["attempts"]
    for dag_id, seconds in held_runs(forecast).items():
        if dag_id in standing.late:
            owed[f"max_active_runs of {shown(dag_id)}"] += round(seconds)
    limit = max(owed, key=lambda limit: owed[limit], default="nothing")
    if standing.late and limit in (LOOP, START_UP, "nothing"):
        # Every task waits for these two, so their coming first means that no limit is to blame.
        rows = [dag for dag in forecast.result["dags"] if dag["dag_id"] in standing.late]
        if any(dag["failed"] > ACCEPTABLE_MISS_CHANCE * dag["runs"] for dag in rows):
            return "the failure of tasks"
        if any(dag["timed_out"] for dag in rows):
            return "dagrun_timeout"
        return "the time that the tasks themselves take"
    return limit
