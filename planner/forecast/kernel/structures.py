"""Random draws, heaps and statistics."""

from math import cos, log, pi, sqrt
from typing import Any

from planner.forecast.kernel import step
from planner.forecast.kernel.world import BINS, BINS_PER_E, NEVER, NONE, SHORTEST_WAIT, OutOfRoom, World

BITS = 2**31 - 1


@step
def mix(seed: int, value: int) -> int:
    """Draws are hashes of what they are for, so a changed plan meets the same luck as the original."""
    x = (int(seed) ^ (int(value) * 0x3C6EF372 + 0x1B873593)) & BITS
    x = ((x ^ (x >> 15)) * 0x2C1B3C6D) & BITS
    x = ((x ^ (x >> 13)) * 0x297A2D39) & BITS
    return x ^ (x >> 15)


@step
def uniform(seed: int, value: int) -> float:
    return (mix(seed, value) + 0.5) / (BITS + 1)


@step
def normal(seed: int, value: int) -> float:
    return sqrt(-2 * log(uniform(seed, value))) * cos(2 * pi * uniform(seed, value + 1))


@step
def goes_first(a: Any, b: Any) -> bool:
    """Airflow's order of admission. It leaves ties to the database."""
    if a.priority != b.priority:
        return a.priority > b.priority
    if a.logical != b.logical:
        return a.logical < b.logical
    if a.map_index != b.map_index:
        return a.map_index < b.map_index
    return a.tie < b.tie


@step
def meld(instances: Any, a: int, b: int) -> int:
    """Join two pairing heaps of instances."""
    if a == NONE or b == NONE:
        return max(a, b)
    if goes_first(instances[b], instances[a]):
        a, b = b, a
    instances[b].next = instances[a].child
    instances[a].child = b
    return a


@step
def without_top(instances: Any, top: int) -> int:
    child, pairs = instances[top].child, NONE
    instances[top].child = NONE
    while child != NONE:
        second = instances[child].next
        rest = NONE if second == NONE else instances[second].next
        pair = meld(instances, child, second)
        instances[pair].next = pairs
        child, pairs = rest, pair
    heap = NONE
    while pairs != NONE:
        following = instances[pairs].next
        heap, pairs = meld(instances, heap, pairs), following
    return heap


@step
def _place(event: Any, time: float, kind: int, subject: int) -> None:
    event.time, event.kind, event.subject = time, kind, subject


@step
def plan_event(clock: Any, events: Any, time: float, kind: int, subject: int) -> None:
    at = clock.events
    if at == len(events):
        raise OutOfRoom
    clock.events += 1
    while at > 0 and events[(at - 1) // 2].time > time:
        parent = events[(at - 1) // 2]
        _place(events[at], parent.time, parent.kind, parent.subject)
        at = (at - 1) // 2
    _place(events[at], time, kind, subject)


@step
def drop_first_event(clock: Any, events: Any) -> None:
    clock.events -= 1
    last, at = events[clock.events], 0
    while 2 * at + 1 < clock.events:
        child = 2 * at + 1
        if child + 1 < clock.events and events[child + 1].time < events[child].time:
            child += 1
        if events[child].time >= last.time:
            break
        _place(events[at], events[child].time, events[child].kind, events[child].subject)
        at = child
    _place(events[at], last.time, last.kind, last.subject)


@step
def wake_scheduler(clock: Any) -> None:
    """Loops that would find nothing to do are not simulated; after a lull, the next falls at a random moment."""
    if clock.loop_at == NEVER:
        chance = uniform(clock.seed, int(clock.now * 8) & BITS)
        clock.loop_at = clock.last_loop + clock.loop_period * (0.9 + 0.2 * chance)
        if clock.loop_at < clock.now:
            clock.loop_at = clock.now + clock.loop_period * uniform(clock.seed + 1, int(clock.now * 8) & BITS)


@step
def count_wait(tallies: Any, bins: Any, resource: int, seconds: float, instances: int) -> None:
    tally = tallies[resource]
    tally.count += instances
    tally.total += seconds * instances
    tally.longest = max(tally.longest, seconds)
    at = 0 if seconds <= SHORTEST_WAIT else min(int(log(seconds / SHORTEST_WAIT) * BINS_PER_E) + 1, BINS - 1)
    bins[resource, at, 0] += instances
    bins[resource, at, 1] += seconds * instances


@step
def count_use(hours: Any, resource: int, begin: float, end: float, slots: int) -> None:
    for hour in range(int(begin / 3600), min(int(end / 3600) + 1, hours.shape[1])):
        hours[resource, hour] += slots * (min(end, 3600.0 * (hour + 1)) - max(begin, 3600.0 * hour))


@step
def log_attempt(w: World, instance: Any, map_index: int, state: int, ended_at: float) -> None:
    clock = w.clock[0]
    if clock.logged == len(w.log):
        raise OutOfRoom
    row = w.log[clock.logged]
    clock.logged += 1
    row.task, row.run, row.map_index, row.attempt, row.state = (
        instance.task,
        instance.run,
        map_index,
        instance.attempt,
        state,
    )
    row.scheduled_at, row.queued_at = instance.scheduled_at, instance.queued_at
    row.started_at, row.ended_at = instance.started_at, ended_at
