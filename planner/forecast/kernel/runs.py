"""DAG runs: their caps, skipped ticks and timeouts, and the order of their tasks."""

from math import ceil
from typing import Any

from planner.forecast.kernel import step
from planner.forecast.kernel import world as k
from planner.forecast.kernel.admission import let_one_go, new_instance, schedule
from planner.forecast.kernel.structures import plan_event, wake_scheduler
from planner.forecast.kernel.world import NEVER, NONE, World

POKE_INTERVAL = 60.0


@step
def _mark_changed(clock: Any, dags: Any, dag_id: int) -> None:
    if not dags[dag_id].is_changed:
        dags[dag_id].is_changed, dags[dag_id].next_changed = 1, clock.changed_dag
        clock.changed_dag = dag_id
    wake_scheduler(clock)


@step
def end_link(w: World, link: Any) -> None:
    """Wake those that wait on it: one that pokes notices at its next poke."""
    clock, index = w.clock[0], link.waiting
    link.is_done, link.waiting = 1, NONE
    while index != NONE:
        instance = w.instances[index]
        if w.tasks[instance.task].mode == k.DEFERS:
            instance.place = k.RESTING
            plan_event(clock, w.events, max(instance.until, clock.now), k.RETURN, index)
        else:
            instance.place = k.WORKING
            poke = instance.started_at + ceil((clock.now - instance.started_at) / POKE_INTERVAL) * POKE_INTERVAL
            plan_event(clock, w.events, max(instance.until, poke), k.END_OF_WORK, index)
        index = instance.next


@step
def _end_links_to(w: World, run: Any, task_id: int) -> None:
    """With no task, the whole run has ended."""
    for at in range(run.awaited_from, run.awaited_to):
        link = w.links[w.lists[at]]
        if not link.is_done and (task_id == NONE or link.task == task_id):
            end_link(w, link)


@step
def run_is_due(w: World, run_id: int) -> None:
    run = w.runs[run_id]
    dag = w.dags[run.dag]
    run.state, run.next = k.PENDING, NONE
    if run.kind == k.SCHEDULED and not dag.catchup:
        if dag.latest_tick != NONE:
            w.runs[dag.latest_tick].state = k.SKIPPED_RUN
            _end_links_to(w, w.runs[dag.latest_tick], NONE)
        dag.latest_tick = run_id
    elif run.kind == k.BACKFILL:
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
    _mark_changed(w.clock[0], w.dags, run.dag)


@step
def _next_run(w: World, dag: Any) -> int:
    run_id, has_room = NONE, dag.open_runs < dag.max_runs
    if has_room and dag.pending_first != NONE:
        run_id, dag.pending_first = dag.pending_first, w.runs[dag.pending_first].next
    elif has_room and dag.latest_tick != NONE:
        run_id, dag.latest_tick = dag.latest_tick, NONE
    elif dag.backfill_first != NONE:
        if dag.open_backfill_runs < dag.max_backfill_runs if w.clock[0].backfills_apart else has_room:
            run_id, dag.backfill_first = dag.backfill_first, w.runs[dag.backfill_first].next
    return run_id


@step
def _count_open(clock: Any, dag: Any, run: Any, change: int) -> None:
    if run.kind == k.BACKFILL and clock.backfills_apart:
        dag.open_backfill_runs += change
    else:
        dag.open_runs += change


@step
def start_runs(w: World) -> None:
    clock = w.clock[0]
    while clock.changed_dag != NONE:
        dag = w.dags[clock.changed_dag]
        clock.changed_dag, dag.is_changed = dag.next_changed, 0
        run_id = _next_run(w, dag)
        while run_id != NONE:
            _start_run(w, dag, run_id)
            run_id = _next_run(w, dag)


@step
def _width(widths: Any, task: Any, run: Any) -> int:
    for at in range(task.widths_from, task.widths_to):
        if run.width_draw < widths[at].below:
            return widths[at].count
    return task.width


@step
def _start_run(w: World, dag: Any, run_id: int) -> None:
    clock, run = w.clock[0], w.runs[run_id]
    run.state, run.started_at, run.tasks_left = k.OPEN, clock.now, dag.tasks_to - dag.tasks_from
    _count_open(clock, dag, run, 1)
    if dag.free_cells != NONE:
        run.cells, dag.free_cells = dag.free_cells, w.cells[dag.free_cells].next
    else:
        run.cells = dag.cells_next
        dag.cells_next += run.tasks_left
    for offset in range(run.tasks_left):
        cell, task = w.cells[run.cells + offset], w.tasks[dag.tasks_from + offset]
        cell.run, cell.task, cell.decision = run_id, dag.tasks_from + offset, k.UNDECIDED
        cell.left = _width(w.widths, task, run)
        cell.failed = cell.active = cell.successes = cell.failures = cell.upstream_failures = cell.skips = 0
        cell.held_by_dag = cell.held_by_cap = NONE
        if task.parents == 0 or task.rule == k.ALWAYS:
            _decide(clock, w.cells, run.cells + offset, k.RUNS)
    if dag.timeout != NEVER:
        plan_event(clock, w.events, clock.now + dag.timeout, k.RUN_TIMEOUT, run_id)


