"""Which DAGs each difference between two Airflow versions hits."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from planner.limits.arrivals import Origin
from planner.limits.model import DagNode, Deployment
from planner.limits.routing import class_name
from planner.limits.versions import airflow_2_executor, differences
from planner.plan import schema

SUB_DAG = "a sub-DAG"  # As readers put it in a task's not_modelled.


@dataclass(frozen=True)
class VersionChange:
    change: str  # What holds in the new version and did not in the old.
    dag_count: int
    dags: list[str]


@dataclass(frozen=True)
class _Dag:
    """One DAG, as it is stated and under each version."""

    airflow: schema.Airflow
    stated: schema.Dag
    old: DagNode
    new: DagNode
    ceiling_changes: bool


def _task_cap_matters(dag: _Dag) -> bool:
    if not dag.ceiling_changes:
        return False
    runs = max(dag.old.run_cap, dag.new.run_cap)
    return runs * sum(task.width for task in dag.old.tasks) > dag.old.active_tasks.capacity


def _uses_a_legacy_executor(dag: _Dag) -> bool:
    return airflow_2_executor(map(class_name, dag.airflow.executors)) is not None


def _catchup_changes(dag: _Dag) -> bool:
    return dag.old.arrivals.origin is Origin.TIMETABLE and dag.old.arrivals.catchup != dag.new.arrivals.catchup


def _logical_dates_change(dag: _Dag) -> bool:
    old, new = dag.old.arrivals, dag.new.arrivals
    return old.origin is Origin.TIMETABLE and old.has_data_intervals != new.has_data_intervals


def _batching_changes(dag: _Dag) -> bool:
    old, new = dag.old.arrivals, dag.new.arrivals
    assets_start_runs = old.origin is Origin.ASSETS or (old.assets is not None and not old.waits_for_assets)
    return assets_start_runs and old.batches_asset_events != new.batches_asset_events


def _has_a_sub_dag(dag: _Dag) -> bool:
    return any(SUB_DAG in task.not_modelled for task in dag.old.tasks)


def _caps_a_deferred_task(dag: _Dag) -> bool:
    return any(task.defers and task.caps for task in dag.old.tasks)


def _has_a_backoff_factor(dag: _Dag) -> bool:
    retried = [task for task in dag.stated.tasks if task.retries and task.retry_style == "airflow"]
    return any(task.retry_backoff and task.retry_backoff != 2 for task in retried)


# There is one for each key of versions.DIFFERENCES.
IS_HIT: dict[str, Callable[[_Dag], bool]] = {
    "counts_tasks_per_run": _task_cap_matters,
    "backfills_have_own_cap": lambda dag: dag.old.backfill is not None,
    "zero_parallelism_is_unlimited": lambda dag: dag.airflow.parallelism == 0,
    "has_legacy_executors": _uses_a_legacy_executor,
    "catches_up_by_default": _catchup_changes,
    "has_data_intervals_by_default": _logical_dates_change,
    "has_slas": lambda dag: any(task.sla for task in dag.stated.tasks),
    "has_sub_dags": _has_a_sub_dag,
    "batches_asset_events_by_default": _batching_changes,
    "task_caps_count_deferred": _caps_a_deferred_task,
    "backoff_takes_a_factor": _has_a_backoff_factor,
    "token_has_own_lifetime": lambda dag: any(task.lane for task in dag.old.tasks),
}


def version_changes(
    plan: schema.Plan, old: Deployment, new: Deployment, changed_ceilings: Collection[str]
) -> list[VersionChange]:
    """`old` and `new` are the plan under each version. `changed_ceilings` holds the ids of DAGs."""
    dags = []
    for stated, before, after in zip(plan.dags, old.dags, new.dags, strict=True):
        dags.append(_Dag(plan.airflow, stated, before, after, stated.dag_id in changed_ceilings))
    changes = []
    for name, change in differences(old.version, new.version).items():
        hit = sorted(dag.stated.dag_id for dag in dags if IS_HIT[name](dag))
        changes.append(VersionChange(change, len(hit), hit))
    return changes
