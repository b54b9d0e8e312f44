"""An attempt from its start to its end: durations, token buckets, sensors and retries."""

from math import exp, log
from typing import Any

from planner.forecast.kernel import step
from planner.forecast.kernel import world as k
from planner.forecast.kernel.admission import begin_attempt, free_instance, release, schedule
from planner.forecast.kernel.runs import POKE_INTERVAL, end_task, run_is_due
from planner.forecast.kernel.structures import count_wait, log_attempt, mix, normal, plan_event, uniform, wake_scheduler
from planner.forecast.kernel.world import NEVER, NONE, World

ONE_CHECK = 2.0
FOR_LENGTH, FOR_FAILURE, FOR_DELAY, FOR_START = 0, 2, 3, 4


@step
def _open_connections(w: World, task: Any, change: int) -> None:
    for at in range(task.uses_from, task.uses_to):
        dependency = w.dependencies[w.uses[at].dependency]
        dependency.open += change * w.uses[at].connections
        dependency.peak = max(dependency.peak, dependency.open)


@step
def _end_of_try(w: World, task: Any, seed: int, start: float) -> float:
    """A try cannot end before its tokens have come. A shared bucket serves tries in the order that they start."""
    end = start + (task.median * exp(task.sigma * normal(seed, FOR_LENGTH)) if task.sigma else task.median)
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
def _draw_failure(failures: Any, task: Any, earlier: int, seed: int) -> int:
    if earlier != NONE and failures[earlier].is_permanent:
        return earlier
    chance = uniform(seed, FOR_FAILURE)
    for at in range(task.failures_from, task.failures_to):
        chance -= failures[at].rate
        if chance < 0:
            return at
    return NONE


@step
def _draw_delay(delays: Any, task: Any, attempt: int, seed: int) -> float:
    delay, chance = delays[min(task.delays_from + attempt, task.delays_to) - 1], uniform(seed, FOR_DELAY)
    if delay.scale:  # Prefect's jitter is an exponential draw, cut off at both ends.
        high, low = exp(-delay.least / delay.scale), exp(-delay.most / delay.scale)
        return -delay.scale * log(low + chance * (high - low))
    return delay.least + chance * (delay.most - delay.least)


@step
def _do_work(w: World, instance: Any, task: Any) -> None:
    """Settle how the attempt goes. Retries that sleep in the task are part of this one attempt."""
    tries, start = instance.attempt, instance.started_at
    while True:
        seed = mix(instance.tie, tries)
        instance.until = _end_of_try(w, task, seed, start)
        instance.failure = _draw_failure(w.failures, task, instance.failure, seed)
        if not task.holds_retries or instance.failure == NONE or tries >= w.failures[instance.failure].most_attempts:
            return
        start = instance.until + _draw_delay(w.delays, task, tries, seed)
        tries += 1


@step
def _is_awaiting(w: World, instance: Any) -> bool:
    slot = w.tasks[instance.task].link_slot
    return slot != NONE and not w.links[w.runs[instance.run].links_from + slot].is_done


@step
def _await(w: World, index: int) -> None:
    instance = w.instances[index]
    link = w.links[w.runs[instance.run].links_from + w.tasks[instance.task].link_slot]
    instance.place, instance.next, link.waiting = k.AWAITING, link.waiting, index


@step
def start_work(w: World, index: int) -> None:
    clock, instance = w.clock[0], w.instances[index]
    task = w.tasks[instance.task]
    route = w.routes[task.route]
    start = clock.now + route.start_delay * (0.5 + uniform(mix(instance.tie, instance.attempt), FOR_START))
    instance.place, instance.since = k.WORKING, clock.now
    if not instance.is_repeat:
        instance.started_at = start
        count_wait(w.tallies, w.bins, route.resource, start - instance.queued_at, 1)
    if start - instance.admitted_at > clock.token_lifetime:
        # The token was made when the task was last queued. The API server refuses it, so no work is done.
        instance.has_expired = 1
        w.tallies[route.resource].expired += 1
        plan_event(clock, w.events, start, k.END_OF_WORK, index)
        return
    if not instance.is_repeat:
        _do_work(w, instance, task)
        if task.link_slot != NONE:
            _trigger_awaited_run(w, w.links[w.runs[instance.run].links_from + task.link_slot].run)
    if task.uses_from < task.uses_to and not (task.mode == k.DEFERS and instance.is_repeat):
        _open_connections(w, task, 1)
    if task.mode != k.HOLDS:
        plan_event(
            clock, w.events, start + min(ONE_CHECK, instance.until - instance.started_at + 0.1), k.END_OF_WORK, index
        )
    elif task.link_slot != NONE and _is_awaiting(w, instance):
        _await(w, index)
    else:
        plan_event(clock, w.events, instance.until, k.END_OF_WORK, index)


