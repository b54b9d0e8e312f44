"""What is going to happen: timed events, and the scheduler's next loop."""

from planner.forecast.kernel import step
from planner.forecast.kernel.chance import BITS, uniform
from planner.forecast.kernel.records import NEVER, Table
from planner.forecast.kernel.states import EventKind
from planner.forecast.kernel.world import Clock, Event, OutOfRoom


@step
def _copy(source: Event, target: Event) -> None:
    target.time, target.kind, target.subject = source.time, source.kind, source.subject


@step
def plan_event(clock: Clock, events: Table[Event], time: float, kind: EventKind, subject: int) -> None:
    """One that is overdue happens now."""
    at = clock.events
    if at == len(events):
        raise OutOfRoom
    clock.events += 1
    time = max(time, clock.now)
    while at > 0 and events[(at - 1) // 2].time > time:
        _copy(events[(at - 1) // 2], events[at])
        at = (at - 1) // 2
    events[at].time, events[at].kind, events[at].subject = time, kind, subject


@step
def drop_first_event(clock: Clock, events: Table[Event]) -> None:
    clock.events -= 1
    last, at = events[clock.events], 0
    while 2 * at + 1 < clock.events:
        child = 2 * at + 1
        if child + 1 < clock.events and events[child + 1].time < events[child].time:
            child += 1
        if events[child].time >= last.time:
            break
        _copy(events[child], events[at])
        at = child
    _copy(last, events[at])


@step
def wake_scheduler(clock: Clock) -> None:
    """Loops that would find nothing to do are not simulated. After a lull, the next falls at a random moment."""
    if clock.loop_at != NEVER:
        return
    moment = int(clock.now * 8) & BITS
    clock.loop_at = clock.last_loop + clock.loop_period * (0.9 + 0.2 * uniform(clock.seed, moment))
    if clock.loop_at < clock.now:
        clock.loop_at = clock.now + clock.loop_period * uniform(clock.seed + 1, moment)
