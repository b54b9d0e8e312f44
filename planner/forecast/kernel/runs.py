"""DAG runs: their caps, skipped ticks and timeouts, and the order of their tasks."""

from planner.forecast.kernel import step
from planner.forecast.kernel.claims import let_one_go
from planner.forecast.kernel.events import plan_event, wake_scheduler
from planner.forecast.kernel.instances import new_instance, schedule
from planner.forecast.kernel.records import NEVER, NONE
from planner.forecast.kernel.states import EventKind, Outcome, RunKind, RunState
from planner.forecast.kernel.waits import end_wait, end_waits_for
from planner.forecast.kernel.world import Dag, Run, Task, World
from planner.plan.trigger_rules import Decision


@step
def _mark_changed(w: World, dag_id: int) -> None:
    clock, dag = w.clock[0], w.dags[dag_id]
    if not dag.is_changed:
        dag.is_changed, dag.next_changed = True, clock.changed_dag
        clock.changed_dag = dag_id
    wake_scheduler(clock)


@step
def run_is_due(w: World, run_id: int) -> None:
    run = w.runs[run_id]
    dag = w.dags[run.dag]
    run.state, run.next = RunState.PENDING, NONE
    if run.kind == RunKind.SCHEDULED and not dag.catchup:
        if dag.latest_tick != NONE:
            w.runs[dag.latest_tick].state = RunState.SKIPPED
            end_waits_for(w, w.runs[dag.latest_tick], NONE)
        dag.latest_tick = run_id
    elif run.kind == RunKind.BACKFILL:
        if dag.backfill_first == NONE:
            dag.backfill_first = run_id
        else:
            w.runs[dag.backfill_last].next = run_id
        dag.backfill_last = run_id
    else:
        if dag.pending_first == NONE:
            dag.pending_first = run_id
        else:
            w.runs[dag.pending_last].next = run_id
        dag.pending_last = run_id
    _mark_changed(w, run.dag)


@step
def _take_next_run(w: World, dag: Dag) -> int:
    has_room = dag.open_runs < dag.max_runs
    backfill_has_room = dag.open_backfill_runs < dag.max_backfill_runs if dag.backfill_has_own_cap else has_room
    run_id = NONE
    if has_room and dag.pending_first != NONE:
        run_id = dag.pending_first
        dag.pending_first = w.runs[run_id].next
    elif has_room and dag.latest_tick != NONE:
        run_id = dag.latest_tick
        dag.latest_tick = NONE
    elif backfill_has_room and dag.backfill_first != NONE:
        run_id = dag.backfill_first
        dag.backfill_first = w.runs[run_id].next
    return run_id


@step
def _count_open(dag: Dag, run: Run, change: int) -> None:
    if run.kind == RunKind.BACKFILL and dag.backfill_has_own_cap:
        dag.open_backfill_runs += change
    else:
        dag.open_runs += change


@step
def start_runs(w: World) -> None:
    clock = w.clock[0]
    while clock.changed_dag != NONE:
        dag = w.dags[clock.changed_dag]
        clock.changed_dag, dag.is_changed = dag.next_changed, False
        run_id = _take_next_run(w, dag)
        while run_id != NONE:
            open_run(w, run_id)
            for offset in range(dag.tasks_to - dag.tasks_from):
                judge(w, w.runs[run_id].cells + offset)
            run_id = _take_next_run(w, dag)


@step
def open_run(w: World, run_id: int) -> None:
    clock, run = w.clock[0], w.runs[run_id]
    dag = w.dags[run.dag]
    run.state, run.started_at, run.tasks_left = RunState.OPEN, clock.now, dag.tasks_to - dag.tasks_from
    _count_open(dag, run, 1)
    _take_slot(w, dag, run)
    for offset in range(run.tasks_left):
        cell = w.cells[run.cells + offset]
        cell.run, cell.task = run_id, dag.tasks_from + offset
        cell.decision, cell.has_failed = Decision.WAIT, False
        cell.parents_ended = cell.endings = 0
        cell.instances_left = _width(w, w.tasks[cell.task], run)
    if dag.timeout != NEVER:
        plan_event(clock, w.events, clock.now + dag.timeout, EventKind.RUN_TIMEOUT, run_id)


