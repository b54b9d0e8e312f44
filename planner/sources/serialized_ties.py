"""What ties serialized DAGs and tasks to each other: waits, triggers, assets, branches and groups."""

from collections.abc import Collection
from datetime import timedelta
from typing import Any

from planner.layers.unmodelled import Unmodelled, as_field
from planner.plan.assets import written
from planner.plan.parts import Data
from planner.sources import dag_code, operators, waits
from planner.sources.asset_facts import AssetNames, Unreadable, assets_in_row
from planner.sources.code_values import FUNCTION, HIDDEN
from planner.sources.dag_code import Arguments, DagCode
from planner.sources.dag_facts import TaskFacts, as_number
from planner.sources.loose import mapping, mappings, sequence
from planner.sources.task_groups import Repeats, fixed_width, read_groups

TARGET_ARGUMENTS = (*waits.DAG_ARGUMENTS, *waits.TASK_ARGUMENTS, waits.GROUP_ARGUMENT, "wait_for_completion")
DEEPEST_VALUE = 5
LONGEST_DELTA = 1e12  # Seconds. A timedelta cannot hold much more.


class Rows:
    """The DAGs of one export, which may refer to each other."""

    def __init__(self, dags: dict[str, Data], sources: dict[str, Any]) -> None:
        self.groups = {dag_id: read_groups(dag) for dag_id, dag in dags.items()}
        self.assets = AssetNames()
        for dag in dags.values():
            self.assets.learn(assets_in_row(_condition(dag)))
            for task in _tasks(dag):
                for outlet in sequence(task.get("outlets") or mapping(task, "partial_kwargs").get("outlets")):
                    self.assets.learn(assets_in_row(outlet))
        self._sources = sources
        self._parsed: dict[str, DagCode | None] = {}

    def code_of(self, dag_id: str) -> DagCode | None:
        source = self._sources.get(dag_id)
        if not isinstance(source, str):
            return None
        if source not in self._parsed:
            self._parsed[source] = dag_code.parse(source)
        return self._parsed[source]

    def names_in_group(self, dag_id: str, group: str) -> list[str] | None:
        """A group need not put its name before its tasks' ids."""
        if dag_id not in self.groups:
            return None
        members = self.groups[dag_id].members.get(group, [])
        if all(member.startswith(f"{group}.") for member in members):
            return [f"{group}.*"]
        return sorted(members)


def _producer_teams(condition: Any) -> list[str]:
    """Each asset has its own list. A plan has one for the DAG, so a team that any asset accepts counts for all."""
    teams: set[str] = set()
    for asset in assets_in_row(condition):
        teams.update(map(str, sequence(mapping(asset, "access_control").get("producer_teams"))))
    return sorted(teams)


