"""A task defers, and no triggerer takes its trigger."""

from collections import defaultdict
from collections.abc import Iterator

from planner.limits.limit import Limit
from planner.limits.model import TaskNode
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, PlanPart, fix_queue, fix_tasks, split_faulty, who
from planner.wording import shown

RULE = "no-triggerer"


def check(context: Context) -> Iterator[Finding]:
    deployment = context.deployment
    unserved: dict[Limit, list[TaskNode]] = defaultdict(list)
    for task in deployment.deferring:
        if task.triggerers and not task.triggerers.capacity:
            unserved[task.triggerers].append(task)
    for limit, all_tasks in unserved.items():
        for tasks in split_faulty(all_tasks):
            if limit is deployment.triggerers:
                yield _none_runs(tasks)
            else:
                yield _none_reads(limit.resource, tasks)


def _none_runs(tasks: list[TaskNode]) -> Finding:
    message = f"{who(tasks, 'defers', 'defer')}, and there is no triggerer."
    return _finding("triggerer", "triggerers", tasks, message, [Fix("Run a triggerer.", PlanPart.SETTINGS)])


def _none_reads(queue: str, tasks: list[TaskNode]) -> Finding:
    name = shown(queue)
    message = f"{who(tasks, 'defers', 'defer')} on queue {name}, which no triggerer reads."
    fixes = [
        Fix(f"Add {name} to the --queues of a triggerer.", PlanPart.SETTINGS),
        fix_queue("Change the queue to one that a triggerer reads.", tasks),
    ]
    return _finding(queue, f"triggerers on queue {name}", tasks, message, fixes)


def _finding(resource: str, subject: str, tasks: list[TaskNode], message: str, fixes: list[Fix]) -> Finding:
    return Finding(
        rule=RULE,
        severity="error",
        verdict="blocked",
        fate=Fate.NEVER_ENDS,
        resource=resource,
        subject=subject,
        tasks=tasks,
        message=message,
        consequence="The task starts, goes to deferred and never resumes.",
        fixes=[*fixes, fix_tasks("Use a sensor in reschedule mode instead.", tasks)],
    )
