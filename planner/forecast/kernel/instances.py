"""Making task instances, and putting them in `scheduled`."""

from planner.forecast.kernel import step
from planner.forecast.kernel.chance import mix
from planner.forecast.kernel.heaps import meld
from planner.forecast.kernel.records import NEVER, NONE
from planner.forecast.kernel.states import Place
from planner.forecast.kernel.world import Cohort, Instance, OutOfRoom, World


@step
def new_instance(w: World, cell_id: int, map_index: int, stands_for: int, scheduled_at: float) -> int:
    clock, cell = w.clock[0], w.cells[cell_id]
    index = clock.free_instance
    if index != NONE:
        clock.free_instance = w.instances[index].next
    elif clock.instances_used == len(w.instances):
        raise OutOfRoom
    else:
        index = clock.instances_used
        clock.instances_used += 1
    new, task, run = w.instances[index], w.tasks[cell.task], w.runs[cell.run]
    new.task, new.run, new.cell = cell.task, cell.run, cell_id
    new.map_index, new.stands_for = map_index, stands_for
    new.priority, new.logical_date = task.priority, run.logical_date
    new.seed = mix(mix(mix(clock.seed, run.seed), task.seed), map_index)
    new.child = new.failure = new.held_by = NONE
    new.is_held = new.has_expired = new.is_watched = False
    new.attempt = 0
    begin_attempt(new, scheduled_at)
    return index


@step
def begin_attempt(instance: Instance, now: float) -> None:
    instance.attempt += 1
    instance.is_repeat = False
    instance.requeues = 0
    instance.scheduled_at, instance.queued_at, instance.started_at = now, NEVER, NEVER


@step
def free_instance(w: World, index: int) -> None:
    w.instances[index].place = Place.FREE
    w.instances[index].next = w.clock[0].free_instance
    w.clock[0].free_instance = index


@step
def account(w: World, cohort: Cohort) -> None:
    """Charge the time that the cohort has waited since the last look to what held it."""
    elapsed = w.clock[0].now - cohort.accounted_at
    cohort.accounted_at = w.clock[0].now
    if cohort.held_by == NONE:
        cohort.waited_for_loop += cohort.waiting * elapsed
        cohort.loop_time += elapsed
    else:
        w.claims[cohort.held_by].waited += cohort.waiting * elapsed


@step
def schedule(w: World, index: int) -> None:
    clock, instance = w.clock[0], w.instances[index]
    cohort_id = w.tasks[instance.task].cohort
    cohort = w.cohorts[cohort_id]
    account(w, cohort)
    instance.place = Place.SCHEDULED
    cohort.waiting += instance.stands_for
    cohort.heap = meld(w.instances, cohort.heap, index)
    if not cohort.is_active:
        cohort.is_active, cohort.held_by = True, NONE
        w.active[clock.active_cohorts] = cohort_id
        clock.active_cohorts += 1
