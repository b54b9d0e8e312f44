"""A task uses a pool that does not exist."""

from collections import defaultdict
from collections.abc import Iterator

from planner.limits.kinds import Pool
from planner.limits.limit import Status
from planner.limits.model import TaskNode
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, PlanPart, fix_pool, split_faulty, who
from planner.wording import NearMatches, shown

RULE = "missing-pool"


def check(context: Context) -> Iterator[Finding]:
    deployment = context.deployment
    existing = NearMatches(name for name, pool in deployment.pools.items() if pool.status is Status.KNOWN)
    users: dict[Pool, list[TaskNode]] = defaultdict(list)
    for lane in deployment.lanes:
        if lane.pool.is_missing:
            users[lane.pool] += lane.tasks
    for pool, all_tasks in users.items():
        similar = existing.find(pool.resource)
        for tasks in split_faulty(all_tasks):
            yield _finding(pool, tasks, similar)


def _finding(pool: Pool, tasks: list[TaskNode], similar: str | None) -> Finding:
    message = f"{who(tasks, 'uses', 'use')} {pool}, which does not exist."
    slots = max(task.pool_slots for task in tasks)
    create = Fix(f"Create {pool}.", PlanPart.POOL, new={"name": pool.resource, "slots": slots})
    if similar:
        message += f" Did you mean {shown(similar)}?"
        fixes = [fix_pool(f"Change the pool to {shown(similar)}.", tasks), create]
    else:
        fixes = [create, fix_pool("Change the pool to one that exists.", tasks)]
    return Finding(
        rule=RULE,
        severity="error",
        verdict="blocked",
        fate=Fate.NEVER_ENDS,
        resource=pool.resource,
        subject=pool.title,
        limit=pool,
        tasks=tasks,
        message=message,
        consequence="The DAG loads and its run starts, but the task stays in scheduled for ever.",
        fixes=fixes,
    )
