"""An attempt from its start to its end: durations, token buckets, sensors and retries."""

from math import exp, log

from planner.forecast.kernel import step
from planner.forecast.kernel.chance import mix, normal, uniform
from planner.forecast.kernel.claims import release
from planner.forecast.kernel.due import trigger_run, update_assets
from planner.forecast.kernel.events import plan_event, wake_scheduler
from planner.forecast.kernel.instances import begin_attempt, free_instance, schedule
from planner.forecast.kernel.records import NEVER, NONE
from planner.forecast.kernel.states import EventKind, Outcome, Place, Release, RunState, Waiting
from planner.forecast.kernel.tallies import count_wait, log_attempt
from planner.forecast.kernel.tasks import choose_arms, end_task
from planner.forecast.kernel.waits import join_wait, must_wait, start_wait_timeout, wait_has_failed, wait_in_slot
from planner.forecast.kernel.world import Instance, Task, World
from planner.limits.model import ONE_CHECK, POKE_INTERVAL

# What each of an attempt's draws is for. A length takes two.
FOR_LENGTH = 0
FOR_FAILURE = 2
FOR_DELAY = 3
FOR_START = 4


@step
def start_time(w: World, instance: Instance) -> float:
    """When an instance that a worker takes now begins to run."""
    clock, route = w.clock[0], w.routes[w.tasks[instance.task].route]
    taken_at = clock.now
    if route.makes_pods:
        taken_at = max(clock.now, clock.next_pod_at)
        clock.next_pod_at = taken_at + clock.pod_interval
    return taken_at + route.start_delay * (0.5 + uniform(mix(instance.seed, instance.attempt), FOR_START))


@step
def _goes_away(task: Task) -> bool:
    """Whether it leaves its worker once, and comes back at the end of its duration."""
    return task.waiting == Waiting.DEFERS or task.waiting == Waiting.AWAITS_INPUT


@step
def start_work(w: World, index: int, start: float) -> None:
    clock, instance = w.clock[0], w.instances[index]
    task = w.tasks[instance.task]
    tally = w.routes[task.route].tally
    instance.place, instance.since = Place.WORKING, clock.now
    if not instance.is_repeat:
        instance.started_at = start
        count_wait(w, tally, start - instance.queued_at, 1)
    if start - instance.admitted_at > clock.token_lifetime:
        # The token was made when the task was last queued. The API server refuses it, so no work is done.
        instance.has_expired = True
        w.tallies[tally].expired += 1
        plan_event(clock, w.events, start, EventKind.END_OF_WORK, index)
        return
    if not instance.is_repeat:
        _settle_attempt(w, instance, task)
        if task.trigger_slot != NONE:
            trigger_run(w, w.waits[wait_in_slot(w, instance, task.trigger_slot)].run)
        if task.wait_slot != NONE:
            start_wait_timeout(w, instance)
    if not (_goes_away(task) and instance.is_repeat):
        _open_connections(w, task, 1)
    if task.waiting != Waiting.HOLDS:
        check = min(ONE_CHECK, instance.until - instance.started_at + 0.1)
        plan_event(clock, w.events, start + check, EventKind.END_OF_WORK, index)
    elif must_wait(w, instance):
        join_wait(w, index)
    else:
        plan_event(clock, w.events, instance.until, EventKind.END_OF_WORK, index)


@step
def _settle_attempt(w: World, instance: Instance, task: Task) -> None:
    """Draw when it ends and how. Retries that sleep in the task are part of this one attempt."""
    tries, start = instance.attempt, instance.started_at
    while True:
        seed = mix(instance.seed, tries)
        instance.until = _end_of_try(w, task, seed, start)
        instance.failure = _draw_failure(w, task, instance.failure, seed)
        if not task.holds_retries or instance.failure == NONE or tries >= w.failures[instance.failure].most_attempts:
            return
        start = instance.until + _draw_delay(w, task, tries, seed)
        tries += 1


@step
def _end_of_try(w: World, task: Task, seed: int, start: float) -> float:
    """A try cannot end before its tokens have come. A shared bucket serves tries in the order that they start."""
    length = task.median
    if task.sigma:
        length *= exp(task.sigma * normal(seed, FOR_LENGTH))
    end = start + length
    for at in range(task.uses_from, task.uses_to):
        bucket, tokens = w.dependencies[w.uses[at].dependency], w.uses[at].tokens
        if bucket.per_second and tokens:
            served = start - bucket.burst / bucket.per_second
            if bucket.is_shared:
                served = max(served, bucket.drained_until)
            bucket.drained_until = served + tokens / bucket.per_second
            end = max(end, bucket.drained_until)
    return end


@step
def _draw_failure(w: World, task: Task, earlier: int, seed: int) -> int:
    if earlier != NONE and w.failures[earlier].is_permanent:
        return earlier
    chance = uniform(seed, FOR_FAILURE)
    for at in range(task.failures_from, task.failures_to):
        chance -= w.failures[at].rate
        if chance < 0:
            return at
    return NONE


@step
def _draw_delay(w: World, task: Task, attempt: int, seed: int) -> float:
    delay = w.delays[min(task.delays_from + attempt, task.delays_to) - 1]
    chance = uniform(seed, FOR_DELAY)
    if delay.scale:
        high, low = exp(-delay.least / delay.scale), exp(-delay.most / delay.scale)
        return -delay.scale * log(low + chance * (high - low))
    return delay.least + chance * (delay.most - delay.least)


