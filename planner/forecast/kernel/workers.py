"""From `queued` to running: first-in first-out queues, groups that scale, and Airflow's sweep for stuck tasks."""

from planner.forecast.kernel import step
from planner.forecast.kernel.chance import uniform
from planner.forecast.kernel.claims import release
from planner.forecast.kernel.events import plan_event
from planner.forecast.kernel.instances import schedule
from planner.forecast.kernel.records import NEVER, NONE
from planner.forecast.kernel.states import EventKind, Outcome, Place, Release, RunState
from planner.forecast.kernel.tallies import count_use
from planner.forecast.kernel.work import finish, start_time, start_work
from planner.forecast.kernel.world import Group, Instance, Route, World
from planner.limits.scheduler import MOST_REQUEUES, SWEEP_INTERVAL

COOL_DOWN = 300.0  # A replica goes once it has not been needed for this long.
FOR_SWEEP = 9  # The draw that places the first sweep.


@step
def change_busy(group: Group, change: int, now: float) -> None:
    if group.replicas > group.min_replicas:
        if group.busy > (group.replicas - 1) * group.concurrency:
            group.needed_at = now
        elif now - group.needed_at > COOL_DOWN:
            in_use = (group.busy + group.concurrency - 1) // group.concurrency
            group.replicas = max(group.min_replicas, in_use)
            group.needed_at = now
    group.busy += change
    group.peak = max(group.peak, group.busy)


@step
def has_room(group: Group, weight: int) -> bool:
    # Each replica holds only whole tasks.
    return group.busy + weight <= group.replicas * (group.concurrency - group.concurrency % weight)


@step
def _weight(w: World, index: int) -> int:
    return w.tasks[w.instances[index].task].worker_weight


@step
def _take_first(w: World, route: Route) -> int:
    index = route.first
    route.first = w.instances[index].next
    route.length -= _weight(w, index)
    w.clock[0].queued -= 1
    return index


@step
def _run_on(w: World, index: int, group_id: int) -> None:
    clock, instance = w.clock[0], w.instances[index]
    instance.group = group_id
    if group_id != NONE:
        change_busy(w.groups[group_id], _weight(w, index), clock.now)
    start = start_time(w, instance)
    if clock.watched_is_waiting:
        if instance.is_watched:
            clock.watched_is_waiting, clock.watched_starts_at, clock.stop = False, start, clock.now
        else:
            w.routes[w.tasks[instance.task].route].started_first += 1
    start_work(w, index, start)


@step
def enqueue(w: World, index: int) -> None:
    clock, instance = w.clock[0], w.instances[index]
    route = w.routes[w.tasks[instance.task].route]
    weight, chosen = _weight(w, index), NONE
    for at in range(route.groups_from, route.groups_to):
        group = w.groups[w.indexes[at]]
        change_busy(group, 0, clock.now)  # It may have scaled down since it was last used.
        if chosen == NONE and route.first == NONE and has_room(group, weight):
            chosen = w.indexes[at]
    if chosen != NONE or not route.needs_worker:
        _run_on(w, index, chosen)
        return
    instance.place, instance.since, instance.next = Place.QUEUED, clock.now, NONE
    if route.first == NONE:
        route.first = index
    else:
        w.instances[route.last].next = index
    route.last = index
    route.length += weight
    clock.queued += 1
    if clock.sweep_at == NEVER:
        clock.sweep_at = clock.now + SWEEP_INTERVAL * uniform(instance.seed, FOR_SWEEP)
    for at in range(route.groups_from, route.groups_to):
        _scale_up(w, w.indexes[at])


@step
def _scale_up(w: World, group_id: int) -> None:
    group = w.groups[group_id]
    if group.replicas + group.starting >= group.max_replicas:
        return
    wanted = group.busy
    for at in range(group.routes_from, group.routes_to):
        wanted += w.routes[w.indexes[at]].length
    if wanted > (group.replicas + group.starting) * group.concurrency or not group.starting:
        group.starting += 1
        plan_event(w.clock[0], w.events, w.clock[0].now + group.startup, EventKind.SCALED_UP, group_id)


@step
def scaled_up(w: World, group_id: int) -> None:
    group = w.groups[group_id]
    group.starting -= 1
    group.replicas += 1
    group.needed_at = w.clock[0].now
    serve(w, group_id)


@step
def serve(w: World, group_id: int) -> None:
    """Fill the group's free slots, taking its queues in turn."""
    group, misses = w.groups[group_id], 0
    routes = group.routes_to - group.routes_from
    while misses < routes and w.clock[0].queued:
        group.turn = (group.turn + 1) % routes
        route = w.routes[w.indexes[group.routes_from + group.turn]]
        if route.first != NONE and has_room(group, _weight(w, route.first)):
            _run_on(w, _take_first(w, route), group_id)
            misses = 0
        else:
            misses += 1


@step
def leave_worker(w: World, instance: Instance) -> None:
    task = w.tasks[instance.task]
    count_use(w, w.routes[task.route].tally, instance.since, task.worker_weight)
    if instance.group != NONE:
        change_busy(w.groups[instance.group], -task.worker_weight, w.clock[0].now)


@step
def sweep(w: World) -> None:
    clock = w.clock[0]
    for route_id in range(len(w.routes)):
        route = w.routes[route_id]
        while route.first != NONE and clock.now - w.instances[route.first].since > clock.queued_timeout:
            index = _take_first(w, route)
            instance = w.instances[index]
            release(w, instance, Release.ALL)
            instance.requeues += 1
            clock.requeues += 1
            if instance.requeues > MOST_REQUEUES or w.runs[instance.run].state != RunState.OPEN:
                finish(w, index, Outcome.FAILED)
            else:
                schedule(w, index)
    for group_id in range(len(w.groups)):
        serve(w, group_id)
    clock.sweep_at = clock.now + SWEEP_INTERVAL if clock.queued else NEVER
