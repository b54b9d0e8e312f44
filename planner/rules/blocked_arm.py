"""Tasks that run only if a branch or a short circuit steers round a task that cannot."""

from collections import defaultdict
from collections.abc import Iterator

from planner.limits.model import TaskNode
from planner.rules.context import Context
from planner.rules.finding import Finding, fix_first, split_paused, who

RULE = "blocked-arm"


def check(context: Context) -> Iterator[Finding]:
    exposed: dict[Finding, list[TaskNode]] = defaultdict(list)
    for task, causes in context.stranding.unless_skipped.items():
        for cause in causes:
            exposed[cause].append(task)
    for cause, all_tasks in exposed.items():
        for tasks in split_paused(all_tasks):
            yield _finding(cause, tasks)


def _finding(cause: Finding, tasks: list[TaskNode]) -> Finding:
    dags = {task.dag for task in tasks}
    culprits = [task for task in cause.tasks if task.dag in dags] or cause.tasks
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=cause.resource,
        subject=f"branch, {cause.subject}",
        cause=cause,
        tasks=tasks,
        message=f"When a branch goes one way, {who(tasks, 'depends', 'depend')} on {who(culprits)}, which cannot run "
        f"({cause.rule}: {cause.subject}).",
        consequence="Runs that go another way are fine. In a run that goes that way, these tasks do not start.",
        fixes=[fix_first(culprits, cause)],
    )
