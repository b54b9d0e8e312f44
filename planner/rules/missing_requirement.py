from collections import defaultdict
from collections.abc import Iterator

from planner.limits.model import TaskNode
from planner.limits.workers import Route
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, fix_tasks, split_paused, who
from planner.wording import listing, shown

RULE = "missing-requirement"


def check(context: Context) -> Iterator[Finding]:
    short: dict[tuple[Route, tuple[str, ...], bool], list[TaskNode]] = defaultdict(list)
    for task in context.deployment.tasks:
        if task.requires and task.lane and (route := task.lane.route).groups:
            lacks = [group.lacks(task.requires) for group in route.groups]
            if any(lacks):
                short[route, tuple(sorted(set().union(*lacks))), all(lacks) and route.complete].append(task)
    for (route, missing, everywhere), everyone in short.items():
        groups, what = [group.name for group in route.groups if group.lacks(missing)], listing(missing)
        lacking = f"no worker on {route} has all of it" if everywhere else f"{listing(groups)} on {route} lacks it"
        for tasks in split_paused(everyone):
            yield Finding(
                rule=RULE,
                severity="error" if everywhere else "warning",
                verdict="blocked" if everywhere else "at-risk",
                fate=Fate.FAILED if everywhere else None,
                resource=", ".join(missing),
                subject=f"{', '.join(missing)} on {'' if everywhere else 'part of '}{route}",
                limit=route,
                tasks=tasks,
                message=f"{who(tasks, 'requires', 'require')} {what}, and {lacking}.",
                consequence="A worker that lacks it takes the task all the same, and fails it"
                + (", on every try." if everywhere else ". Which worker takes it is a matter of chance."),
                fixes=[
                    Fix(f"Install {what} on {shown(groups[0])}.", "worker", groups[0]),
                    fix_tasks("Use a queue whose workers all have it.", tasks),
                ],
            )
