"""A task requires something that the workers on its queue do not provide."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from planner.limits.model import TaskNode
from planner.limits.workers import Route
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, PlanPart, fix_queue, split_faulty, split_paused, who
from planner.wording import listing, shown, verb

RULE = "missing-requirement"


class Shortfall(NamedTuple):
    route: Route
    missing: tuple[str, ...]  # From at least one group.
    on_every_worker: bool


def check(context: Context) -> Iterator[Finding]:
    affected: dict[Shortfall, list[TaskNode]] = defaultdict(list)
    for task in context.deployment.tasks:
        if task.requires and task.lane:
            shortfall = _shortfall(task.requires, task.lane.route)
            if shortfall:
                affected[shortfall].append(task)
    for shortfall, all_tasks in affected.items():
        split = split_faulty if shortfall.on_every_worker else split_paused
        for tasks in split(all_tasks):
            if shortfall.on_every_worker:
                yield _on_every_worker(shortfall, tasks)
            else:
                yield _on_some_workers(shortfall, tasks)


def _shortfall(required: list[str], route: Route) -> Shortfall | None:
    missing: set[str] = set()
    on_every_worker = route.complete
    for group in route.groups:
        lacking = group.lacks(required)
        missing |= lacking
        if not lacking:
            on_every_worker = False
    if not missing:
        return None
    return Shortfall(route, tuple(sorted(missing)), on_every_worker)


def _on_every_worker(shortfall: Shortfall, tasks: list[TaskNode]) -> Finding:
    route = shortfall.route
    resource = ", ".join(shortfall.missing)
    return Finding(
        rule=RULE,
        severity="error",
        verdict="blocked",
        fate=Fate.FAILED,
        resource=resource,
        subject=f"{resource} on {route}",
        limit=route,
        tasks=tasks,
        message=f"{who(tasks, 'requires', 'require')} {listing(shortfall.missing)}, and no worker on {route} has "
        f"{verb(len(shortfall.missing), 'it', 'them all')}.",
        consequence="A worker picks the task up anyway, and the task fails on every try.",
        fixes=_fixes(shortfall, tasks),
    )


def _on_some_workers(shortfall: Shortfall, tasks: list[TaskNode]) -> Finding:
    route = shortfall.route
    resource = ", ".join(shortfall.missing)
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=resource,
        subject=f"{resource} on part of {route}",
        limit=route,
        tasks=tasks,
        message=f"{who(tasks, 'requires', 'require')} {listing(shortfall.missing)}, which some workers on {route} "
        f"lack: {listing(_groups_lacking(shortfall))}.",
        consequence="Any worker on the queue can pick the task up, and it fails whenever one of these does.",
        fixes=_fixes(shortfall, tasks),
    )


def _groups_lacking(shortfall: Shortfall) -> list[str]:
    return [group.name for group in shortfall.route.groups if group.lacks(shortfall.missing)]


def _fixes(shortfall: Shortfall, tasks: list[TaskNode]) -> list[Fix]:
    group = _groups_lacking(shortfall)[0]
    missing = listing(shortfall.missing)
    return [
        Fix(f"Install {missing} on {shown(group)}.", PlanPart.WORKER, group),
        fix_queue(f"Use a queue whose workers all have {missing}.", tasks),
    ]