@step
def _take_slot(w: World, dag: Dag, run: Run) -> None:
    tasks = dag.tasks_to - dag.tasks_from
    if dag.free_cells == NONE:
        run.slot = dag.slots_used
        dag.slots_used += 1
    else:
        run.slot = (dag.free_cells - dag.cells_from) // tasks
        dag.free_cells = w.cells[dag.free_cells].next
    run.cells = dag.cells_from + run.slot * tasks
    for at in range(dag.run_limits_from, dag.run_limits_to):
        w.limits[w.indexes[at] + run.slot].used = 0


@step
def _width(w: World, task: Task, run: Run) -> int:
    for at in range(task.widths_from, task.widths_to):
        if run.width_draw < w.widths[at].below:
            return w.widths[at].count
    return task.width


@step
def judge(w: World, cell_id: int) -> None:
    """Apply the task's trigger rule. If that settles it, the next loop acts on it."""
    clock, cell = w.clock[0], w.cells[cell_id]
    if cell.decision != Decision.WAIT:
        return
    task = w.tasks[cell.task]
    cell.decision = w.decisions[task.rule, cell.endings, int(cell.parents_ended == task.parents)]
    if cell.decision == Decision.WAIT:
        return
    cell.next = NONE
    if clock.ready_first == NONE:
        clock.ready_first = cell_id
    else:
        w.cells[clock.ready_last].next = cell_id
    clock.ready_last = cell_id


@step
def end_task(w: World, cell_id: int, outcome: Outcome) -> None:
    cell = w.cells[cell_id]
    task, run = w.tasks[cell.task], w.runs[cell.run]
    for at in range(task.children_from, task.children_to):
        child_id = cell_id + w.indexes[at] - cell.task
        w.cells[child_id].parents_ended += 1
        w.cells[child_id].endings |= outcome.value
        judge(w, child_id)
    is_last = task.children_from == task.children_to
    if is_last and (outcome == Outcome.FAILED or outcome == Outcome.UPSTREAM_FAILED):
        run.failed = True
    run.tasks_left -= 1
    if run.tasks_left == 0:
        _end_run(w, cell.run, RunState.ENDED)
    if run.waiters_from < run.waiters_to:
        end_waits_for(w, run, cell.task if run.tasks_left else NONE)
    wake_scheduler(w.clock[0])


@step
def _end_run(w: World, run_id: int, state: RunState) -> None:
    clock, run = w.clock[0], w.runs[run_id]
    run.state, run.ended_at, run.next = state, clock.now, clock.closing_run
    clock.closing_run = run_id
    wake_scheduler(clock)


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
                end_task(w, cell_id, _outcome_without_work(cell.decision))
        cell_id = following


@step
def _outcome_without_work(decision: Decision) -> Outcome:
    if decision == Decision.SKIP:
        return Outcome.SKIPPED
    if decision == Decision.UPSTREAM_FAILED:
        return Outcome.UPSTREAM_FAILED
    return Outcome.SUCCESS


@step
def close_runs(w: World) -> None:
    """The scheduler sees that a run has ended after it has started runs, so the next begins a loop later."""
    clock = w.clock[0]
    while clock.closing_run != NONE:
        run = w.runs[clock.closing_run]
        dag = w.dags[run.dag]
        clock.closing_run = run.next
        _count_open(dag, run, -1)
        w.cells[run.cells].next = dag.free_cells
        dag.free_cells = run.cells
        if dag.pending_first != NONE or dag.latest_tick != NONE or dag.backfill_first != NONE:
            _mark_changed(w, run.dag)


@step
def time_out(w: World, run_id: int) -> None:
    """Its waiting instances are dropped as they come up. Those at work are left to end."""
    run = w.runs[run_id]
    if run.state != RunState.OPEN:
        return
    dag = w.dags[run.dag]
    for at in range(dag.run_limits_from, dag.run_limits_to):
        limit = w.limits[w.indexes[at] + run.slot]
        for line in range(limit.lines_from, limit.lines_to):
            while w.lines[line].heap != NONE:
                let_one_go(w, limit, w.lines[line])
    for task_id in range(dag.tasks_from, dag.tasks_to):
        if w.tasks[task_id].wait_slot != NONE:
            end_wait(w, w.waits[run.waits_from + w.tasks[task_id].wait_slot])
    _end_run(w, run_id, RunState.TIMED_OUT)
    end_waits_for(w, run, NONE)
