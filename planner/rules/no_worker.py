"""A task goes to a queue that no worker reads."""

from collections import defaultdict
from collections.abc import Iterator

from planner.limits.model import Deployment, TaskNode
from planner.limits.workers import Dispatch, Route
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, PlanPart, fix_queue, split_faulty, who
from planner.wording import NearMatches, listing, shown, span, verb

RULE = "no-worker"


def check(context: Context) -> Iterator[Finding]:
    deployment = context.deployment
    unserved: dict[Route, list[TaskNode]] = defaultdict(list)
    for lane in deployment.lanes:
        if lane.route.is_unserved:
            unserved[lane.route] += [task for task in lane.tasks if task not in deployment.executor_depends_on_team]
    readers = {dispatch: _readers(deployment, dispatch) for dispatch in {route.dispatch for route in unserved}}
    served_queues = {dispatch: NearMatches(queues) for dispatch, queues in readers.items()}
    for route, all_tasks in unserved.items():
        similar = served_queues[route.dispatch].find(route.queue)
        for tasks in split_faulty(all_tasks):
            yield Finding(
                rule=RULE,
                severity="error",
                verdict="blocked",
                fate=Fate.FAILED,
                resource=route.queue,
                subject=str(route),
                limit=route,
                tasks=tasks,
                message=f"{who(tasks, 'goes', 'go')} to {route}, which no worker reads.{_hint(route, similar)}",
                consequence=what_airflow_does(deployment),
                fixes=_fixes(route, tasks, similar, readers[route.dispatch]),
            )


def _readers(deployment: Deployment, dispatch: Dispatch) -> dict[str, str]:
    """For each queue that this executor's workers read, the name of a group that does."""
    readers = {}
    for group in deployment.groups:
        if group.dispatch is dispatch and group.max_replicas and group.queues:
            for queue in group.queues:
                readers[queue] = group.name
    return readers


def what_airflow_does(deployment: Deployment) -> str:
    return (
        "The task waits in queued, holding its pool and parallelism slots. Airflow requeues it twice, "
        f"then fails it after about {span(deployment.scheduler.queued_timeout.fails_after)}, without using its retries."
    )


def _hint(route: Route, similar: str | None) -> str:
    if route.stopped_groups:
        names = [shown(group.name) for group in route.stopped_groups]
        return f" {listing(names)} would, but {verb(len(names), 'has', 'have')} 0 replicas and no autoscaling."
    if similar is None:
        return ""
    if similar.strip() == route.queue.strip():
        return f" Workers read {shown(similar)}, and spaces count."
    if similar.casefold() == route.queue.casefold():
        return f" Workers read {shown(similar)}, and queue names are case-sensitive."
    return f" Did you mean {shown(similar)}?"


def _fixes(route: Route, tasks: list[TaskNode], similar: str | None, readers: dict[str, str]) -> list[Fix]:
    fixes = []
    if route.stopped_groups:
        stopped = route.stopped_groups[0].name
        fixes.append(Fix(f"Give {shown(stopped)} a replica.", PlanPart.WORKER, stopped))
    if similar:
        subscribe = _subscribe(route, readers[similar])
        move = fix_queue(f"Change the queue to {shown(similar)}.", tasks)
        if similar == similar.strip():
            fixes += [move, subscribe]
        else:  # The stray space is in the worker's own list, so the worker is the one to fix.
            fixes += [subscribe, move]
    elif readers:
        fixes.append(_subscribe(route, next(iter(readers.values()))))
        fixes.append(fix_queue("Change the queue to one that workers read.", tasks))
    new_group = {"name": route.queue, "queues": [route.queue], "executor": route.dispatch.value}
    fixes.append(Fix(f"Start a worker group for {shown(route.queue)}.", PlanPart.WORKER, new=new_group))
    return fixes


def _subscribe(route: Route, group: str) -> Fix:
    return Fix(f"Add {shown(route.queue)} to the queues of a group such as {shown(group)}.", PlanPart.WORKER, group)