@step
def _decide(clock: Any, cells: Any, cell_id: int, decision: int) -> None:
    cells[cell_id].decision, cells[cell_id].next = decision, NONE
    if clock.ready_first == NONE:
        clock.ready_first = cell_id
    else:
        cells[clock.ready_last].next = cell_id
    clock.ready_last = cell_id


@step
def by_trigger_rule(rule: int, cell: Any, parents: int) -> int:
    failed, successes, skips = cell.failures + cell.upstream_failures, cell.successes, cell.skips
    all_done = failed + successes + skips == parents
    if rule == k.ONE_SUCCESS:
        return k.RUNS if successes else k.UNDECIDED if not all_done else k.UPSTREAM_FAILED if failed else k.SKIPPED
    if rule == k.ONE_FAILED or rule == k.ONE_DONE:
        is_met = failed if rule == k.ONE_FAILED else successes + cell.failures
        return k.RUNS if is_met else k.SKIPPED if all_done else k.UNDECIDED
    if failed and (rule == k.ALL_SUCCESS or rule == k.NONE_FAILED or rule == k.NONE_FAILED_ONE_SUCCESS):
        return k.UPSTREAM_FAILED
    if skips and (
        rule == k.ALL_SUCCESS or rule == k.ALL_FAILED or rule == k.NONE_SKIPPED or rule == k.ALL_DONE_ONE_SUCCESS
    ):
        return k.SKIPPED
    if (rule == k.ALL_FAILED and successes) or (rule == k.ALL_SKIPPED and successes + failed):
        return k.SKIPPED
    if all_done and not successes and (rule == k.ALL_DONE_ONE_SUCCESS or rule == k.NONE_FAILED_ONE_SUCCESS):
        return k.UPSTREAM_FAILED if failed else k.SKIPPED
    return k.RUNS if all_done else k.UNDECIDED


@step
def end_task(w: World, cell_id: int, outcome: int) -> None:
    clock, cell = w.clock[0], w.cells[cell_id]
    task, run = w.tasks[cell.task], w.runs[cell.run]
    for at in range(task.children_from, task.children_to):
        child_id = cell_id + w.lists[at] - cell.task
        child = w.cells[child_id]
        child.successes += outcome == k.SUCCESS
        child.failures += outcome == k.FAILED
        child.upstream_failures += outcome == k.UPSTREAM_FAILED
        child.skips += outcome == k.SKIPPED
        if child.decision == k.UNDECIDED:
            decision = by_trigger_rule(w.tasks[child.task].rule, child, w.tasks[child.task].parents)
            if decision != k.UNDECIDED:
                _decide(clock, w.cells, child_id, decision)
    if task.children_from == task.children_to and (outcome == k.FAILED or outcome == k.UPSTREAM_FAILED):
        run.failed = 1
    run.tasks_left -= 1
    if run.tasks_left == 0:
        _end_run(clock, run, cell.run, k.ENDED)
    if run.awaited_from < run.awaited_to:
        _end_links_to(w, run, cell.task if run.tasks_left else NONE)
    wake_scheduler(clock)


@step
def _end_run(clock: Any, run: Any, run_id: int, state: int) -> None:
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
        following, task = cell.next, w.tasks[cell.task]
        if w.runs[cell.run].state == k.OPEN:
            if cell.decision == k.RUNS and not task.is_empty:
                schedule(w, new_instance(w, cell_id, 0, cell.left, clock.now))
            else:
                end_task(w, cell_id, k.SUCCESS if cell.decision == k.RUNS else cell.decision)
        cell_id = following


@step
def close_runs(w: World) -> None:
    """The scheduler sees that a run has ended after it has started runs, so the next begins a loop later."""
    clock = w.clock[0]
    while clock.closing_run != NONE:
        run = w.runs[clock.closing_run]
        dag = w.dags[run.dag]
        clock.closing_run = run.next
        _count_open(clock, dag, run, -1)
        w.cells[run.cells].next, dag.free_cells = dag.free_cells, run.cells
        if dag.pending_first != NONE or dag.latest_tick != NONE or dag.backfill_first != NONE:
            _mark_changed(clock, w.dags, run.dag)


@step
def time_out(w: World, run_id: int) -> None:
    """Its waiting instances are dropped as they come up. Those at work are left to end."""
    run = w.runs[run_id]
    if run.state != k.OPEN:
        return
    dag = w.dags[run.dag]
    for offset in range(dag.tasks_to - dag.tasks_from):
        cell, slot = w.cells[run.cells + offset], w.tasks[dag.tasks_from + offset].link_slot
        while cell.held_by_cap != NONE:
            cell.held_by_cap = let_one_go(w, cell.held_by_cap)
        while cell.held_by_dag != NONE:
            cell.held_by_dag = let_one_go(w, cell.held_by_dag)
            dag.held -= 1
        if slot != NONE:
            end_link(w, w.links[run.links_from + slot])
    _end_run(w.clock[0], run, run_id, k.TIMED_OUT)
    _end_links_to(w, run, NONE)
