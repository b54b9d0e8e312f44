"""A Celery task that runs for longer than the broker waits for it."""

from collections.abc import Iterator

from planner.limits.model import TaskNode
from planner.rules.context import Context
from planner.rules.finding import Finding, Fix, PlanPart, fix_tasks, who
from planner.wording import span

RULE = "visibility-timeout"


def check(context: Context) -> Iterator[Finding]:
    timeout = context.deployment.visibility_timeout
    if timeout is None:
        return
    too_long = {}
    for route, users in context.by_route.items():
        if not route.has_broker:
            continue
        for task in users:
            if task.duration and not task.frees_slots:
                seconds = _seconds_on_one_worker(task)
                if seconds > timeout:
                    too_long[task] = seconds
    if too_long:
        yield _finding(list(too_long), max(too_long.values()), timeout)


def _seconds_on_one_worker(task: TaskNode) -> float:
    """Retries inside the task all happen within one delivery."""
    retries = task.retries
    if not retries.hold_slots:
        return task.p95
    attempts = max(map(retries.most_attempts, retries.failures), default=1)
    delays = sum(retries.delay_after(attempt).most for attempt in range(1, attempts))
    return attempts * task.p95 + delays


def _finding(tasks: list[TaskNode], longest: float, timeout: float) -> Finding:
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource="visibility_timeout",
        tasks=tasks,
        message=f"{who(tasks)} can run for {span(longest)}; the broker's visibility timeout is {span(timeout)}.",
        consequence="The broker redelivers the task while it is still running, which can kill it or run it twice.",
        fixes=[
            Fix(f"Raise visibility_timeout above {span(longest)}.", PlanPart.SETTINGS),
            fix_tasks("Split the task, or let it defer while it waits.", tasks),
        ],
    )
