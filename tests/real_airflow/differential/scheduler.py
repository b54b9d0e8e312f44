"""Airflow's own scheduler on SQLite, with an executor that starts nothing. Runs in Airflow's environment."""

import os
import sqlite3
from datetime import UTC, datetime, timedelta

import airflow
from airflow import settings
from airflow.executors import executor_loader
from airflow.executors.base_executor import BaseExecutor
from airflow.jobs.job import Job
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.models.pool import Pool
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.db import initdb
from airflow.utils.session import create_session
from airflow.utils.state import DagRunState
from airflow.utils.types import DagRunType
from sqlalchemy import create_engine, text
from sqlalchemy.pool import QueuePool

AIRFLOW_2 = airflow.__version__.startswith("2.")
if AIRFLOW_2:
    from airflow.models import DAG, BaseOperator
    from airflow.operators.empty import EmptyOperator
else:
    from airflow.models.backfill import _create_backfill
    from airflow.models.dagbundle import DagBundleModel
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.sdk import DAG, BaseOperator
    from airflow.serialization.serialized_objects import LazyDeserializedDAG, SerializedDAG
    from airflow.utils.types import DagRunTriggeredByType

BACKFILLS_FROM = datetime(2024, 1, 1, tzinfo=UTC)
RUNS_FROM = datetime(2024, 6, 1, tzinfo=UTC)


class Work(BaseOperator):
    def __init__(self, item=None, **arguments):
        super().__init__(**arguments)


class Empty(EmptyOperator):
    def __init__(self, item=None, **arguments):
        super().__init__(**arguments)


class Database:
    """Airflow's database, with snapshots: restoring one is far quicker than making its rows again."""

    def __init__(self):
        initdb()
        self.path = settings.engine.url.database
        # Airflow's own engine reconnects and syncs to disk for each transaction.
        settings.Session.remove()
        settings.engine.dispose()
        self.connection = self._connect()
        settings.Session.configure(bind=create_engine("sqlite://", creator=self._connect, poolclass=QueuePool))
        self.blank = self.snapshot()

    def _connect(self):
        connection = sqlite3.connect(self.path)
        connection.executescript("PRAGMA synchronous=OFF; PRAGMA journal_mode=MEMORY; PRAGMA foreign_keys=ON")
        # SQLite's own has whole seconds, so a run that is due now would not start until the next second.
        connection.create_function("current_timestamp", 0, lambda: f"{datetime.now(UTC):%F %T.%f}")
        return connection

    def snapshot(self):
        copy = sqlite3.connect(":memory:")
        self.connection.backup(copy)
        return copy

    def restore(self, snapshot):
        settings.Session.remove()
        snapshot.backup(self.connection)

    def instances(self):
        """The task and state of every instance in a run that has started."""
        return self.connection.execute(
            "SELECT task_id, ti.state FROM task_instance ti JOIN dag_run USING (dag_id, run_id)"
            " WHERE dag_run.state != 'queued' ORDER BY 1, 2"
        ).fetchall()

    def set_states(self, states):
        """Stand in for the workers: give every instance of these tasks its new state."""
        with self.connection:
            self.connection.executemany("UPDATE task_instance SET state = ?2 WHERE task_id = ?1", states.items())

    def end_one_in_a_full_run(self, task_id):
        """Let one instance succeed in a run at max_active_tasks, if a run with room is waiting."""
        with self.connection:
            return self.connection.execute(
                "UPDATE task_instance SET state = 'success' WHERE rowid = ("
                " WITH runs AS ("
                "  SELECT run_id, SUM(state = 'queued') >= max_active_tasks AS is_full,"
                "   MAX(state = 'scheduled') AS waits"
                "  FROM task_instance JOIN dag USING (dag_id) WHERE task_id = ? GROUP BY run_id)"
                " SELECT task_instance.rowid FROM task_instance JOIN runs USING (run_id)"
                " WHERE state = 'queued' AND is_full AND EXISTS (SELECT 1 FROM runs WHERE waits AND NOT is_full)"
                " ORDER BY waits DESC, run_id LIMIT 1)",
                [task_id],
            ).rowcount


