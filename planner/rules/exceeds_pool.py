from collections.abc import Iterator

from planner.limits.load import grouped, lane_of
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, fix_tasks, slots_asked, split_paused, who
from planner.wording import count, shown

RULE = "exceeds-pool"


def check(context: Context) -> Iterator[Finding]:
    lanes = [lane for lane in context.deployment.lanes if 0 < lane.pool.capacity < lane.weight]
    oversized = (task for lane in lanes for task in lane.tasks)
    for pool, everyone in grouped(oversized, lambda task: lane_of(task).pool).items():
        name = shown(pool.resource)
        for tasks in split_paused(everyone):
            largest = max(task.pool_slots for task in tasks)
            yield Finding(
                rule=RULE,
                severity="error",
                verdict="blocked",
                fate=Fate.NEVER_ENDS,
                resource=pool.resource,
                subject=str(pool),
                limit=pool,
                tasks=tasks,
                message=f"{who(tasks, 'asks', 'ask')} for {slots_asked(tasks)}; {name} has {pool.capacity:,}.",
                consequence="Airflow leaves such a task in scheduled for ever. No timeout applies and nothing fails.",
                fixes=[
                    fix_tasks(f"Lower pool_slots to {pool.capacity:,} or fewer.", tasks),
                    Fix(
                        f"Raise {name} to {count(largest, 'slot')}, if what it protects can take that.",
                        "pool",
                        pool.resource,
                    ),
                ],
            )
