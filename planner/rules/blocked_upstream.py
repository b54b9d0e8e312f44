from collections import defaultdict
from collections.abc import Iterator

from planner.limits.model import TaskNode
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, split_paused, who

RULE = "blocked-upstream"
ENDINGS = {
    Fate.NEVER_ENDS: "never get a state",
    Fate.UPSTREAM_FAILED: "end as upstream_failed",
    Fate.SKIPPED: "are skipped",
}


def check(context: Context) -> Iterator[Finding]:
    stranding = context.stranding
    behind: dict[Finding, list[TaskNode]] = defaultdict(list)
    for task, causes in stranding.inherited.items():
        if task not in stranding.faults:
            for cause in causes:
                behind[cause].append(task)
    for cause, tasks in ((cause, side) for cause, everyone in behind.items() for side in split_paused(everyone)):
        fates = {stranding.fates[task] for task in tasks}
        dags = {task.dag for task in tasks}
        roots = [task for task in cause.tasks if task.dag in dags] or cause.tasks
        yield Finding(
            rule=RULE,
            severity=cause.severity,
            verdict="blocked",
            resource=cause.resource,
            subject=f"upstream, {cause.subject}",
            cause=cause,
            tasks=tasks,
            message=f"{who(tasks, 'depends', 'depend')} on {who(roots)}, which cannot run "
            f"({cause.rule}: {cause.subject}).",
            consequence="What they wait for never succeeds, so they wait until they time out."
            if all(task in stranding.waiting for task in tasks)
            else "The trigger rule is never met, so tasks here "
            f"{' or '.join(text for fate, text in ENDINGS.items() if fate in fates)}.",
            fixes=fix_the_cause(cause),
        )


def fix_the_cause(cause: Finding) -> list[Fix]:
    first = cause.fixes[0]
    return [Fix(f"Mend the cause: {first.text[0].lower()}{first.text[1:]}", first.kind, first.key, first.new)]
