from collections.abc import Iterator

from planner.limits.load import grouped, lane_of
from planner.limits.model import Deployment, TaskNode
from planner.limits.workers import Dispatch, Route
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, fix_tasks, split_paused, who
from planner.wording import NearMatches, count, listing, shown, span

RULE = "no-worker"


def check(context: Context) -> Iterator[Finding]:
    deployment = context.deployment
    readers: dict[Dispatch, dict[str, str]] = {group.dispatch: {} for group in deployment.groups}
    readers |= {route.dispatch: {} for route in deployment.routes}
    for group in deployment.groups:
        if group.max_replicas:
            readers[group.dispatch].update(dict.fromkeys(group.queues or (), group.name))
    served = {dispatch: NearMatches(queues) for dispatch, queues in readers.items()}
    unserved = (task for lane in deployment.lanes if lane.route.is_unserved for task in lane.tasks)
    for route, everyone in grouped(unserved, lambda task: lane_of(task).route).items():
        near = served[route.dispatch].find(route.queue)
        for tasks in split_paused(everyone):
            yield Finding(
                rule=RULE,
                severity="error",
                verdict="blocked",
                fate=Fate.FAILED,
                resource=route.queue,
                subject=str(route),
                limit=route,
                tasks=tasks,
                message=f"{who(tasks, 'goes', 'go')} to {route}, which no worker reads.{_hint(route, near)}",
                consequence=what_airflow_does(deployment),
                fixes=_fixes(route, tasks, near, readers[route.dispatch]),
            )


def what_airflow_does(deployment: Deployment) -> str:
    return (
        "The task waits in queued, holding its pool and parallelism slots. Airflow requeues it twice, "
        f"then fails it after about {span(deployment.scheduler.queued_timeout.fails_after)}, without using its retries."
    )


def _hint(route: Route, near: str | None) -> str:
    if route.stopped_groups:
        names = [shown(group.name) for group in route.stopped_groups]
        return f" It has {count(len(names), 'group')} with 0 replicas and no scaling: {listing(names)}."
    if near is None:
        return ""
    if near.strip() == route.queue.strip():
        return f" Workers read {shown(near)}, and spaces count."
    if near.casefold() == route.queue.casefold():
        return f" Workers read {shown(near)}, and letter case counts."
    return f" Did you mean {shown(near)}?"


def _fixes(route: Route, tasks: list[TaskNode], near: str | None, readers: dict[str, str]) -> list[Fix]:
    queue = shown(route.queue)
    fixes = [Fix(f"Give {shown(g.name)} a replica.", "worker", g.name) for g in route.stopped_groups[:1]]
    if group := readers.get(near or next(iter(readers), "")):
        subscribe = Fix(f"Add {queue} to the queues of a group such as {shown(group)}.", "worker", group)
        move = fix_tasks(f"Change the queue to {shown(near) if near else 'one that workers read'}.", tasks)
        # If it is the worker's own list that holds the stray space, the worker is what to mend.
        fixes += [move, subscribe] if near and near == near.strip() else [subscribe, move]
    new = {"name": route.queue, "queues": [route.queue], "executor": route.dispatch.value}
    return [*fixes, Fix(f"Start a worker group for {queue}.", "worker", new=new)]
