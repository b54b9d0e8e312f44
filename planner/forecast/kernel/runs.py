"""DAG runs: their caps, and how they open, close and time out."""

from planner.forecast.kernel import step
from planner.forecast.kernel.claims import let_one_go
from planner.forecast.kernel.due import has_its_assets, mark_changed, use_up_assets
from planner.forecast.kernel.events import plan_event
from planner.forecast.kernel.records import NEVER, NONE
from planner.forecast.kernel.states import EventKind, RunKind, RunState
from planner.forecast.kernel.tasks import end_run, judge, judge_following_run
from planner.forecast.kernel.waits import end_wait
from planner.forecast.kernel.world import Dag, Run, Task, World
from planner.plan.trigger_rules import Decision


@step
def _may_start(w: World, dag: Dag, run_id: int) -> bool:
    if run_id == NONE:
        return False
    return not dag.waits_for_assets or w.runs[run_id].kind != RunKind.SCHEDULED or has_its_assets(w, dag)


@step
def _take_next_run(w: World, dag: Dag) -> int:
    has_room = dag.open_runs < dag.max_runs
    backfill_has_room = dag.open_backfill_runs < dag.max_backfill_runs if dag.backfill_has_own_cap else has_room
    run_id = NONE
    if has_room and _may_start(w, dag, dag.pending_first):
        run_id = dag.pending_first
        dag.pending_first = w.runs[run_id].next
    elif has_room and _may_start(w, dag, dag.latest_tick):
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
    _follow_last_run(w, dag, run_id)
    is_batch = run.kind == RunKind.ASSET_TRIGGERED and dag.batches_asset_events
    if is_batch or (run.kind == RunKind.SCHEDULED and dag.waits_for_assets):
        use_up_assets(w, dag)
    for offset in range(run.tasks_left):
        cell = w.cells[run.cells + offset]
        cell.run, cell.task = run_id, dag.tasks_from + offset
        cell.decision = Decision.WAIT
        cell.has_failed = cell.has_ended = False
        cell.parents_ended = cell.endings = 0
        cell.instances_left = _width(w, w.tasks[cell.task], run)
    if dag.timeout != NEVER:
        plan_event(clock, w.events, clock.now + dag.timeout, EventKind.RUN_TIMEOUT, run_id)


@step
def _follow_last_run(w: World, dag: Dag, run_id: int) -> None:
    run = w.runs[run_id]
    if run.kind == RunKind.BACKFILL:
        run.previous, dag.last_backfill_opened = dag.last_backfill_opened, run_id
    else:
        run.previous, dag.last_opened = dag.last_opened, run_id
    if run.previous != NONE:
        w.runs[run.previous].following = run_id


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
            mark_changed(w, run.dag)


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
    for at in range(run.waits_from, run.waits_from + dag.wait_slots):
        end_wait(w, w.waits[at], False)
    end_run(w, run_id, RunState.TIMED_OUT)
    judge_following_run(w, run)
