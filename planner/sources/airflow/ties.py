"""What ties a live Airflow's DAGs and tasks to each other: waits, triggers, assets, branches and teams."""

from collections import defaultdict
from dataclasses import dataclass, field

from planner.layers.unmodelled import Unmodelled, as_field
from planner.plan.assets import written
from planner.plan.parts import Data
from planner.sources import dag_code, operators
from planner.sources.airflow.address import segment
from planner.sources.airflow.client import WRONG_SHAPE, AirflowError, Client, Unavailable, is_withheld
from planner.sources.asset_facts import AssetNames, Unreadable
from planner.sources.config import release_line
from planner.sources.dag_code import DagCode
from planner.sources.dag_facts import TaskFacts
from planner.sources.loose import mapping, mappings, sequence

WITHOUT_AWAITING_INPUT = ("3.0", "3.1", "3.2")


@dataclass
class DagFile:
    code: DagCode | None = None
    error: str = ""  # Set if asking again may help.


@dataclass
class LiveTies:
    client: Client
    task_ids: dict[str, list[str]] = field(default_factory=dict)  # Of each DAG.
    assets: AssetNames = field(default_factory=AssetNames)
    outlets: dict[str, list[str]] | None = None  # Of each task, by its name. None if they could not be read.
    assets_error: str = ""
    files: dict[str, DagFile] = field(default_factory=dict)

    def read_assets(self) -> None:
        key = "assets" if self.client.is_v2 else "datasets"
        try:
            assets = mappings(self.client.listing(f"/{key}", key, order_by="id"))
        except AirflowError as error:
            if not is_withheld(error):
                self.assets_error = str(error)
            return
        except WRONG_SHAPE:
            self.assets_error = "Airflow's answer was not in the shape expected."
            return
        self.assets.learn(assets)
        outlets = defaultdict(set)
        for asset in assets:
            for task in mappings(asset.get("producing_tasks")):
                outlets[f"{task.get('dag_id')}/{task.get('task_id')}"].add(str(asset.get("name") or asset.get("uri")))
        self.outlets = {name: sorted(names) for name, names in outlets.items()}

    def read_files(self, dags: list[tuple[Data, list[Data]]]) -> None:
        """Given each DAG with its tasks. A file is asked for once, and only if it may tell more than they do."""
        wanted: dict[str, Data] = {}
        for dag, tasks in dags:
            self.task_ids[dag["dag_id"]] = [str(task.get("task_id")) for task in tasks]
            if any(_operator(task).needs_code for task in tasks):
                wanted.setdefault(_file_key(dag), dag)
        for key, answer in zip(wanted, self.client.each(self._fetch_source, wanted.values()), strict=True):
            if isinstance(answer, AirflowError):
                self.files[key] = DagFile(error=str(answer))
            else:
                self.files[key] = DagFile(dag_code.parse(answer.get("content")))

    def _fetch_source(self, dag: Data) -> Data | AirflowError:
        name = dag["dag_id"] if self.client.is_v2 else dag.get("file_token")
        try:
            return mapping(self.client.optional(f"/dagSources/{segment(str(name))}"))
        except Unavailable as error:
            return error
        except AirflowError as error:
            # On Airflow 2 its message would hold the file's token.
            return AirflowError(f"Airflow did not give its file ({error.status or 'no answer'}).")

    def file_of(self, dag: Data) -> DagFile:
        return self.files.get(_file_key(dag), DagFile())

    def names_in_group(self, dag_id: str, group: str) -> list[str] | None:
        """The API shows no groups. If no task has its name as a prefix, it may still exist without prefixes."""
        task_ids = self.task_ids.get(dag_id)
        if task_ids is None or any(task_id.startswith(f"{group}.") for task_id in task_ids):
            return [f"{group}.*"]
        return None

    def dag_fields(self, dag: Data, backfills: list[Data] | None) -> Data:
        """`dag` must have its details."""
        summary = str(dag.get("timetable_summary"))
        expression = dag.get("asset_expression") or dag.get("dataset_expression")
        fields: Data = {"waits_for_assets": summary.startswith("Asset and ")}
        reasons = []
        if "asset_expression" in dag or "dataset_expression" in dag:
            try:
                fields["assets"] = written(self.assets.condition_in_api(expression)) if expression else None
            except Unreadable:
                reasons.append(Unmodelled.ASSET_CONDITION)
        if expression and dag.get("timetable_partitioned", summary == "Partitioned Asset"):
            reasons.append(Unmodelled.PARTITIONS)
        if dag.get("scheduling_state") == "draining":
            reasons.append(Unmodelled.DRAINING)
        if any(backfill.get("is_paused") and not backfill.get("completed_at") for backfill in backfills or ()):
            reasons.append(Unmodelled.PAUSED_BACKFILL)
        if backfills is not None:
            fields["not_modelled"] = as_field(reasons)
        if "team_name" in dag:
            fields["team_name"] = dag["team_name"]
        return fields

    def describe_tasks(self, dag: Data, tasks: list[Data], facts: list[TaskFacts]) -> None:
        context = operators.DagContext(
            dag_id=dag["dag_id"],
            code=self.file_of(dag).code,
            default_args=set(mapping(dag, "default_args")) if "default_args" in dag else None,
            groups=self.names_in_group,
            has_awaiting_input=release_line(self.client.version) not in WITHOUT_AWAITING_INPUT,
        )
        for task, task_facts in zip(tasks, facts, strict=True):
            operators.describe(_operator(task), task, context, task_facts)
            if self.outlets is not None:
                task_facts.fields["outlets"] = self.outlets.get(f"{dag['dag_id']}/{task.get('task_id')}")
                if task_facts.fields["outlets"]:
                    task_facts.fields["empty"] = False


def _file_key(dag: Data) -> str:
    return f"{dag.get('bundle_name')}/{dag.get('fileloc') or dag['dag_id']}"


def _operator(task: Data) -> operators.Operator:
    class_ref = mapping(task, "class_ref")
    return operators.Operator(
        class_name=str(class_ref.get("class_name")),
        module=str(class_ref.get("module_path")),
        template_fields=sequence(task.get("template_fields")),
    )
