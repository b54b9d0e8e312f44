from collections import defaultdict
from collections.abc import Iterator

from planner.limits.model import TaskNode
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, fix_tasks, split_paused, who
from planner.wording import count, shown

RULE = "exceeds-budget"


def check(context: Context) -> Iterator[Finding]:
    over: dict[tuple[str, str, float], dict[TaskNode, float]] = defaultdict(dict)
    for task in context.deployment.tasks:
        if not task.uses or task.lane is None:
            continue
        for use in task.uses:
            budget, bucket = use.budget, use.budget.rate_limit
            if use.connections > budget.capacity:
                over[budget.resource, "connections", budget.capacity][task] = use.connections
            if bucket and use.requests != 0 and use.cost > bucket.burst:
                over[budget.resource, "cost", bucket.burst][task] = use.cost
    for (name, what, allowed), needs in over.items():
        for tasks in split_paused(needs):
            most = max(needs[task] for task in tasks)
            asked = (
                f"{count(most, 'connection')}; {shown(name)} allows {allowed:,}"
                if what == "connections"
                else f"{most:g} tokens for one request; the bucket of {shown(name)} holds {allowed:g}"
            )
            yield Finding(
                rule=RULE,
                severity="error",
                verdict="blocked",
                fate=Fate.FAILED,
                resource=name,
                subject=f"{what} of {shown(name)}",
                tasks=tasks,
                message=f"{who(tasks, 'needs', 'need')} {asked}.",
                consequence="Airflow starts the task, but the dependency cannot serve it even when it is alone.",
                fixes=[
                    fix_tasks(f"Bring its {what} down to {allowed:g}.", tasks),
                    Fix("Correct the budget, if the real one is larger.", "dependency", name),
                ],
            )
