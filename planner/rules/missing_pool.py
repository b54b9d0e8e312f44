from collections.abc import Iterator

from planner.limits.limit import Status
from planner.limits.load import grouped, lane_of
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, fix_tasks, split_paused, who
from planner.wording import NearMatches, shown

RULE = "missing-pool"


def check(context: Context) -> Iterator[Finding]:
    deployment = context.deployment
    existing = NearMatches(name for name, pool in deployment.pools.items() if pool.status is Status.KNOWN)
    homeless = (task for lane in deployment.lanes if lane.pool.is_missing for task in lane.tasks)
    for pool, everyone in grouped(homeless, lambda task: lane_of(task).pool).items():
        name, near = shown(pool.resource), existing.find(pool.resource)
        for tasks in split_paused(everyone):
            slots = max(task.pool_slots for task in tasks)
            create = Fix(f"Create pool {name}.", "pool", new={"name": pool.resource, "slots": slots})
            move = fix_tasks(f"Change the pool to {shown(near) if near else 'one that exists'}.", tasks)
            yield Finding(
                rule=RULE,
                severity="error",
                verdict="blocked",
                fate=Fate.NEVER_ENDS,
                resource=pool.resource,
                subject=str(pool),
                limit=pool,
                tasks=tasks,
                message=f"{who(tasks, 'uses', 'use')} pool {name}, which does not exist."
                + (f" Did you mean {shown(near)}?" if near else ""),
                consequence="The DAG loads and its run starts, but the task stays in scheduled for ever.",
                fixes=[move, create] if near else [create, move],
            )
