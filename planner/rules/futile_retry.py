from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from planner.limits.model import TaskNode
from planner.limits.retries import is_permanent, most_attempts, retry_load
from planner.limits.versions import Behaviour
from planner.plan.schema import Failure
from planner.rules.context import Context
from planner.rules.finding import Finding, fix_tasks, split_paused, who
from planner.wording import span

RULE = "futile-retry"


def check(context: Context) -> Iterator[Finding]:
    wasted: dict[str, dict[TaskNode, float]] = defaultdict(dict)
    for task in context.deployment.tasks:
        for failure in task.spec.failures or ():
            if task.lane and failure.rate and is_permanent(failure) and most_attempts(task.spec, failure) > 1:
                wasted[str(failure)][task] = _wasted_by_one(task, failure, context.deployment.behaviour)
    for label, times in wasted.items():
        for tasks in split_paused(times):
            worst = max(tasks, key=times.__getitem__)
            rate = sum(failure.rate for failure in worst.spec.failures or () if str(failure) == label)
            yield Finding(
                rule=RULE,
                severity="warning",
                verdict="ok",
                resource=label,
                tasks=tasks,
                message=f"{who(tasks, 'retries', 'retry')} {label}, which is permanent. Each time, {worst.name} wastes "
                f"{span(times[worst])} of slot time{'' if worst.spec.duration else ' (its duration is assumed)'}: "
                f"{span(times[worst] * rate * worst.spec.mean_width)} a run on average.",
                consequence="Every retry fails the same way, takes capacity, and delays the news of the failure.",
                fixes=[fix_tasks(f"Add a retry_on condition for {label} with retry: false, or use the preset.", tasks)],
            )


def _wasted_by_one(task: TaskNode, failure: Failure, behaviour: Behaviour) -> float:
    certain = replace(task.spec, failures=[replace(failure, rate=1)])
    return retry_load(certain, behaviour).slot_time(certain, task.mean, futile=True)