class DagTies:
    def __init__(self, dag_id: str, data: Data, rows: Rows) -> None:
        self.dag = data["dag"]
        self.rows = rows
        self.repeats = rows.groups[dag_id].repeats
        self.dependencies = mappings(self.dag.get("dag_dependencies"))
        self.depends_as = {str(entry.get("dependency_id")): entry.get("dependency_type") for entry in self.dependencies}
        self.shows_skipping = data.get("__version") != 1
        self.context = operators.DagContext(
            dag_id=dag_id,
            code=None,
            default_args=set(mapping(self.dag, "default_args", "__var") or mapping(self.dag, "default_args")),
            groups=rows.names_in_group,
            # Retry policies came in the same release.
            has_awaiting_input=any("has_retry_policy" in task for task in _tasks(self.dag)),
        )

    def dag_fields(self) -> Data:
        timetable = mapping(self.dag, "timetable")
        module, _, class_name = str(timetable.get("__type", "airflow.")).rpartition(".")
        condition = _condition(self.dag)
        fields: Data = {}
        reasons = []
        if class_name == "PartitionedAssetTimetable":
            reasons.append(Unmodelled.PARTITIONS)
        if condition or module.startswith("airflow"):  # A team's own timetable may keep its assets anywhere.
            fields["assets"] = None
            fields["waits_for_assets"] = class_name == "AssetAndTimeSchedule"
            fields["batch_asset_events"] = mapping(timetable, "__var").get("batch_asset_events")
        if condition:
            fields["producer_teams"] = _producer_teams(condition)
            try:
                fields["assets"] = written(self.rows.assets.condition_in_row(condition, self._aliases_awaited()))
            except Unreadable:
                reasons.append(Unmodelled.ASSET_CONDITION)
        return fields | {"not_modelled": as_field(reasons)}

    def _aliases_awaited(self) -> list[str]:
        aliases = set()
        for entry in self.dependencies:
            if entry.get("dependency_type") == "dataset-alias" and entry.get("target") == self.context.dag_id:
                aliases.add(str(entry.get("dependency_id")))
        return sorted(aliases)

    def describe_task(self, task: Data, facts: TaskFacts) -> None:
        """`task` has its partial arguments laid over it, if it is mapped."""
        outlets = {self.rows.assets.in_row(outlet) for outlet in sequence(task.get("outlets"))}
        facts.fields["outlets"] = sorted(name for name in outlets if name) or None
        _describe_repeats(task, self.repeats.get(str(task.get("task_id")), Repeats()), facts)
        operator = operators.Operator(
            class_name=str(task.get("task_type") or task.get("_task_type")),
            module=str(task.get("_task_module")),
            template_fields=sequence(task.get("template_fields")),
            has_retry_policy=bool(task.get("has_retry_policy")),
            depends_as=self.depends_as.get(str(task.get("task_id"))),
        )
        if self.shows_skipping and (task.get("_can_skip_downstream") or not task.get("_is_mapped")):
            operator.can_skip = bool(task.get("_can_skip_downstream"))
        if operator.needs_code:
            operator.stored = _stored_arguments(task, self.context.default_args or ())
            self.context.code = self.rows.code_of(self.context.dag_id)
        operators.describe(operator, task, self.context, facts)


def _tasks(dag: Data) -> list[Data]:
    return [mapping(wrapped, "__var") or wrapped for wrapped in mappings(dag.get("tasks"))]


def _condition(dag: Data) -> Data:
    arguments = mapping(dag, "timetable", "__var")
    return mapping(arguments, "asset_condition") or mapping(arguments, "dataset_condition")


def _expansion(task: Data) -> Data:
    return mapping(task, str(task.get("_expand_input_attr")))


def _describe_repeats(task: Data, repeats: Repeats, facts: TaskFacts) -> None:
    facts.fields["max_iterations"] = repeats.iterations
    width = repeats.width
    if _expansion(task):
        width *= fixed_width(_expansion(task))
    if width and (repeats.is_mapped or _expansion(task)):
        facts.fields["map_count"] = width


def _stored_arguments(task: Data, default_args: Collection[str]) -> Arguments:
    """Of a task that is not mapped, rows keep only the templated arguments. Of a mapped one they keep all."""
    if not _expansion(task):
        templated = [name for name in TARGET_ARGUMENTS if name in sequence(task.get("template_fields"))]
        return Arguments({name: _decoded(task.get(name)) for name in templated})
    given = {name: _decoded(value) for name, value in mapping(task, "partial_kwargs").items()}
    if given.get("execution_date_fn"):
        given["execution_date_fn"] = FUNCTION
    expansion = _expansion(task)
    if expansion.get("type") != "dict-of-lists":
        return Arguments(given)
    for name, values in mapping(expansion, "value", "__var").items():
        # Between them, the instances wait for all of these tasks.
        given[name] = _decoded(values) if name == "external_task_id" else HIDDEN
    return Arguments(given, has_all=True, may_be_defaulted=default_args)


def _decoded(value: Any, depth: int = 0) -> object:
    kind = mapping(value).get("__type")
    if kind == "timedelta":
        seconds = as_number(value.get("__var"))
        return timedelta(seconds=seconds) if seconds is not None and abs(seconds) < LONGEST_DELTA else HIDDEN
    if kind in ("tuple", "set"):
        value = value.get("__var")
    if isinstance(value, list) and depth < DEEPEST_VALUE:
        return [_decoded(item, depth + 1) for item in value]
    return HIDDEN if isinstance(value, dict | list) else value
