"""The deadlines that a forecast cannot judge, because it holds no run of their DAG."""

from datetime import UTC, datetime

from planner.forecast.results.forecast import DeadlineWithoutRun
from planner.forecast.totals import Totals
from planner.forecast.window import Window
from planner.limits.arrivals import Origin
from planner.limits.model import DagNode
from planner.limits.timetable import next_run


def deadlines_without_runs(totals: Totals) -> list[DeadlineWithoutRun]:
    tables = totals.tables
    runs_by_dag = totals.by_dag(totals.runs.with_deadline)
    found = []
    for dag, runs in zip(tables.deployment.dags, runs_by_dag, strict=True):
        if dag.deadline and not runs:
            found.append(_explained(dag, tables.window))
    return found


def _explained(dag: DagNode, window: Window) -> DeadlineWithoutRun:
    dag_id = dag.dag_id
    if dag.paused:
        return DeadlineWithoutRun(dag_id, "It is paused.", paused=True)
    if not dag.tasks:
        return DeadlineWithoutRun(dag_id, "It has no tasks.")
    timestamp = next_run(dag.arrivals, window.end)
    if timestamp is not None:
        due = datetime.fromtimestamp(timestamp, UTC)
        reason = f"Its next run is due on {due:%Y-%m-%d at %H:%M} UTC. Start the forecast on that day."
        return DeadlineWithoutRun(dag_id, reason, due.isoformat())
    if dag.arrivals.origin in (Origin.TIMETABLE, Origin.ONCE) or dag.arrivals.has_ended:
        return DeadlineWithoutRun(dag_id, "It has no runs left.", ended=True)
    remedy = "Give it a schedule or triggered_at, or import its history."
    return DeadlineWithoutRun(dag_id, f"Its runs come from {dag.arrivals.origin.value}. {remedy}")
