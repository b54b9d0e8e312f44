"""One instance of a task needs more than a dependency can ever give."""

from collections import defaultdict
from collections.abc import Iterator

from planner.limits.kinds import Budget
from planner.limits.model import TaskNode
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, PlanPart, fix_tasks, split_faulty, who
from planner.wording import count, shown

RULE = "exceeds-budget"


def check(context: Context) -> Iterator[Finding]:
    connections: dict[Budget, dict[TaskNode, float]] = defaultdict(dict)
    costs: dict[Budget, dict[TaskNode, float]] = defaultdict(dict)
    for task in context.deployment.tasks:
        if not task.uses or task.lane is None:
            continue
        for use in task.uses:
            if use.connections > use.budget.capacity:
                connections[use.budget][task] = use.connections
            bucket = use.budget.rate_limit
            if bucket and use.requests != 0 and use.cost > bucket.burst:
                costs[use.budget][task] = use.cost
    for budget, needs in connections.items():
        for tasks in split_faulty(needs):
            yield _too_many_connections(budget, tasks, max(needs[task] for task in tasks))
    for budget, needs in costs.items():
        for tasks in split_faulty(needs):
            yield _too_costly(budget, tasks, max(needs[task] for task in tasks))


def _too_many_connections(budget: Budget, tasks: list[TaskNode], most: float) -> Finding:
    name = shown(budget.resource)
    return _finding(
        budget,
        tasks,
        subject=f"connections of {name}",
        message=f"{who(tasks, 'needs', 'need')} {count(most, 'connection')}; {name} allows {budget.capacity:,}.",
        fix=f"Lower the task's connections to {budget.capacity:,} or fewer.",
    )


def _too_costly(budget: Budget, tasks: list[TaskNode], most: float) -> Finding:
    assert budget.rate_limit
    name = shown(budget.resource)
    burst = budget.rate_limit.burst
    return _finding(
        budget,
        tasks,
        subject=f"cost of {name}",
        message=f"{who(tasks, 'needs', 'need')} {most:g} tokens for one request; {name} allows a burst of {burst:g}.",
        fix=f"Lower the cost of a request to {burst:g} or less.",
    )


def _finding(budget: Budget, tasks: list[TaskNode], subject: str, message: str, fix: str) -> Finding:
    return Finding(
        rule=RULE,
        severity="error",
        verdict="blocked",
        fate=Fate.FAILED,
        resource=budget.resource,
        subject=subject,
        tasks=tasks,
        message=message,
        consequence="Airflow starts the task, but the dependency cannot serve it, even with no other load.",
        fixes=[
            fix_tasks(fix, tasks),
            Fix("Correct the dependency's limit, if the real one is higher.", PlanPart.DEPENDENCY, budget.resource),
        ],
    )
