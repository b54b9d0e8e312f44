"""From `scheduled` to `queued`."""

from planner.forecast.kernel import step
from planner.forecast.kernel.claims import first_refusal, hold_back, limit_for, pass_turn_on, take_claims
from planner.forecast.kernel.heaps import goes_first, without_top
from planner.forecast.kernel.instances import account, free_instance, new_instance, schedule
from planner.forecast.kernel.records import NEVER, NONE
from planner.forecast.kernel.states import RunState
from planner.forecast.kernel.tallies import count_wait
from planner.forecast.kernel.world import Cohort, Instance, World


@step
def admit_next(w: World) -> int:
    """The best instance that every limit lets through. One that does not fit reserves nothing."""
    while True:
        best = _best_cohort(w)
        if best == NONE:
            return NONE
        cohort = w.cohorts[best]
        index = cohort.heap
        instance = w.instances[index]
        account(w, cohort)
        cohort.heap = without_top(w.instances, index)
        cohort.waiting -= instance.stands_for
        if instance.held_by != NONE:
            _charge_loop_to_claim(w, cohort, instance)
        if w.runs[instance.run].state != RunState.OPEN:
            give_up_scheduled(w, instance, w.runs[instance.run].ended_at)
            free_instance(w, index)
        elif not hold_back(w, index):
            _admit(w, instance, cohort)
            return index
        pass_turn_on(w, instance)


@step
def _best_cohort(w: World) -> int:
    best = NONE
    for at in range(w.clock[0].active_cohorts):
        cohort = w.cohorts[w.active[at]]
        if cohort.heap != NONE and first_refusal(w, cohort) == NONE:
            if best == NONE or goes_first(w.instances[cohort.heap], w.instances[w.cohorts[best].heap]):
                best = w.active[at]
    return best


@step
def _charge_loop_to_claim(w: World, cohort: Cohort, instance: Instance) -> None:
    """Once let go, it waited for the next loop. It would not have without the limit, so that wait is the limit's."""
    waited = (cohort.loop_time - instance.loop_time_seen) * instance.stands_for
    cohort.waited_for_loop -= waited
    w.claims[instance.held_by].waited += waited
    instance.held_by = NONE


@step
def _admit(w: World, instance: Instance, cohort: Cohort) -> None:
    clock = w.clock[0]
    take_claims(w, instance)
    if clock.watched_is_scheduled:
        _count_for_watched(w, instance, cohort)
    if instance.stands_for > 1:
        rest = new_instance(w, instance.cell, instance.map_index + 1, instance.stands_for - 1, instance.scheduled_at)
        schedule(w, rest)
        instance.stands_for = 1
    if instance.queued_at == NEVER:
        instance.queued_at = clock.now
        clock.attempts += 1
        count_wait(w, cohort.tally, clock.now - instance.scheduled_at, 1)


@step
def _count_for_watched(w: World, instance: Instance, cohort: Cohort) -> None:
    if instance.is_watched:
        w.clock[0].watched_is_scheduled = False
    elif instance.queued_at == NEVER:
        task = w.tasks[instance.task]
        for at in range(cohort.claims_from, cohort.claims_to):
            w.limits[w.claims[at].limit].admitted_first += 1
        for at in range(task.claims_from, task.claims_to):
            limit_for(w, w.claims[at], w.runs[instance.run]).admitted_first += 1


@step
def give_up_scheduled(w: World, instance: Instance, until: float) -> None:
    """Count an instance that never left `scheduled`, with those of its siblings that were still to come."""
    if instance.queued_at == NEVER:
        tally = w.cohorts[w.tasks[instance.task].cohort].tally
        count_wait(w, tally, max(until - instance.scheduled_at, 0.0), instance.stands_for)
        w.tallies[tally].unserved += instance.stands_for
        w.clock[0].attempts += instance.stands_for


@step
def note_what_holds_cohorts(w: World) -> None:
    """Those that have emptied are no longer active."""
    clock, kept = w.clock[0], 0
    for at in range(clock.active_cohorts):
        cohort = w.cohorts[w.active[at]]
        account(w, cohort)
        if cohort.heap == NONE:
            cohort.is_active = False
        else:
            cohort.held_by = first_refusal(w, cohort)
            w.active[kept] = w.active[at]
            kept += 1
    clock.active_cohorts = kept
