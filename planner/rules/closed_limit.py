from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from planner.limits.limit import Limit
from planner.limits.model import Deployment, TaskNode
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
    """One setting of 0. It may close a limit of every DAG."""

    subject: str
    resource: str
    part: str
    key: str
    fate: Fate | None


def check(context: Context) -> Iterator[Finding]:
    stopped: dict[Closed, list[TaskNode]] = defaultdict(list)
    limits: dict[Closed, Limit] = {}
    for limit, fate, affected in _closed_limits(context.deployment):
        closed = _described(limit, fate)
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
            yield dag.runs, None if dag.backfill_runs else Fate.NO_RUN, dag.tasks
        if dag.backfill and dag.backfill.has_own_cap and dag.backfill.limit.capacity == 0:
            yield dag.backfill.limit, None, dag.tasks


def _described(limit: Limit, fate: Fate | None) -> Closed:
    part, key, field = limit.setting
    if part == "backfill":
        return Closed(f"{field} of the backfill of {shown(key)}", key, part, key, fate)
    if part == "settings" and fate is None:
        return Closed(limit.title, limit.resource, "dag", limit.resource, fate)
    if part == "settings":
        return Closed(field, field, part, key, fate)
    return Closed(limit.title, limit.resource, part, key, fate)
