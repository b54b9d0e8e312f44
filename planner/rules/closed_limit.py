"""A limit that is set to 0."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from planner.limits.limit import Limit
from planner.limits.model import Deployment, TaskNode
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, PlanPart, split_faulty, split_paused, who
from planner.wording import shown

RULE = "closed-limit"
CONSEQUENCES = {
    Fate.NEVER_ENDS: "Tasks wait in scheduled, with no timeout, until the limit is raised.",
    Fate.NO_RUN: "No run starts until the limit is raised.",
    None: "A backfill has its own max_active_runs, so only the runs under this limit are stopped.",
}


class Closed(NamedTuple):
    """One setting of 0. It may close a limit of every DAG."""

    subject: str
    resource: str
    part: PlanPart
    key: str
    fate: Fate | None  # None if some of the DAG's runs still start.


def check(context: Context) -> Iterator[Finding]:
    stopped: dict[Closed, list[TaskNode]] = defaultdict(list)
    limits: dict[Closed, Limit] = {}
    for limit, fate, affected in _closed_limits(context.deployment):
        closed = _described(limit, fate)
        stopped[closed] += affected
        limits[closed] = limit
    for closed, all_tasks in stopped.items():
        split = split_faulty if closed.fate else split_paused
        for tasks in split(all_tasks):
            yield Finding(
                rule=RULE,
                severity="warning",
                verdict="blocked" if closed.fate else "at-risk",
                fate=closed.fate,
                resource=closed.resource,
                subject=closed.subject,
                limit=limits[closed],
                tasks=tasks,
                message=f"{who(tasks, 'is', 'are')} held back because {closed.subject} is set to 0. "
                "That may be deliberate.",
                consequence=CONSEQUENCES[closed.fate],
                fixes=[Fix(f"Raise {closed.subject} above 0.", closed.part, closed.key)],
            )


def _closed_limits(deployment: Deployment) -> Iterator[tuple[Limit, Fate | None, list[TaskNode]]]:
    if deployment.parallelism.capacity == 0:
        yield deployment.parallelism, Fate.NO_RUN, deployment.tasks  # No scheduler starts.
    for claim, tasks in deployment.admission_claims():
        limit = claim.limit
        if limit.capacity == 0 and not limit.is_missing and limit is not deployment.parallelism:
            yield limit, Fate.NEVER_ENDS, [task for task in tasks if task.lane]
    for dag in deployment.dags:
        if dag.runs.capacity == 0:
            fate = None if dag.backfill_runs else Fate.NO_RUN
            yield dag.runs, fate, dag.tasks
        if dag.backfill and dag.backfill.has_own_cap and dag.backfill.limit.capacity == 0:
            yield dag.backfill.limit, None, dag.tasks


def _described(limit: Limit, fate: Fate | None) -> Closed:
    setting = limit.setting
    part = PlanPart(setting.part)
    if part is PlanPart.BACKFILL:
        return Closed(f"{setting.field} of the backfill of {shown(setting.key)}", setting.key, part, setting.key, fate)
    if part is not PlanPart.SETTINGS:
        return Closed(limit.title, limit.resource, part, setting.key, fate)
    if fate is None:  # Its backfill still runs, so this DAG is reported apart from the others.
        return Closed(limit.title, limit.resource, PlanPart.DAG, limit.resource, fate)
    return Closed(setting.field, setting.field, part, setting.key, fate)
