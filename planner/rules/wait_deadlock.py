from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from operator import attrgetter

from planner.limits.awaited_work import Needs
from planner.limits.busy_times import BusyTimes
from planner.limits.limit import Limit
from planner.limits.load import InFlight, Load, Value, grouped, lane_of, one, pool_slots, worker_slots
from planner.limits.model import Lane, Mode, TaskNode
from planner.limits.order import relatives
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, fix_tasks, who
from planner.rules.stranding import strand
from planner.wording import count, listing

RULE = "wait-deadlock"
Together = Callable[..., list[TaskNode]]
Awaited = dict[TaskNode, frozenset[Lane]]


@dataclass
class Filled:
    """A limit that waiting tasks can fill, and the lanes that are then shut out."""

    limit: Limit
    title: str
    resource: str
    capacity: float
    held: float
    holders: list[TaskNode]
    shut: set[Lane]


def check(context: Context) -> Iterator[Finding]:
    deployment = context.deployment
    if not deployment.awaited:
        return
    waiters = [t for t in context.load.tasks if t in deployment.awaited and not _follows(t, deployment.awaited[t])]
    needs = Needs({task: deployment.awaited[task] for task in waiters})
    if needs.circles:
        yield from _circular_waits(needs.circles, context)
    load = InFlight(deployment, context.load.absent, runs=context.load.runs)
    awaited = {task: lanes for task in waiters if task.mode is not Mode.RESCHEDULES and (lanes := needs.lanes(task))}
    poking = {task: lanes for task, lanes in awaited.items() if not task.frees_slots}
    timetable = BusyTimes(context.load)
    for dag, own in grouped(awaited, attrgetter("dag")).items():
        timetable.wait_for(dag, {deployment.awaited[task][0].dag for task in own})

    def together(holders: list[TaskNode], value: Value = one) -> list[TaskNode]:
        """Those that are waiting at the time of day when most are."""
        busy = timetable.busiest(load.peak_by_dag(holders, value))
        return [task for task in holders if task.dag in busy]

    shared = *_pools(awaited, load, together), *_parallelism(poking, load, together), *_workers(poking, load, together)
    for filled in (*shared, *_dags(poking, load)):
        work = needs.work_for(filled.holders) - set(filled.holders)
        if filled.limit is filled.holders[0].dag.active_tasks:
            work = {task for task in work if task.dag is filled.holders[0].dag}
        if stuck := [task for task in work if task.lane in filled.shut and task not in load.absent]:
            yield _finding(filled, stuck)


def _follows(waiter: TaskNode, work: list[TaskNode]) -> bool:
    """Whether it starts only after the work that it waits for."""
    if len(work) > 1 or work[0].dag is not waiter.dag or work[0] is waiter:
        return False
    return work[0] in relatives(waiter) and waiter.dag.tasks.index(work[0]) < waiter.dag.tasks.index(waiter)


def _pools(awaited: Awaited, load: Load, together: Together) -> Iterator[Filled]:
    for pool, own in grouped(awaited, lambda task: lane_of(task).pool).items():
        holders = [t for t in own if load.holds(t, pool) and any(lane.pool is pool for lane in awaited[t])]
        holders = together(holders, pool_slots)
        held = load.peak(holders, pool_slots)
        shut = {
            lane for t in holders for lane in awaited[t] if lane.pool is pool and lane.weight > pool.capacity - held
        }
        if shut:
            yield Filled(pool, str(pool), pool.resource, pool.capacity, held, holders, shut)


def _parallelism(poking: Awaited, load: Load, together: Together) -> Iterator[Filled]:
    limit, holders = load.deployment.parallelism, together(list(poking))
    if holders and load.peak(holders) >= limit.capacity:
        shut: set[Lane] = set().union(*poking.values())
        yield Filled(limit, str(limit), limit.resource, limit.capacity, limit.capacity, holders, shut)


def _workers(poking: Awaited, load: Load, together: Together) -> Iterator[Filled]:
    lanes: set[Lane] = set().union(*poking.values())
    for route in {lane.route for lane in lanes}:
        if route.groups and route.complete and route.slots < load.deployment.parallelism.capacity:
            shut, groups = {lane for lane in lanes if lane.route is route}, set(route.groups)
            holders = [t for t in poking if poking[t] & shut and not groups.isdisjoint(lane_of(t).route.groups)]
            holders = together(holders)
            reached = {group for task in holders for group in lane_of(task).route.groups}
            if groups <= reached and load.peak(holders, worker_slots) >= route.slots:
                yield Filled(route, f"the workers on {route}", route.queue, route.slots, route.slots, holders, shut)


def _dags(poking: Awaited, load: Load) -> Iterator[Filled]:
    inside = (task for task in poking if load.deployment.awaited[task][0].dag is task.dag)
    for dag, holders in grouped(inside, attrgetter("dag")).items():
        limit = dag.active_tasks
        if load.peak_by_dag(holders)[dag] >= load.places(limit, dag):
            shut: set[Lane] = set().union(*(poking[task] for task in holders))
            yield Filled(limit, limit.title, limit.resource, limit.capacity, limit.capacity, holders, shut)


def _finding(filled: Filled, stuck: list[TaskNode]) -> Finding:
    holders = filled.holders
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=filled.resource,
        subject=filled.title,
        limit=filled.limit,
        tasks=holders + stuck,
        message=f"{who(holders)} can hold {filled.held:,.0f} of the {count(filled.capacity, 'slot')} of {filled.title} "
        f"while waiting for {who(stuck)}, which then cannot get in.",
        consequence="Each side waits for the other until a sensor times out, by default after 7 days.",
        fixes=[
            fix_tasks("Wait in reschedule mode, which gives the slots back between checks.", holders),
            fix_tasks("Put the waiting tasks in a small pool of their own.", holders),
        ],
    )


def _circular_waits(circles: list[list[TaskNode]], context: Context) -> list[Finding]:
    """One finding for each circle. It also lists the tasks that are stranded if the circle never ends."""
    findings = [_circular(circle) for circle in circles]
    origins = {replace(finding, fate=Fate.NEVER_ENDS): finding for finding in findings}
    supposed = strand(list(origins), context.deployment.awaited)
    for task, causes in supposed.inherited.items():
        if task not in supposed.faults and task not in context.stranding.fates and not task.dag.paused:
            for cause in causes:
                origins[cause].tasks.append(task)
    return findings


def _circular(tasks: list[TaskNode]) -> Finding:
    waiter = min((task for task in tasks if task.wait), key=attrgetter("name"))
    names = listing([task.name for task in tasks], most=6)
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=waiter.name,
        subject=f"a circular wait through {waiter.name}",
        tasks=tasks,
        message=f"{names} wait for each other in a circle." if len(tasks) > 1 else f"{names} waits for itself.",
        consequence="Unless one of them waits for an earlier run, none of them ever ends, and what follows them waits.",
        fixes=[Fix(f"Change what {waiter.name} waits for.", "task", waiter.name)],
    )
