"""The virtual clock."""

from planner.forecast.kernel import entry, step
from planner.forecast.kernel.admission import admit_next, give_up_scheduled, note_what_holds_cohorts
from planner.forecast.kernel.due import run_is_due
from planner.forecast.kernel.events import drop_first_event, plan_event, wake_scheduler
from planner.forecast.kernel.instances import account
from planner.forecast.kernel.records import NEVER, NONE
from planner.forecast.kernel.resume import resume
from planner.forecast.kernel.runs import close_runs, start_runs, time_out
from planner.forecast.kernel.states import EventKind, Outcome, Place, RunState
from planner.forecast.kernel.tallies import log_attempt
from planner.forecast.kernel.tasks import schedule_ready_tasks
from planner.forecast.kernel.waits import end_wait
from planner.forecast.kernel.work import come_back, end_work, give_up_queued
from planner.forecast.kernel.workers import enqueue, leave_worker, scaled_up, serve, sweep
from planner.forecast.kernel.world import World

# A scheduler that has just filled its batch does not sleep, so its next loop comes this much sooner.
BUSY_LOOP = 0.1


@entry
def simulate(w: World, horizon: float) -> None:
    clock = w.clock[0]
    resume(w)
    _plan_resize(w, 0)
    while True:
        event_at = w.events[0].time if clock.events else NEVER
        due_at = w.runs[clock.next_arrival].due if clock.next_arrival < clock.arrivals else NEVER
        now = min(event_at, due_at, clock.loop_at, clock.sweep_at)
        if now > clock.stop:
            clock.now = clock.stop if now != NEVER else max(clock.now, horizon)
            break
        clock.now = now
        if now == event_at:
            _handle_event(w)
        elif now == due_at:
            clock.next_arrival += 1
            run_is_due(w, clock.next_arrival - 1)
        elif now == clock.loop_at:
            _scheduler_loop(w)
        else:
            sweep(w)
    _count_the_unfinished(w)


@step
def _handle_event(w: World) -> None:
    kind, subject = w.events[0].kind, w.events[0].subject
    drop_first_event(w.clock[0], w.events)
    if kind == EventKind.END_OF_WORK:
        group_id = w.instances[subject].group
        leave_worker(w, w.instances[subject])
        end_work(w, subject)
        if group_id != NONE and w.clock[0].queued:
            serve(w, group_id)
    elif kind == EventKind.RETURN:
        come_back(w, subject)
    elif kind == EventKind.SCALED_UP:
        scaled_up(w, subject)
    elif kind == EventKind.RUN_TIMEOUT:
        time_out(w, subject)
    elif kind == EventKind.WAIT_TIMEOUT:
        end_wait(w, w.waits[subject], True)
    else:
        w.limits[w.resizes[subject].limit].capacity = w.resizes[subject].capacity
        wake_scheduler(w.clock[0])
        _plan_resize(w, subject + 1)


@step
def _plan_resize(w: World, resize_id: int) -> None:
    if resize_id < len(w.resizes):
        plan_event(w.clock[0], w.events, w.resizes[resize_id].time, EventKind.RESIZE, resize_id)


@step
def _scheduler_loop(w: World) -> None:
    clock = w.clock[0]
    clock.last_loop, clock.loop_at = clock.now, NEVER
    start_runs(w)
    schedule_ready_tasks(w)
    close_runs(w)
    admitted = 0
    while admitted < clock.batch and clock.active_cohorts:
        index = admit_next(w)
        if index == NONE:
            break
        enqueue(w, index)
        admitted += 1
    note_what_holds_cohorts(w)
    if admitted and admitted == clock.batch:
        clock.loop_at = clock.now + clock.loop_period * BUSY_LOOP
    elif clock.ready_first != NONE:
        wake_scheduler(clock)


@step
def _count_the_unfinished(w: World) -> None:
    """Work that never started counts as having waited until the end."""
    clock = w.clock[0]
    for at in range(clock.active_cohorts):
        account(w, w.cohorts[w.active[at]])
    for index in range(clock.instances_used):
        instance = w.instances[index]
        if instance.place == Place.FREE:
            continue
        run = w.runs[instance.run]
        until = clock.now if run.state == RunState.OPEN else run.ended_at
        if instance.is_held:
            w.claims[instance.held_by].waited += max(until - instance.since, 0.0) * instance.stands_for
        if instance.queued_at == NEVER:
            give_up_scheduled(w, instance, until)
        elif instance.started_at == NEVER:
            give_up_queued(w, instance)
        if run.is_traced and (instance.place != Place.RESTING or instance.is_repeat):
            for sibling in range(instance.stands_for):
                log_attempt(w, instance, instance.map_index + sibling, Outcome.UNFINISHED, NEVER)
