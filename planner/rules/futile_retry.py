"""Retries of a failure that never goes away."""

from collections import defaultdict
from collections.abc import Iterator

from planner.limits.model import TaskNode
from planner.limits.retries import is_permanent
from planner.plan.schema import Failure
from planner.rules.context import Context
from planner.rules.finding import Finding, fix_tasks, split_paused, who
from planner.wording import span

RULE = "futile-retry"


def check(context: Context) -> Iterator[Finding]:
    # Slot seconds that one such failure wastes, by the failure's name and then by task.
    wasted: dict[str, dict[TaskNode, float]] = defaultdict(dict)
    for task in context.deployment.tasks:
        for failure in task.retries.failures:
            if task.lane and failure.rate and is_permanent(failure) and task.retries.most_attempts(failure) > 1:
                wasted[str(failure)][task] = _wasted_by_one(task, failure)
    for name, seconds in wasted.items():
        for tasks in split_paused(seconds):
            yield _finding(name, tasks, seconds)


def _finding(name: str, tasks: list[TaskNode], seconds: dict[TaskNode, float]) -> Finding:
    worst = max(tasks, key=seconds.__getitem__)
    rate = sum(failure.rate for failure in worst.retries.failures if str(failure) == name)
    message = (
        f"{who(tasks, 'retries', 'retry')} {name}, which is permanent. {worst.name} wastes {span(seconds[worst])} of "
        f"slot time on each such failure, or {span(seconds[worst] * rate * worst.mean_width)} a run on average."
    )
    if not worst.duration:
        message += " Its duration is assumed."
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="ok",
        resource=name,
        tasks=tasks,
        message=message,
        consequence="Every retry fails the same way, takes up slots, and delays the failure alert.",
        fixes=[fix_tasks(f"Add a retry_on condition for {name} with retry: false, or set retry_on: preset.", tasks)],
    )


def _wasted_by_one(task: TaskNode, failure: Failure) -> float:
    load = task.retries.if_always(failure).load()
    return task.retries.slot_seconds(load.futile_attempts, load.futile_sleep, task.mean)
