from collections.abc import Iterator

from planner.limits.model import TaskNode
from planner.rules.context import Context
from planner.rules.finding import Finding, Fix, fix_tasks, who
from planner.wording import span

RULE = "visibility-timeout"


def check(context: Context) -> Iterator[Finding]:
    timeout = context.deployment.visibility_timeout
    if timeout is None:
        return
    lengths = {
        task: length
        for route, users in context.by_route.items()
        if route.has_broker
        for task in users
        if task.duration and not task.frees_slots
        if (length := _on_one_worker(task)) > timeout
    }
    if tasks := list(lengths):
        longest = span(max(lengths.values()))
        yield Finding(
            rule=RULE,
            severity="warning",
            verdict="at-risk",
            resource="visibility_timeout",
            tasks=tasks,
            message=f"{who(tasks)} can run for {longest}; the broker's visibility timeout is {span(timeout)}.",
            consequence="The broker delivers the task again while it runs, which can end or repeat it.",
            fixes=[
                Fix(f"Raise visibility_timeout above {longest}.", "settings"),
                fix_tasks("Split the task, or let it defer while it waits.", tasks),
            ],
        )


def _on_one_worker(task: TaskNode) -> float:
    """Retries inside the task all happen within one delivery."""
    retries, attempts = task.retries, 1
    if retries.hold_slots:
        attempts = max(map(retries.most_attempts, retries.failures), default=1)
    return attempts * task.p95 + sum(retries.delay_after(attempt).most for attempt in range(1, attempts))
