from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from planner.limits.model import DagNode, Deployment, Limit, TaskNode
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, split_paused, who
from planner.wording import shown

RULE = "closed-limit"
CONSEQUENCES = {
    Fate.NEVER_ENDS: "Tasks wait in scheduled, with no timeout, until the limit is raised.",
    Fate.NO_RUN: "No run starts until the limit is raised.",
    None: "Only part of the work runs: the backfill's runs and the DAG's own have separate caps.",
}


class Closed(NamedTuple):
    subject: str
    resource: str
    kind: str
    key: str
    fate: Fate | None


def check(context: Context) -> Iterator[Finding]:
    stopped: dict[Closed, list[TaskNode]] = defaultdict(list)
    limits: dict[Closed, Limit | None] = {}
    for closed, limit, affected in _closed_limits(context.deployment):
        stopped[closed] += affected
        limits[closed] = limit
    for closed, everyone in stopped.items():
        for tasks in split_paused(everyone):
            yield Finding(
                rule=RULE,
                severity="warning",
                verdict="blocked" if closed.fate else "at-risk",
                fate=closed.fate,
                resource=closed.resource,
                subject=closed.subject,
                limit=limits[closed],
                tasks=tasks,
                message=f"{who(tasks, 'is', 'are')} shut out: {closed.subject} is set to 0. That may be deliberate.",
                consequence=CONSEQUENCES[closed.fate],
                fixes=[Fix(f"Raise {closed.subject} above 0.", closed.kind, closed.key)],
            )


def _closed_limits(deployment: Deployment) -> Iterator[tuple[Closed, Limit | None, list[TaskNode]]]:
    if deployment.parallelism.capacity == 0:
        setting = "schedulers" if deployment.plan.airflow.schedulers == 0 else "parallelism"
        yield Closed(setting, setting, "settings", "", Fate.NO_RUN), deployment.parallelism, deployment.tasks
    for lane in deployment.lanes:
        pool = lane.pool
        if pool.capacity == 0 and pool.status == "known":
            yield Closed(str(pool), pool.resource, "pool", pool.resource, Fate.NEVER_ENDS), pool, lane.tasks
    for dag in deployment.dags:
        dag_id = dag.spec.dag_id
        if dag.max_active_runs == 0:
            runs = Limit("max_active_runs", dag_id, 0)
            yield _dag_setting(dag, "max_active_runs", None if dag.backfill_runs else Fate.NO_RUN), runs, dag.tasks
        if dag.active_tasks.capacity == 0:
            needing_a_slot = [task for task in dag.tasks if task.lane]
            yield _dag_setting(dag, "max_active_tasks", Fate.NEVER_ENDS), dag.active_tasks, needing_a_slot
        if dag.backfill and deployment.behaviour.backfills_have_own_cap and not dag.backfill_runs:
            subject = f"max_active_runs of the backfill of {shown(dag_id)}"
            yield Closed(subject, dag_id, "backfill", dag_id, None), None, dag.tasks
    for task in deployment.tasks:
        for cap in task.caps:
            if cap.capacity == 0 and task.lane:
                yield Closed(f"{cap} of {task.name}", task.name, "task", task.name, Fate.NEVER_ENDS), cap, [task]


def _dag_setting(dag: DagNode, setting: str, fate: Fate | None) -> Closed:
    dag_id = dag.spec.dag_id
    if getattr(dag.spec, setting) is None and fate:
        return Closed(f"{setting}_per_dag", f"{setting}_per_dag", "settings", "", fate)
    return Closed(f"{setting} of {shown(dag_id)}", dag_id, "dag", dag_id, fate)
