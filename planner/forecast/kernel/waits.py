"""Tasks that wait for another task or run."""

from math import ceil

from planner.forecast.kernel import step
from planner.forecast.kernel.events import plan_event
from planner.forecast.kernel.records import NONE
from planner.forecast.kernel.states import EventKind, Place, Waiting
from planner.forecast.kernel.world import Instance, Run, Wait, World
from planner.limits.model import POKE_INTERVAL


@step
def wait_of(w: World, instance: Instance) -> Wait:
    return w.waits[w.runs[instance.run].waits_from + w.tasks[instance.task].wait_slot]


@step
def must_wait(w: World, instance: Instance) -> bool:
    return w.tasks[instance.task].wait_slot != NONE and not wait_of(w, instance).is_over


@step
def join_wait(w: World, index: int) -> None:
    instance = w.instances[index]
    wait = wait_of(w, instance)
    instance.place = Place.AWAITING
    instance.next = wait.waiting
    wait.waiting = index


@step
def end_wait(w: World, wait: Wait) -> None:
    """A deferred task is woken at once. One that pokes notices at its next poke."""
    clock, index = w.clock[0], wait.waiting
    wait.is_over, wait.waiting = True, NONE
    while index != NONE:
        instance = w.instances[index]
        if w.tasks[instance.task].waiting == Waiting.DEFERS:
            instance.place = Place.RESTING
            plan_event(clock, w.events, instance.until, EventKind.RETURN, index)
        else:
            instance.place = Place.WORKING
            pokes = ceil((clock.now - instance.started_at) / POKE_INTERVAL)
            next_poke = instance.started_at + pokes * POKE_INTERVAL
            plan_event(clock, w.events, max(instance.until, next_poke), EventKind.END_OF_WORK, index)
        index = instance.next


@step
def end_waits_for(w: World, run: Run, task_id: int) -> None:
    """With no task, the whole run has ended."""
    for at in range(run.waiters_from, run.waiters_to):
        wait = w.waits[w.indexes[at]]
        if not wait.is_over and (task_id == NONE or wait.task == task_id):
            end_wait(w, wait)
