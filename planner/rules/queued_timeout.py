"""Tasks that can wait for a worker for longer than Airflow lets them stay queued."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from planner.limits.load import Load, route_of, worker_slots
from planner.limits.longest_waits import QueuedWaits, Wait
from planner.limits.model import DagNode, TaskNode
from planner.limits.scheduler import QueuedTimeout
from planner.limits.usage import queue_usage
from planner.limits.workers import Route
from planner.rules.context import Context
from planner.rules.finding import Finding, Fix, PlanPart
from planner.rules.slow_pods import slow_pods
from planner.wording import count, shown, span

RULE = "queued-timeout"


class BusyWait(NamedTuple):
    wait: Wait
    dags: set[DagNode]  # Those that are open at the time of day when it happens.


def check(context: Context) -> Iterator[Finding]:
    timeout = context.deployment.scheduler.queued_timeout
    # Routes that compete with the same routes for workers are worked out together.
    by_rivals: dict[tuple[Route, ...], list[Route]] = defaultdict(list)
    for route, users in context.by_route.items():
        if not route.groups or not route.complete or not context.examines(route):
            continue
        if all(group.sleeps_through(route.queue) for group in route.groups):
            yield _never_scaled_up(route, users, timeout)
        else:
            by_rivals[_sharing_workers_with(route, context)].append(route)
    for rivals, routes in by_rivals.items():
        for route, (wait, dags) in _longest_waits(routes, rivals, context).items():
            if wait.seconds <= timeout.seconds:
                continue
            tasks = context.by_route[route]
            if wait.startup <= timeout.seconds:
                tasks = [task for task in tasks if task.dag in dags] or tasks
            yield _long_wait(route, tasks, wait, timeout)
    pods = slow_pods(context)
    if pods:
        finding = _finding(route_of(pods.tasks[0]), pods.tasks, pods.message, pods.fixes, timeout)
        # Every queue shares the one rate.
        yield replace(finding, resource="KubernetesExecutor", subject="pod creation")


def _sharing_workers_with(route: Route, context: Context) -> tuple[Route, ...]:
    groups = set(route.groups)
    return tuple(other for other in context.by_route if not groups.isdisjoint(other.groups))


def _has_room_for(route: Route, tasks: float) -> bool:
    """A quick test. It cannot clear Edge workers, where a task may need several slots on one replica."""
    return not route.counts_pool_slots and tasks <= route.slots


def _longest_waits(routes: list[Route], rivals: tuple[Route, ...], context: Context) -> dict[Route, BusyWait]:
    """Each route's wait at the time of day when most is asked of its workers."""
    load = context.load
    longest = {route: BusyWait(Wait("", 0, 0, startup=route.startup), set()) for route in routes}
    crowded = [route for route in routes if not _has_room_for(route, context.deployment.parallelism.capacity)]
    if not crowded:
        return longest
    tasks = []
    for rival in rivals:
        tasks += context.by_route[rival]
    slots, work = _admitted_by_dag(tasks, load)
    most_slots = max(context.busy_times.by_minute(slots))
    crowded = [route for route in crowded if not _has_room_for(route, most_slots)]
    if not crowded:
        return longest

    busiest_times = [context.busy_times.busiest(slots)]
    with_most_work = context.busy_times.busiest(work)
    if with_most_work not in busiest_times:
        busiest_times.append(with_most_work)
    found: dict[Route, list[BusyWait]] = defaultdict(list)
    for dags in busiest_times:
        open_tasks = [task for task in tasks if task.dag in dags]
        load_then = Load(load.deployment, load.absent, runs=load.runs, tasks=open_tasks)
        waits = QueuedWaits(load_then, queue_usage(load_then))
        for route in crowded:
            found[route].append(BusyWait(waits.of(route), dags))
    for route, candidates in found.items():
        longest[route] = max(candidates, key=lambda candidate: candidate.wait.seconds)
    return longest


def _admitted_by_dag(tasks: list[TaskNode], load: Load) -> tuple[dict[DagNode, float], dict[DagNode, float]]:
    """The worker slots that each DAG can ask for at once, and those slots' seconds of work. Task order is ignored."""
    instances: dict[DagNode, float] = defaultdict(float)
    slots: dict[DagNode, float] = defaultdict(float)
    work: dict[DagNode, float] = defaultdict(float)
    for task in tasks:
        task_slots = task.width * worker_slots(task)
        instances[task.dag] += task.width
        slots[task.dag] += task_slots
        work[task.dag] += task_slots * task.held_p95
    for dag, in_one_run in instances.items():
        admitted = min(in_one_run * load.runs(dag), load.places(dag.active_tasks, dag))
        slots[dag] = admitted * slots[dag] / in_one_run
        work[dag] = admitted * work[dag] / in_one_run
    return slots, work


def _never_scaled_up(route: Route, tasks: list[TaskNode], timeout: QueuedTimeout) -> Finding:
    group = route.groups[0].name
    message = (
        f"The autoscaler of {shown(group)} does not watch {route}. "
        "Its tasks start only while other work keeps the group above zero replicas."
    )
    fixes = [
        Fix(f"Have the autoscaler of {shown(group)} count this queue too.", PlanPart.WORKER, group),
        Fix(f"Keep one replica of {shown(group)} running.", PlanPart.WORKER, group),
    ]
    return _finding(route, tasks, message, fixes, timeout)


def _long_wait(route: Route, tasks: list[TaskNode], wait: Wait, timeout: QueuedTimeout) -> Finding:
    message = (
        f"A task on {route} can wait {span(wait.seconds)} for a worker, and {timeout.setting} is "
        f"{span(timeout.seconds)}. {_explain(wait)}"
    )
    fixes = []
    if wait.waves:
        text = f"Put the tasks in a pool of {count(route.slots, 'slot')}, so that they wait in scheduled instead."
        fixes.append(Fix(text, PlanPart.POOL, new={"name": route.queue, "slots": route.slots}))
    group = route.groups[0].name
    fixes.append(Fix(f"Raise {timeout.setting} above {span(wait.seconds)}.", PlanPart.SETTINGS))
    fixes.append(Fix(f"Keep more replicas of {shown(group)} running.", PlanPart.WORKER, group))
    return _finding(route, tasks, message, fixes, timeout)


def _explain(wait: Wait) -> str:
    sentences = []
    if wait.waves:
        each = span(wait.p95)
        if wait.assumed:
            each += " (assumed)"
        sentences.append(
            f"{wait.arrivals:,.0f} tasks can be queued and the workers run {round(wait.at_once):,} at a time, "
            f"so the last waits for {count(wait.waves, 'wave')} of {each}."
        )
    if wait.startup:
        sentences.append(f"A new worker takes {span(wait.startup)} to start.")
    return " ".join(sentences)


def _finding(route: Route, tasks: list[TaskNode], message: str, fixes: list[Fix], timeout: QueuedTimeout) -> Finding:
    if timeout.token_expires_first:
        consequence = "The task's token is issued when it is queued and expires before it starts, so the task fails."
    else:
        consequence = "Airflow treats the task as stuck in queued and requeues it. The third time, the task fails."
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=route.queue,
        subject=str(route),
        limit=route,
        tasks=tasks,
        message=message,
        consequence=consequence,
        fixes=fixes,
    )