@step
def _trigger_awaited_run(w: World, run_id: int) -> None:
    if run_id != NONE and w.runs[run_id].kind == k.BY_WAITER and w.runs[run_id].state == k.NOT_DUE:
        w.runs[run_id].due = w.runs[run_id].logical = w.clock[0].now
        run_is_due(w, run_id)


@step
def end_work(w: World, index: int) -> None:
    """The instance has left its worker, either for good or until its next check."""
    clock, instance = w.clock[0], w.instances[index]
    task = w.tasks[instance.task]
    if task.mode == k.DEFERS and not instance.is_repeat and not instance.has_expired:
        release(w, instance, 1, 1 - w.pools[w.classes[task.klass].pool].counts_deferred, 1 - task.caps_count_deferred)
        instance.is_repeat, instance.place = 1, k.RESTING
        if clock.has_triggerer and _is_awaiting(w, instance):
            _await(w, index)
        elif clock.has_triggerer:
            plan_event(clock, w.events, max(instance.until, clock.now), k.RETURN, index)
        return
    release(w, instance, 1, 1, 1)
    if task.uses_from < task.uses_to and task.mode != k.DEFERS and not instance.has_expired:
        _open_connections(w, task, -1)
    if instance.has_expired:
        instance.has_expired, has_failed, is_last_try = 0, True, instance.attempt > task.retries
    elif task.mode == k.RESCHEDULES and (clock.now < instance.until or _is_awaiting(w, instance)):
        instance.is_repeat, instance.place = 1, k.RESTING
        plan_event(clock, w.events, clock.now + POKE_INTERVAL, k.RETURN, index)
        return
    elif instance.failure == NONE:
        has_failed, is_last_try = task.always_fails != 0, True
    else:
        has_failed = True
        is_last_try = task.holds_retries != 0 or instance.attempt >= w.failures[instance.failure].most_attempts
    if is_last_try:
        finish(w, index, has_failed)
    else:
        _retry_later(w, index)


@step
def _retry_later(w: World, index: int) -> None:
    clock, instance = w.clock[0], w.instances[index]
    if w.runs[instance.run].is_traced:
        log_attempt(w, instance, instance.map_index, k.FAILED, clock.now)
    delay = _draw_delay(w.delays, w.tasks[instance.task], instance.attempt, mix(instance.tie, instance.attempt))
    instance.is_repeat, instance.place = 0, k.RESTING
    plan_event(clock, w.events, clock.now + delay, k.RETURN, index)


@step
def come_back(w: World, index: int) -> None:
    """A retry, a check or a deferred task is due, and passes admission again."""
    clock, instance = w.clock[0], w.instances[index]
    task = w.tasks[instance.task]
    if task.mode == k.DEFERS and instance.is_repeat:
        release(w, instance, 0, w.pools[w.classes[task.klass].pool].counts_deferred, task.caps_count_deferred)
        _open_connections(w, task, -1)
    if w.runs[instance.run].state != k.OPEN:
        free_instance(clock, w.instances, index)
        return
    if not instance.is_repeat:
        begin_attempt(instance, clock.now)
    schedule(w, index)
    wake_scheduler(clock)


@step
def finish(w: World, index: int, failed: bool) -> None:
    clock, instance = w.clock[0], w.instances[index]
    run = w.runs[instance.run]
    if run.is_traced:
        log_attempt(w, instance, instance.map_index, k.FAILED if failed else k.SUCCESS, clock.now)
    if instance.started_at == NEVER:
        give_up_queued(w, instance, clock.now)
    free_instance(clock, w.instances, index)
    if run.state == k.OPEN:
        cell = w.cells[instance.cell]
        cell.left -= 1
        cell.failed += failed
        if cell.left == 0:
            end_task(w, instance.cell, k.FAILED if cell.failed else k.SUCCESS)


@step
def give_up_queued(w: World, instance: Any, until: float) -> None:
    resource = w.routes[w.tasks[instance.task].route].resource
    count_wait(w.tallies, w.bins, resource, until - instance.queued_at, 1)
    w.tallies[resource].unserved += 1
