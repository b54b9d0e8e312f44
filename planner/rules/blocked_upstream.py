"""Tasks with no fault of their own, which depend on a task that cannot run."""

from collections import defaultdict
from collections.abc import Iterator

from planner.limits.model import TaskNode
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, fix_first, split_paused, who
from planner.rules.stranding import Stranding

RULE = "blocked-upstream"
ENDINGS = {
    Fate.NEVER_ENDS: "are never scheduled",
    Fate.UPSTREAM_FAILED: "end as upstream_failed",
    Fate.SKIPPED: "are skipped",
    Fate.FAILED: "fail in their wait",
}


def check(context: Context) -> Iterator[Finding]:
    stranding = context.stranding
    downstream: dict[Finding, list[TaskNode]] = defaultdict(list)
    for task, causes in stranding.inherited.items():
        if task not in stranding.faults:
            for cause in causes:
                downstream[cause].append(task)
    for cause, affected in downstream.items():
        for tasks in split_paused(affected):
            yield _finding(cause, tasks, stranding)


def _finding(cause: Finding, tasks: list[TaskNode], stranding: Stranding) -> Finding:
    dags = {task.dag for task in tasks}
    culprits = [task for task in cause.tasks if task.dag in dags] or cause.tasks
    return Finding(
        rule=RULE,
        severity=cause.severity,
        verdict="blocked",
        resource=cause.resource,
        subject=f"upstream, {cause.subject}",
        cause=cause,
        tasks=tasks,
        message=f"{who(tasks, 'depends', 'depend')} on {who(culprits)}, which cannot run "
        f"({cause.rule}: {cause.subject}).",
        consequence=_consequence(tasks, stranding),
        fixes=[fix_first(culprits, cause)],
    )


def _consequence(tasks: list[TaskNode], stranding: Stranding) -> str:
    if all(task in stranding.waiting for task in tasks):
        return "What they wait for never succeeds, so they fail with it or wait until they time out."
    fates = {stranding.fates[task] for task in tasks}
    endings = [text for fate, text in ENDINGS.items() if fate in fates]
    return f"The trigger rule is never met, so the downstream tasks {' or '.join(endings)}."
