"""The deadlines that a forecast cannot judge, because it holds no run of their DAG."""

from dataclasses import dataclass
from datetime import UTC, datetime

from planner.forecast.totals import Totals
from planner.forecast.window import Window
from planner.limits.arrivals import Origin
from planner.limits.model import DagNode
from planner.limits.timetable import next_run


@dataclass(frozen=True)
class DeadlineWithoutRun:
    dag_id: str
    reason: str
    next_run: str | None = None  # A forecast that covers this moment can judge the deadline.
    paused: bool = False
    ended: bool = False


def deadlines_without_runs(totals: Totals) -> list[DeadlineWithoutRun]:
    tables, found = totals.tables, []
    for dag, judged in zip(tables.deployment.dags, totals.by_dag("judged").tolist(), strict=True):
        if dag.deadline and not judged:
            found.append(_explained(dag, tables.window))
    return found


def _explained(dag: DagNode, window: Window) -> DeadlineWithoutRun:
    dag_id = dag.dag_id
    if dag.paused:
        return DeadlineWithoutRun(dag_id, "It is paused.", paused=True)
    if not dag.tasks:
        return DeadlineWithoutRun(dag_id, "It has no tasks.")
    if timestamp := next_run(dag.arrivals, window.end):
        due = datetime.fromtimestamp(timestamp, UTC)
        reason = f"Its next run is due on {due:%Y-%m-%d at %H:%M} UTC. Start the forecast on that day."
        return DeadlineWithoutRun(dag_id, reason, due.isoformat())
    if dag.arrivals.origin in (Origin.TIMETABLE, Origin.ONCE) or dag.arrivals.has_ended:
        return DeadlineWithoutRun(dag_id, "It has no runs left.", ended=True)
    remedy = "Give it a schedule or triggered_at, or import its history."
    return DeadlineWithoutRun(dag_id, f"Its runs come from {dag.arrivals.origin.value}. {remedy}")
