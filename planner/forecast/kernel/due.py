"""Runs that come due: by the clock, by a task, or by assets."""

from planner.forecast.kernel import step
from planner.forecast.kernel.events import wake_scheduler
from planner.forecast.kernel.records import NEVER, NONE
from planner.forecast.kernel.states import RunKind, RunState
from planner.forecast.kernel.waits import run_is_never_made
from planner.forecast.kernel.world import Dag, Task, World


@step
def mark_changed(w: World, dag_id: int) -> None:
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
            run_is_never_made(w, w.runs[dag.latest_tick])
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
    mark_changed(w, run.dag)


@step
def trigger_run(w: World, run_id: int) -> None:
    """Its row has been kept ready. A task that is tried again does not trigger it twice."""
    if run_id == NONE or w.runs[run_id].state != RunState.NOT_DUE:
        return
    run = w.runs[run_id]
    run.due = w.clock[0].now
    if run.logical_date != NEVER:
        run.logical_date = run.due
    run_is_due(w, run_id)


@step
def has_its_assets(w: World, dag: Dag) -> bool:
    whole = w.conditions[dag.conditions_from]
    return whole.met >= whole.needed


@step
def use_up_assets(w: World, dag: Dag) -> None:
    for at in range(dag.conditions_from, dag.conditions_to):
        w.conditions[at].met = 0
    dag.has_asset_run_pending = False


@step
def update_assets(w: World, task: Task) -> None:
    for at in range(task.outlets_from, task.outlets_to):
        condition_id = w.indexes[at]
        dag_id = w.conditions[condition_id].dag
        while condition_id != NONE:
            condition = w.conditions[condition_id]
            condition.met += 1
            condition_id = condition.parent if condition.met == condition.needed else NONE
        if has_its_assets(w, w.dags[dag_id]):
            _start_on_assets(w, dag_id)


@step
def _start_on_assets(w: World, dag_id: int) -> None:
    dag = w.dags[dag_id]
    if dag.waits_for_assets:
        mark_changed(w, dag_id)
    elif not dag.has_asset_run_pending and dag.asset_runs_from < dag.asset_runs_to:
        dag.asset_runs_from += 1
        trigger_run(w, dag.asset_runs_from - 1)
        if dag.batches_asset_events:
            dag.has_asset_run_pending = True  # It takes in every event until it starts.
        else:
            use_up_assets(w, dag)
