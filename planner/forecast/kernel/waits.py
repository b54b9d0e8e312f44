"""Tasks that wait for another task or run."""

from math import ceil

from planner.forecast.kernel import step
from planner.forecast.kernel.events import plan_event
from planner.forecast.kernel.records import NEVER, NONE
from planner.forecast.kernel.states import EventKind, Outcome, Place, Waiting
from planner.forecast.kernel.world import Instance, Run, Wait, World
from planner.limits.model import POKE_INTERVAL


@step
def wait_in_slot(w: World, instance: Instance, slot: int) -> int:
    # An instance that is already under way may lie past the width that the plan gives.
    return w.runs[instance.run].waits_from + slot + min(instance.map_index, w.tasks[instance.task].slots - 1)


@step
def _wait_of(w: World, instance: Instance) -> Wait:
    return w.waits[wait_in_slot(w, instance, w.tasks[instance.task].wait_slot)]


@step
def must_wait(w: World, instance: Instance) -> bool:
    return w.tasks[instance.task].wait_slot != NONE and not _wait_of(w, instance).is_over


@step
def wait_has_failed(w: World, instance: Instance) -> bool:
    return w.tasks[instance.task].wait_slot != NONE and _wait_of(w, instance).has_failed


@step
def start_wait_timeout(w: World, instance: Instance) -> None:
    task = w.tasks[instance.task]
    wait_id = wait_in_slot(w, instance, task.wait_slot)
    if task.wait_timeout != NEVER and not w.waits[wait_id].is_timed:
        w.waits[wait_id].is_timed = True
        plan_event(w.clock[0], w.events, instance.started_at + task.wait_timeout, EventKind.WAIT_TIMEOUT, wait_id)


@step
def join_wait(w: World, index: int) -> None:
    instance = w.instances[index]
    wait = _wait_of(w, instance)
    instance.place = Place.AWAITING
    instance.next = wait.waiting
    wait.waiting = index


@step
def end_wait(w: World, wait: Wait, has_failed: bool) -> None:
    """A deferred task is woken at once. One that pokes notices at its next poke."""
    if wait.is_over:
        return
    clock, index = w.clock[0], wait.waiting
    wait.is_over, wait.has_failed, wait.waiting = True, has_failed, NONE
    while index != NONE:
        instance = w.instances[index]
        if w.tasks[instance.task].waiting == Waiting.HOLDS:
            instance.place = Place.WORKING
            pokes = ceil((clock.now - instance.started_at) / POKE_INTERVAL)
            next_poke = instance.started_at + pokes * POKE_INTERVAL
            plan_event(clock, w.events, max(instance.until, next_poke), EventKind.END_OF_WORK, index)
        else:
            instance.place = Place.RESTING
            plan_event(clock, w.events, instance.until, EventKind.RETURN, index)
        index = instance.next


@step
def _is_for(w: World, wait: Wait, task_id: int) -> bool:
    for at in range(wait.tasks_from, wait.tasks_to):  # noqa: SIM110 (Numba cannot compile `any`)
        if w.indexes[at] == task_id:
            return True
    return False


@step
def task_has_ended(w: World, run: Run, task_id: int, outcome: Outcome) -> None:
    """Someone is taken to deal with a failure at once, unless the work fails in every run."""
    for at in range(run.waiters_from, run.waiters_to):
        wait = w.waits[w.indexes[at]]
        if wait.is_over or not _is_for(w, wait, task_id):
            continue
        if outcome == Outcome.SUCCESS or not wait.needs_success:
            wait.tasks_ended += 1
            if wait.tasks_ended == wait.tasks_to - wait.tasks_from:
                end_wait(w, wait, False)
        elif wait.outlasts_a_failure or (outcome == Outcome.SKIPPED and wait.outlasts_a_skip):
            wait.is_hopeless = True
        else:
            end_wait(w, wait, True)


@step
def run_has_ended(w: World, run: Run, has_failed: bool) -> None:
    for at in range(run.waiters_from, run.waiters_to):
        wait = w.waits[w.indexes[at]]
        if not wait.is_hopeless and not (has_failed and wait.outlasts_a_failure):
            end_wait(w, wait, has_failed and wait.needs_success)


@step
def run_is_never_made(w: World, run: Run) -> None:
    for at in range(run.waiters_from, run.waiters_to):
        wait = w.waits[w.indexes[at]]
        if wait.is_for_nearest_run:
            end_wait(w, wait, False)