@step
def _open_connections(w: World, task: Task, change: int) -> None:
    for at in range(task.uses_from, task.uses_to):
        dependency = w.dependencies[w.uses[at].dependency]
        dependency.open += change * w.uses[at].connections
        dependency.peak = max(dependency.peak, dependency.open)


@step
def end_work(w: World, index: int) -> None:
    """The instance has left its worker, either for good or until its next check."""
    clock, instance = w.clock[0], w.instances[index]
    task = w.tasks[instance.task]
    if _goes_away(task) and not instance.is_repeat and not instance.has_expired:
        _defer(w, index)
        return
    release(w, instance, Release.ALL)
    if not _goes_away(task) and not instance.has_expired:
        _open_connections(w, task, -1)
    if instance.has_expired:
        instance.has_expired = False
        has_failed, is_last_try = True, instance.attempt > task.retries
    elif wait_has_failed(w, instance):
        has_failed, is_last_try = True, True
    elif task.waiting == Waiting.RESCHEDULES and (clock.now < instance.until or must_wait(w, instance)):
        instance.is_repeat, instance.place = True, Place.RESTING
        plan_event(clock, w.events, clock.now + POKE_INTERVAL, EventKind.RETURN, index)
        return
    elif instance.failure == NONE:
        has_failed, is_last_try = task.always_fails, True
    else:
        has_failed = True
        is_last_try = task.holds_retries or instance.attempt >= w.failures[instance.failure].most_attempts
    if is_last_try:
        finish(w, index, Outcome.FAILED if has_failed else Outcome.SUCCESS)
    else:
        _retry_later(w, index)


@step
def _defer(w: World, index: int) -> None:
    clock, instance = w.clock[0], w.instances[index]
    release(w, instance, Release.ON_DEFERRING)
    instance.is_repeat, instance.place = True, Place.RESTING
    if w.tasks[instance.task].waiting == Waiting.AWAITS_INPUT:
        _stay_away(w, index)
    elif not w.tasks[instance.task].has_triggerer:
        return  # It is never woken.
    elif clock.triggers < clock.trigger_capacity:
        clock.triggers += 1
        _stay_away(w, index)
    else:
        instance.place, instance.next = Place.AWAITING, NONE
        if clock.triggers_first == NONE:
            clock.triggers_first = index
        else:
            w.instances[clock.triggers_last].next = index
        clock.triggers_last = index


@step
def _stay_away(w: World, index: int) -> None:
    instance = w.instances[index]
    if must_wait(w, instance):
        join_wait(w, index)
    else:
        instance.place = Place.RESTING
        plan_event(w.clock[0], w.events, instance.until, EventKind.RETURN, index)


@step
def _end_trigger(w: World) -> None:
    """The trigger that has waited longest takes its place. What it waits for may have happened meanwhile."""
    clock = w.clock[0]
    index = clock.triggers_first
    if index == NONE:
        clock.triggers -= 1
    else:
        clock.triggers_first = w.instances[index].next
        _stay_away(w, index)


@step
def _retry_later(w: World, index: int) -> None:
    clock, instance = w.clock[0], w.instances[index]
    if w.runs[instance.run].is_traced:
        log_attempt(w, instance, instance.map_index, Outcome.FAILED, clock.now)
    delay = _draw_delay(w, w.tasks[instance.task], instance.attempt, mix(instance.seed, instance.attempt))
    instance.is_repeat, instance.place = False, Place.RESTING
    plan_event(clock, w.events, clock.now + delay, EventKind.RETURN, index)


@step
def come_back(w: World, index: int) -> None:
    """A retry, a check or a deferred task is due, and passes admission again."""
    clock, instance = w.clock[0], w.instances[index]
    task = w.tasks[instance.task]
    if _goes_away(task) and instance.is_repeat:
        release(w, instance, Release.AFTER_DEFERRING)
        _open_connections(w, task, -1)
        if task.waiting == Waiting.DEFERS:
            _end_trigger(w)
    if w.runs[instance.run].state != RunState.OPEN:
        free_instance(w, index)
        return
    if not instance.is_repeat:
        begin_attempt(instance, clock.now)
    schedule(w, index)
    wake_scheduler(clock)


@step
def finish(w: World, index: int, outcome: Outcome) -> None:
    clock, instance = w.clock[0], w.instances[index]
    run = w.runs[instance.run]
    if run.is_traced:
        log_attempt(w, instance, instance.map_index, outcome, clock.now)
    if instance.started_at == NEVER:
        give_up_queued(w, instance)
    free_instance(w, index)
    if run.state == RunState.OPEN:
        cell = w.cells[instance.cell]
        cell.instances_left -= 1
        task = w.tasks[instance.task]
        if outcome == Outcome.FAILED:
            cell.has_failed = True
        elif task.outlets_from < task.outlets_to:
            update_assets(w, task)
        if cell.instances_left == 0:
            if task.arms_from < task.arms_to and not cell.has_failed:
                choose_arms(w, instance.cell)
            end_task(w, instance.cell, Outcome.FAILED if cell.has_failed else Outcome.SUCCESS)


@step
def give_up_queued(w: World, instance: Instance) -> None:
    tally = w.routes[w.tasks[instance.task].route].tally
    count_wait(w, tally, w.clock[0].now - instance.queued_at, 1)
    w.tallies[tally].unserved += 1
