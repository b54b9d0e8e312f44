"""A task asks for more slots than its pool has."""

from collections import defaultdict
from collections.abc import Iterator

from planner.limits.kinds import Pool
from planner.limits.model import TaskNode
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, PlanPart, fix_tasks, slots_asked, split_faulty, who
from planner.wording import count, shown

RULE = "exceeds-pool"


def check(context: Context) -> Iterator[Finding]:
    oversized: dict[Pool, list[TaskNode]] = defaultdict(list)
    for lane in context.deployment.lanes:
        if 0 < lane.pool.capacity < lane.weight:
            oversized[lane.pool] += lane.tasks
    for pool, all_tasks in oversized.items():
        for tasks in split_faulty(all_tasks):
            yield _finding(pool, tasks)


def _finding(pool: Pool, tasks: list[TaskNode]) -> Finding:
    name = shown(pool.resource)
    needed = count(max(task.pool_slots for task in tasks), "slot")
    size = f"{pool.capacity:,} at its largest" if pool.policies else f"{pool.capacity:,}"
    return Finding(
        rule=RULE,
        severity="error",
        verdict="blocked",
        fate=Fate.NEVER_ENDS,
        resource=pool.resource,
        subject=pool.title,
        limit=pool,
        tasks=tasks,
        message=f"{who(tasks, 'asks', 'ask')} for {slots_asked(tasks)}; {name} has {size}.",
        consequence="Airflow leaves such a task in scheduled for ever. No timeout applies and nothing fails.",
        fixes=[
            fix_tasks(f"Lower pool_slots to {pool.capacity:,} or fewer.", tasks),
            Fix(f"Raise {name} to {needed}, if the system behind it can take that.", PlanPart.POOL, pool.resource),
        ],
    )
