"""The order of tasks: trigger rules, branches, and what a task needs of the run before."""

from planner.forecast.kernel import step
from planner.forecast.kernel.chance import mix, uniform
from planner.forecast.kernel.due import update_assets
from planner.forecast.kernel.events import wake_scheduler
from planner.forecast.kernel.instances import new_instance, schedule
from planner.forecast.kernel.records import NONE
from planner.forecast.kernel.states import Outcome, RunState
from planner.forecast.kernel.waits import run_has_ended, task_has_ended
from planner.forecast.kernel.world import Run, World
from planner.plan.trigger_rules import Decision


@step
def cell_of(w: World, run: Run, task_id: int) -> int:
    return run.cells + task_id - w.dags[run.dag].tasks_from


@step
def judge(w: World, cell_id: int) -> None:
    """Apply the task's trigger rule. If that settles it, the next loop acts on it."""
    cell = w.cells[cell_id]
    if cell.decision != Decision.WAIT:
        return
    task = w.tasks[cell.task]
    decision = w.decisions[task.rule, cell.endings, int(cell.parents_ended == task.parents)]
    if decision == Decision.WAIT:
        return
    if task.depends_on_past and decision == Decision.RUN and not _past_has_ended(w, cell.run, cell.task):
        return
    cell.decision = decision
    _make_ready(w, cell_id)


@step
def _make_ready(w: World, cell_id: int) -> None:
    clock = w.clock[0]
    w.cells[cell_id].next = NONE
    if clock.ready_first == NONE:
        clock.ready_first = cell_id
    else:
        w.cells[clock.ready_last].next = cell_id
    clock.ready_last = cell_id


@step
def _past_has_ended(w: World, run_id: int, task_id: int) -> bool:
    """Someone is taken to deal with a failure at once, so any ending will do."""
    previous_id, task = w.runs[run_id].previous, w.tasks[task_id]
    if previous_id == NONE or w.runs[previous_id].state != RunState.OPEN:
        return True
    previous = w.runs[previous_id]
    if task.waits_for_downstream:
        for at in range(task.children_from, task.children_to):
            if not w.cells[cell_of(w, previous, w.indexes[at])].has_ended:
                return False
    return w.cells[cell_of(w, previous, task_id)].has_ended


@step
def _is_followed(w: World, run: Run) -> bool:
    return run.following != NONE and w.runs[run.following].state == RunState.OPEN


@step
def choose_arms(w: World, cell_id: int) -> None:
    """A branch that has succeeded skips the tasks that it does not take."""
    cell = w.cells[cell_id]
    task, run = w.tasks[cell.task], w.runs[cell.run]
    draw = uniform(mix(w.clock[0].seed, run.seed), task.seed)
    for at in range(task.arms_from, task.arms_to):
        arm = w.arms[at]
        arm_cell = cell_of(w, run, arm.task)
        if (draw - arm.start) % 1 >= arm.rate and w.cells[arm_cell].decision == Decision.WAIT:
            w.cells[arm_cell].decision = Decision.SKIP
            _make_ready(w, arm_cell)


@step
def end_task(w: World, cell_id: int, outcome: Outcome) -> None:
    cell = w.cells[cell_id]
    task, run = w.tasks[cell.task], w.runs[cell.run]
    cell.has_ended = True
    for at in range(task.children_from, task.children_to):
        child_id = cell_id + w.indexes[at] - cell.task
        w.cells[child_id].parents_ended += 1
        w.cells[child_id].endings |= outcome.value
        judge(w, child_id)
    if task.past_waiters_from < task.past_waiters_to and _is_followed(w, run):
        for at in range(task.past_waiters_from, task.past_waiters_to):
            judge(w, cell_of(w, w.runs[run.following], w.indexes[at]))
    if task.decides_run and (outcome == Outcome.FAILED or outcome == Outcome.UPSTREAM_FAILED):
        run.failed = True
    if run.waiters_from < run.waiters_to:
        task_has_ended(w, run, cell.task, outcome)
    run.tasks_left -= 1
    if run.tasks_left == 0:
        end_run(w, cell.run, RunState.ENDED)
    wake_scheduler(w.clock[0])


@step
def end_run(w: World, run_id: int, state: RunState) -> None:
    clock, run = w.clock[0], w.runs[run_id]
    run.state, run.ended_at, run.next = state, clock.now, clock.closing_run
    clock.closing_run = run_id
    run_has_ended(w, run, run.failed or state == RunState.TIMED_OUT)
    wake_scheduler(clock)


@step
def judge_following_run(w: World, run: Run) -> None:
    dag = w.dags[run.dag]
    if dag.has_past and _is_followed(w, run):
        for task_id in range(dag.tasks_from, dag.tasks_to):
            judge(w, cell_of(w, w.runs[run.following], task_id))


@step
def schedule_ready_tasks(w: World) -> None:
    """What becomes ready in this loop, such as the children of an empty task, waits for the next."""
    clock = w.clock[0]
    cell_id, clock.ready_first = clock.ready_first, NONE
    while cell_id != NONE:
        cell = w.cells[cell_id]
        following = cell.next
        if w.runs[cell.run].state == RunState.OPEN:
            if cell.decision == Decision.RUN and not w.tasks[cell.task].is_empty:
                schedule(w, new_instance(w, cell_id, 0, cell.instances_left, clock.now))
            else:
                if cell.decision == Decision.RUN:
                    update_assets(w, w.tasks[cell.task])
                end_task(w, cell_id, _outcome_without_work(cell.decision))
        cell_id = following


@step
def _outcome_without_work(decision: Decision) -> Outcome:
    if decision == Decision.SKIP:
        return Outcome.SKIPPED
    if decision == Decision.UPSTREAM_FAILED:
        return Outcome.UPSTREAM_FAILED
    return Outcome.SUCCESS
