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
    wasted: dict[str, dict[TaskNode, float]] = defaultdict(dict)
    for task in context.deployment.tasks:
        for failure in task.retries.failures:
            if task.lane and failure.rate and is_permanent(failure) and task.retries.most_attempts(failure) > 1:
                wasted[str(failure)][task] = _wasted_by_one(task, failure)
    for label, times in wasted.items():
        for tasks in split_paused(times):
            worst = max(tasks, key=times.__getitem__)
            rate = sum(failure.rate for failure in worst.retries.failures if str(failure) == label)
            yield Finding(
                rule=RULE,
                severity="warning",
                verdict="ok",
                resource=label,
                tasks=tasks,
                message=f"{who(tasks, 'retries', 'retry')} {label}, which is permanent. Each time, {worst.name} wastes "
                f"{span(times[worst])} of slot time{'' if worst.duration else ' (its duration is assumed)'}: "
                f"{span(times[worst] * rate * worst.mean_width)} a run on average.",
                consequence="Every retry fails the same way, takes capacity, and delays the news of the failure.",
                fixes=[fix_tasks(f"Add a retry_on condition for {label} with retry: false, or use the preset.", tasks)],
            )


def _wasted_by_one(task: TaskNode, failure: Failure) -> float:
    load = task.retries.if_always(failure).load()
    return task.retries.slot_seconds(load.futile_attempts, load.futile_sleep, task.mean)
