"""Real operators for generated flows, and what a worker does with them. Runs in Airflow's environment."""

import os
import re
from datetime import UTC, datetime
from types import SimpleNamespace

from airflow.models.pool import Pool
from airflow.models.taskinstance import TaskInstance
from airflow.utils.session import create_session
from sqlalchemy import select

from .scheduler import AIRFLOW_2, BACKFILLS_FROM, DAG, Empty, Work, store

if AIRFLOW_2:
    from airflow.datasets import Dataset as Asset
    from airflow.datasets.manager import dataset_manager
    from airflow.operators.branch import BaseBranchOperator
    from airflow.operators.python import ShortCircuitOperator
    from airflow.utils.context import OutletEventAccessors
else:
    from airflow.api_fastapi.execution_api.datamodels.asset import AssetProfile
    from airflow.api_fastapi.execution_api.datamodels.taskinstance import TISkippedDownstreamTasksStatePayload
    from airflow.api_fastapi.execution_api.routes.task_instances import ti_skip_downstream
    from airflow.assets.manager import asset_manager
    from airflow.models.asset import AssetModel
    from airflow.models.dag import clear_team_name_cache
    from airflow.models.dagbag import DBDagBag
    from airflow.models.dagbundle import DagBundleModel
    from airflow.models.team import Team
    from airflow.providers.standard.operators.branch import BaseBranchOperator
    from airflow.providers.standard.operators.python import ShortCircuitOperator
    from airflow.sdk import Asset, AssetAccessControl
    from airflow.sdk.exceptions import DownstreamTasksSkipped

# The scheduler makes runs here, as assets need it to. A timetable that has ended leaves the others to the driver.
ENDED = datetime(2024, 12, 31, tzinfo=UTC)
PLAIN_ARGUMENTS = ("task_id", "trigger_rule", "pool", "depends_on_past", "wait_for_downstream")


class Choose(BaseBranchOperator):
    def choose_branch(self, context):
        return list(context["choice"])


class Deployment:
    """A plan's teams, pools and DAGs, stored in Airflow's database."""

    def __init__(self, plan):
        teams = [team["name"] for team in plan["airflow"].get("teams", [])]
        os.environ["AIRFLOW__CORE__MULTI_TEAM"] = str(bool(teams))
        self.awaited_assets = set()
        self.dags = {spec["dag_id"]: self._dag(spec) for spec in plan["dags"]}
        self.stored = {}
        with create_session() as session:
            if not AIRFLOW_2:
                clear_team_name_cache()
                session.add(DagBundleModel(name="shared"))
            for team in teams:
                bundle = DagBundleModel(name=team)
                bundle.teams.append(Team(name=team))
                session.add(bundle)
            session.flush()
            for pool in plan["pools"]:
                owner = {"team_name": pool["team_name"]} if "team_name" in pool else {}
                session.add(Pool(pool=pool["name"], slots=pool["slots"], include_deferred=False, **owner))
            for spec in plan["dags"]:
                bundle_name = spec["team_name"] if spec.get("team_name") in teams else "shared"
                self.stored[spec["dag_id"]] = store(self.dags[spec["dag_id"]], bundle_name, session)

    def _dag(self, spec):
        if "assets" in spec:
            timing = {"schedule": self._condition(spec)}
        else:
            timing = {"schedule": spec["schedule"], "end_date": ENDED}
        limits = {key: spec[key] for key in ("catchup", "max_active_runs")}
        with DAG(spec["dag_id"], start_date=BACKFILLS_FROM, **timing, **limits) as dag:
            for task in spec["tasks"]:
                self._operator(task).set_upstream([dag.get_task(parent) for parent in task["upstream"]])
        dag.validate()
        return dag

    def _condition(self, spec):
        arguments = {}
        if spec.get("producer_teams"):
            arguments["access_control"] = AssetAccessControl(producer_teams=spec["producer_teams"])
        assets = {name: Asset(name, **arguments) for name in re.findall(r"\w+", spec["assets"])}
        self.awaited_assets.update(assets)
        return eval(spec["assets"], {}, assets)  # A generated condition is Python as it stands.

    def _operator(self, task):
        arguments = {key: task[key] for key in PLAIN_ARGUMENTS if key in task}
        if "wait_for_downstream" in task:
            # It is implied in a plan, but not in Airflow 3's `partial()`.
            arguments["depends_on_past"] = True
        if "outlets" in task:
            arguments["outlets"] = [Asset(name) for name in task["outlets"]]
        if task.get("branch") == "choose":
            return Choose(**arguments)
        if "branch" in task:
            return ShortCircuitOperator(
                python_callable=lambda choice: choice,
                ignore_downstream_trigger_rules=task["branch"] == "short_circuit",
                **arguments,
            )
        kind = Empty if task["empty"] else Work
        if task["map_count"] > 1:
            return kind.partial(**arguments).expand(item=list(range(task["map_count"])))
        return kind(**arguments)

    def update_from_outside(self, name):
        with create_session() as session:
            if AIRFLOW_2:
                dataset_manager.register_dataset_change(dataset=Asset(name), session=session)
            else:
                asset = session.scalar(select(AssetModel).where(AssetModel.name == name))
                asset_manager.register_asset_change(asset=asset, session=session)

    def end_queued(self, choices, held):
        """Let each queued instance succeed, except those of the held task."""
        with create_session() as session:
            queued = session.scalars(select(TaskInstance).where(TaskInstance.state == "queued")).all()
            # Branches go last, so that what they skip does not depend on the order of rows.
            for instance in sorted(queued, key=lambda instance: (_name(instance) in choices, _name(instance))):
                if _name(instance) == held:
                    continue
                task = self.dags[instance.dag_id].get_task(instance.task_id)
                if _name(instance) in choices:
                    task = task.prepare_for_execution()  # A copy, as an operator keeps its last arguments.
                instance.state = "success"
                session.commit()
                end = _end_in_airflow_2 if AIRFLOW_2 else _end_in_airflow_3
                end(instance, task, choices.get(_name(instance)), session)
                session.commit()


def _name(instance):
    return f"{instance.dag_id}/{instance.task_id}"


def _end_in_airflow_2(instance, task, choice, session):
    instance.task = task
    if choice is not None:
        task.execute({"ti": instance, "task": task, "dag_run": instance.dag_run, "choice": choice})
    session.add(instance)  # Airflow closed the session, which it shares with us.
    instance._register_dataset_changes(events=OutletEventAccessors(), session=session)


def _end_in_airflow_3(instance, task, choice, session):
    """The operator's requests go straight to the code that the API server would run for them."""

    def xcom_push(key, value):
        instance.xcom_push(key, value, session=session)

    if choice is not None:
        running = SimpleNamespace(task=task, map_index=-1, xcom_push=xcom_push)
        try:
            task.execute({"ti": running, "task": task, "dag_run": instance.dag_run, "choice": choice})
        except DownstreamTasksSkipped as skipped:
            ti_skip_downstream(
                instance.id, TISkippedDownstreamTasksStatePayload(tasks=skipped.tasks), session, DBDagBag()
            )
    outlets = [AssetProfile(name=asset.name, uri=asset.uri, type="Asset") for asset in task.outlets]
    TaskInstance.register_asset_changes_in_db(instance, outlets, [], session=session)