class StubExecutor(BaseExecutor):
    """Airflow's base class counts the slots. It is never given a heartbeat, so it runs nothing."""

    def release(self, task_ids, most=None):
        queues = self.executor_queues.values() if hasattr(self, "executor_queues") else [self.queued_tasks]
        for queue in queues:
            held = [key for key, item in queue.items() if (key if AIRFLOW_2 else item.ti).task_id in task_ids]
            for key in held[:most]:
                del queue[key]


class Scheduler:
    def __init__(self, parallelism):
        os.environ["AIRFLOW__CORE__PARALLELISM"] = str(parallelism)
        self.executor = StubExecutor(parallelism)
        self.executor.name = executor_loader.ExecutorLoader.get_default_executor_name()
        if AIRFLOW_2:
            # It looks up each task's executor here, not in the job.
            executor_loader._loaded_executors[self.executor.name] = self.executor
        if hasattr(Job, "executors"):
            self.runner = SchedulerJobRunner(Job(executor=self.executor))
        else:
            self.runner = SchedulerJobRunner(Job(), executors=[self.executor])

    def activate_assets(self):
        """Airflow 3 does this on a timer, and until then ignores their events."""
        if not AIRFLOW_2:
            self.runner._update_asset_orphanage()

    def loop(self):
        """Start queued runs, schedule what is ready and run the critical section."""
        with create_session() as session:
            self.runner._do_scheduling(session)


def install(spec, plan):
    """Store the pools and one DAG, and ask for more runs than it may have at once."""
    with create_session() as session:
        for pool in plan["pools"]:
            session.execute(text("DELETE FROM slot_pool WHERE pool = :name"), pool)
            session.add(Pool(pool=pool["name"], slots=pool["slots"], include_deferred=False))
        if not AIRFLOW_2:
            session.add(DagBundleModel(name="generated"))
            session.flush()
        dag = store(_dag(spec), "generated", session)
        for day in range(spec["max_active_runs"] + 1):
            trigger(dag, RUNS_FROM + timedelta(day), session)
    for backfill in plan["backfills"]:
        if backfill["dag_id"] == spec["dag_id"]:
            _backfill(**backfill)


def _dag(spec):
    with DAG(**{key: spec[key] for key in spec.keys() - {"tasks"}}, start_date=BACKFILLS_FROM) as dag:
        for task in spec["tasks"]:
            arguments = {key: task[key] for key in task.keys() - {"upstream", "map_count", "empty"}}
            kind, width = Empty if task["empty"] else Work, task["map_count"]
            operator = kind.partial(**arguments).expand(item=list(range(width))) if width > 1 else kind(**arguments)
            operator.set_upstream([dag.get_task(parent) for parent in task["upstream"]])
    dag.validate()
    return dag


def store(dag, bundle_name, session):
    if AIRFLOW_2:
        DAG.bulk_write_to_db([dag], session=session)
        SerializedDagModel.write_dag(dag, session=session)
    else:
        dag.relative_fileloc = "generated.py"
        serialized = LazyDeserializedDAG.from_dag(dag)
        SerializedDAG.bulk_write_to_db(bundle_name, None, [serialized], session=session)
        SerializedDagModel.write_dag(serialized, bundle_name=bundle_name, session=session)
    session.commit()
    return SerializedDagModel.get(dag.dag_id, session=session).dag


def trigger(dag, date, session):
    if AIRFLOW_2:
        details = {"execution_date": date}
    else:
        details = {"logical_date": date, "run_after": date, "triggered_by": DagRunTriggeredByType.TEST}
    dag.create_dagrun(
        run_id=f"manual__{date:%F}",
        run_type=DagRunType.MANUAL,
        state=DagRunState.QUEUED,
        data_interval=(date, date),
        session=session,
        **details,
    )


def _backfill(dag_id, runs, max_active_runs):
    _create_backfill(
        dag_id=dag_id,
        from_date=BACKFILLS_FROM,
        to_date=BACKFILLS_FROM + timedelta(runs - 1),
        max_active_runs=max_active_runs,
        reverse=False,
        dag_run_conf=None,
        triggering_user_name=None,
    )
