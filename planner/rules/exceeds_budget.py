from collections import defaultdict
from collections.abc import Iterator

from planner.limits.model import TaskNode
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, fix_tasks, split_paused, who
from planner.wording import count, shown

RULE = "exceeds-budget"


def check(context: Context) -> Iterator[Finding]:
    dependencies = {spec.name: spec for spec in context.deployment.plan.dependencies}
    over: dict[tuple[str, str, float], dict[TaskNode, float]] = defaultdict(dict)
    for task in context.deployment.tasks if dependencies else ():
        for use in task.spec.uses or ():
            if task.lane and (spec := dependencies.get(use.name)):
                if spec.max_concurrency is not None and use.connections > spec.max_concurrency:
                    over[use.name, "connections", spec.max_concurrency][task] = use.connections
                if spec.rate_limit and use.requests != 0 and use.cost > spec.rate_limit.burst:
                    over[use.name, "cost", spec.rate_limit.burst][task] = use.cost
    for (name, what, budget), needs in over.items():
        for tasks in split_paused(needs):
            most = max(needs[task] for task in tasks)
            asked = (
                f"{count(most, 'connection')}; {shown(name)} allows {budget:,}"
                if what == "connections"
                else f"{most:g} tokens for one request; the bucket of {shown(name)} holds {budget:g}"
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
                    fix_tasks(f"Bring its {what} down to {budget:g}.", tasks),
                    Fix("Correct the budget, if the real one is larger.", "dependency", name),
                ],
            )
