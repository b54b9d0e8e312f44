"""Taking limits and giving them back. Nothing here knows one kind of limit from another.

A claim that a whole cohort makes keeps the whole cohort waiting. An instance that one of its other claims refuses
moves to a line at that limit until there is room. So no loop ever scans the backlog.
"""

from planner.forecast.kernel import step
from planner.forecast.kernel.events import wake_scheduler
from planner.forecast.kernel.heaps import meld, without_top
from planner.forecast.kernel.instances import schedule
from planner.forecast.kernel.records import NONE
from planner.forecast.kernel.states import Release, RunState, Waiting
from planner.forecast.kernel.tallies import count_use
from planner.forecast.kernel.world import Claim, Cohort, Instance, Limit, Line, Run, Task, World


@step
def limit_for(w: World, claim: Claim, run: Run) -> Limit:
    return w.limits[claim.limit + run.slot if claim.per_run else claim.limit]


@step
def _applies(claim: Claim, run: Run) -> bool:
    """A run that has timed out has given up its slot, although its instances may still be at work."""
    return not claim.per_run or run.state == RunState.OPEN


@step
def first_refusal(w: World, cohort: Cohort) -> int:
    for at in range(cohort.claims_from, cohort.claims_to):
        limit = w.limits[w.claims[at].limit]
        if limit.used + w.claims[at].weight > limit.capacity:
            return at
    return NONE


@step
def hold_back(w: World, index: int) -> bool:
    """If one of the task's own claims does not fit, put the instance in line at that limit."""
    instance = w.instances[index]
    task, run = w.tasks[instance.task], w.runs[instance.run]
    for at in range(task.claims_from, task.claims_to):
        claim = w.claims[at]
        limit = limit_for(w, claim, run)
        if limit.used + claim.weight > limit.capacity:
            line = w.lines[limit.lines_from + claim.line]
            line.heap = meld(w.instances, line.heap, index)
            limit.held += 1
            instance.held_by, instance.is_held, instance.since = at, True, w.clock[0].now
            return True
    return False


@step
def let_one_go(w: World, limit: Limit, line: Line) -> None:
    """Return the first instance of the line to its cohort."""
    index = line.heap
    instance = w.instances[index]
    w.claims[instance.held_by].waited += (w.clock[0].now - instance.since) * instance.stands_for
    line.heap = without_top(w.instances, index)
    limit.held -= 1
    schedule(w, index)
    instance.is_held = False
    instance.loop_time_seen = w.cohorts[w.tasks[instance.task].cohort].loop_time


@step
def _offer(w: World, limit: Limit, freed: int) -> None:
    """From each line, let as many try again as could use the room that was freed."""
    for at in range(limit.lines_from, limit.lines_to):
        line, offered = w.lines[at], 0
        while line.heap != NONE and offered < freed and limit.used + line.weight <= limit.capacity:
            let_one_go(w, limit, line)
            offered += line.weight


@step
def pass_turn_on(w: World, instance: Instance) -> None:
    """The instance has no use for the room that it may have been let go for, so the next in line has its turn."""
    task, run = w.tasks[instance.task], w.runs[instance.run]
    for at in range(task.claims_from, task.claims_to):
        claim = w.claims[at]
        if _applies(claim, run) and limit_for(w, claim, run).held:
            _offer(w, limit_for(w, claim, run), claim.weight)


@step
def take_claims(w: World, instance: Instance) -> None:
    task, run = w.tasks[instance.task], w.runs[instance.run]
    cohort = w.cohorts[task.cohort]
    for at in range(cohort.claims_from, cohort.claims_to):
        limit = w.limits[w.claims[at].limit]
        limit.used += w.claims[at].weight
        limit.peak = max(limit.peak, limit.used)
    for at in range(task.claims_from, task.claims_to):
        limit_for(w, w.claims[at], run).used += w.claims[at].weight
    instance.admitted_at = w.clock[0].now


@step
def _is_released(limit: Limit, task: Task, which: Release) -> bool:
    if which == Release.ALL:
        return True
    is_kept = limit.counts_deferred if task.waiting == Waiting.DEFERS else limit.counts_awaiting_input
    return is_kept == (which == Release.AFTER_DEFERRING)


@step
def release(w: World, instance: Instance, which: Release) -> None:
    task, run = w.tasks[instance.task], w.runs[instance.run]
    cohort = w.cohorts[task.cohort]
    for at in range(cohort.claims_from, cohort.claims_to):
        claim = w.claims[at]
        limit = w.limits[claim.limit]
        if _is_released(limit, task, which):
            limit.used -= claim.weight
            if limit.tally != NONE:
                count_use(w, limit.tally, instance.admitted_at, claim.weight)
    for at in range(task.claims_from, task.claims_to):
        claim = w.claims[at]
        limit = limit_for(w, claim, run)
        if _applies(claim, run) and _is_released(limit, task, which):
            limit.used -= claim.weight
            if limit.held:
                _offer(w, limit, claim.weight)
    wake_scheduler(w.clock[0])
