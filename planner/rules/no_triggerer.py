"""A task defers, and no triggerer runs."""

from collections.abc import Iterator

from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, PlanPart, fix_tasks, split_paused, who

RULE = "no-triggerer"


def check(context: Context) -> Iterator[Finding]:
    deployment = context.deployment
    if deployment.triggerers.capacity:
        return
    for tasks in split_paused(task for task in deployment.tasks if task.lane and task.defers):
        yield Finding(
            rule=RULE,
            severity="error",
            verdict="blocked",
            fate=Fate.NEVER_ENDS,
            resource="triggerer",
            subject="triggerers",
            tasks=tasks,
            message=f"{who(tasks, 'defers', 'defer')}, and there is no triggerer.",
            consequence="The task starts, goes to deferred and never resumes.",
            fixes=[
                Fix("Run a triggerer.", PlanPart.SETTINGS),
                fix_tasks("Use a sensor in reschedule mode instead.", tasks),
            ],
        )
