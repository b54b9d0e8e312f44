"""From `queued` to running: first-in first-out queues, groups that scale, and Airflow's sweep for stuck tasks."""

from typing import Any

from planner.forecast.kernel import step
from planner.forecast.kernel import world as k
from planner.forecast.kernel.admission import release, schedule
from planner.forecast.kernel.structures import count_use, plan_event, uniform
from planner.forecast.kernel.work import finish, start_work
from planner.forecast.kernel.world import NEVER, NONE, World

SWEEP_INTERVAL, MOST_REQUEUES = 120.0, 2
COOL_DOWN = 300.0  # A replica goes once it has not been needed for this long.


@step
def _change_busy(group: Any, change: int, now: float) -> None:
    if group.replicas > group.least:
        if group.busy > (group.replicas - 1) * group.concurrency:
            group.needed_at = now
        elif now - group.needed_at > COOL_DOWN:
            group.replicas = max(group.least, -(-group.busy // group.concurrency))
            group.needed_at = now
    group.busy += change
    group.peak = max(group.peak, group.busy)


@step
def _units(route: Any, task: Any) -> int:
    return task.weight if route.is_weighted else 1


@step
def _has_room(group: Any, units: int) -> bool:
    # Each replica holds only whole tasks.
    return group.busy + units <= group.replicas * (group.concurrency - group.concurrency % units)


@step
def _take_first(w: World, route: Any) -> int:
    index = route.first
    route.first = w.instances[index].next
    route.length -= _units(route, w.tasks[w.instances[index].task])
    w.clock[0].queued -= 1
    return index


@step
def _run_on(w: World, index: int, group_id: int, units: int) -> None:
    w.instances[index].group = group_id
    if group_id != NONE:
        _change_busy(w.groups[group_id], units, w.clock[0].now)
    start_work(w, index)


@step
def enqueue(w: World, index: int) -> None:
    clock, instance = w.clock[0], w.instances[index]
    task = w.tasks[instance.task]
    route = w.routes[task.route]
    units, chosen = _units(route, task), NONE
    for at in range(route.groups_from, route.groups_to):
        _change_busy(w.groups[w.lists[at]], 0, clock.now)
        if chosen == NONE and route.first == NONE and _has_room(w.groups[w.lists[at]], units):
            chosen = w.lists[at]
    if chosen != NONE or not route.needs_worker:
        _run_on(w, index, chosen, units)
        return
    instance.place, instance.since, instance.next = k.IN_QUEUED, clock.now, NONE
    if route.first == NONE:
        route.first = index
    else:
        w.instances[route.last].next = index
    route.last = index
    route.length += units
    clock.queued += 1
    if clock.sweep_at == NEVER:
        clock.sweep_at = clock.now + SWEEP_INTERVAL * uniform(instance.tie, 9)
    for at in range(route.groups_from, route.groups_to):
        _scale_up(w, w.lists[at])


@step
def _scale_up(w: World, group_id: int) -> None:
    group = w.groups[group_id]
    if group.replicas + group.starting < group.most:
        wanted = group.busy
        for at in range(group.routes_from, group.routes_to):
            wanted += w.routes[w.lists[at]].length
        if wanted > (group.replicas + group.starting) * group.concurrency or not group.starting:
            group.starting += 1
            plan_event(w.clock[0], w.events, w.clock[0].now + group.startup, k.SCALED_UP, group_id)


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
    count = group.routes_to - group.routes_from
    while misses < count and w.clock[0].queued:
        group.turn = (group.turn + 1) % count
        route = w.routes[w.lists[group.routes_from + group.turn]]
        units = 0 if route.first == NONE else _units(route, w.tasks[w.instances[route.first].task])
        if units and _has_room(group, units):
            _run_on(w, _take_first(w, route), group_id, units)
            misses = 0
        else:
            misses += 1


@step
def leave_worker(w: World, instance: Any) -> int:
    task, now = w.tasks[instance.task], w.clock[0].now
    route = w.routes[task.route]
    count_use(w.hours, route.resource, instance.since, now, _units(route, task))
    if instance.group != NONE:
        _change_busy(w.groups[instance.group], -_units(route, task), now)
    return instance.group


@step
def sweep(w: World) -> None:
    clock = w.clock[0]
    for route_id in range(len(w.routes)):
        route = w.routes[route_id]
        while route.first != NONE and clock.now - w.instances[route.first].since > clock.queued_timeout:
            index = _take_first(w, route)
            instance = w.instances[index]
            release(w, instance, 1, 1, 1)
            instance.requeues += 1
            clock.requeues += 1
            if instance.requeues > MOST_REQUEUES or w.runs[instance.run].state != k.OPEN:
                finish(w, index, True)
            else:
                schedule(w, index)
    for group_id in range(len(w.groups)):
        serve(w, group_id)
    clock.sweep_at = clock.now + SWEEP_INTERVAL if clock.queued else NEVER
