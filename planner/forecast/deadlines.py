"""The deadlines that a forecast cannot judge, because it holds no run of their DAG."""

from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from croniter import croniter

from planner.forecast.arrivals import Window
from planner.forecast.totals import Totals
from planner.limits.model import DagNode
from planner.plan.schedule import cron_of


@dataclass(frozen=True)
class DeadlineWithoutRun:
    dag_id: str
    reason: str
    next_run: str | None = None  # A forecast that covers this moment can judge the deadline.
    paused: bool = False


def deadlines_without_runs(totals: Totals) -> list[DeadlineWithoutRun]:
    model, found = totals.model, []
    for dag, judged in zip(model.deployment.dags, totals.by_dag("judged").tolist(), strict=True):
        if dag.spec.deadline and not judged:
            found.append(_explained(dag, model.window))
    return found


def _explained(dag: DagNode, window: Window) -> DeadlineWithoutRun:
    dag_id = dag.spec.dag_id
    if dag.spec.paused:
        return DeadlineWithoutRun(dag_id, "It is paused.", paused=True)
    if not dag.tasks:
        return DeadlineWithoutRun(dag_id, "It has no tasks.")
    if due := _next_run(dag, window.start + window.seconds):
        reason = f"Its next run is due on {due:%Y-%m-%d at %H:%M} UTC. Start the forecast on that day."
        return DeadlineWithoutRun(dag_id, reason, due.isoformat())
    return DeadlineWithoutRun(dag_id, "Nothing starts it. Give it a schedule or triggered_at, or import its history.")


def _next_run(dag: DagNode, after: float) -> datetime | None:
    coming = [moment for moment in dag.spec.triggered_at or () if moment.timestamp() >= after]
    if cron := cron_of(dag.spec.schedule or ""):
        local = datetime.fromtimestamp(after - 1, ZoneInfo(dag.spec.timezone))
        coming.append(croniter(cron, local).get_next(datetime).astimezone(UTC))
    return min(coming, default=None)
