"""Rows of Airflow's serialized_dag table, which hold what the REST API leaves out."""

import zlib
from math import prod
from typing import Any

from planner.plan import text
from planner.plan.parts import Data
from planner.plan.problems import BadInput
from planner.sources import dag_facts
from planner.sources.fragment import Fragment
from planner.sources.loose import mapping, mappings

# Any of these makes Airflow schedule an EmptyOperator like other tasks.
CANCELS_SHORTCUT = ("on_execute_callback", "on_success_callback", "has_on_execute_callback", "has_on_success_callback")
CANCELS_SHORTCUT_IN_FORMAT = {1: ("outlets",), 2: ("outlets", "inlets")}
LARGEST_DAG = 50 * 2**20


def recognises(document: Any) -> bool:
    rows = mappings(document) or [mapping(document)]
    return all(
        "__version" in row or ("data" in row and ("dag_id" in row or "dag" in mapping(row["data"]))) for row in rows
    )


def read_serialized(name: str, document: Any) -> Fragment:
    fragment = Fragment("Serialized DAGs", name)
    rows = sorted(
        mappings(document) or [document], key=lambda row: str(row.get("created_at") or row.get("last_updated"))
    )
    newest, room = {}, text.MAX_BYTES * 2
    for row in rows:  # Airflow 3 keeps a row for each version of a DAG.
        data, size = _unpacked(row, room)
        room -= size
        dag = mapping(data, "dag")
        if not (dag_id := dag.get("dag_id") or dag.get("_dag_id")):
            raise BadInput.because(f"The row for {row.get('dag_id')!r:.60} holds no serialized DAG.")
        newest[str(dag_id)] = data
    for dag_id, data in newest.items():
        _describe_dag(dag_id, data, fragment)
    executors = {part["executor"] for part in fragment.parts.values() if part.get("executor")}
    fragment.learnt["executors"] = sorted(executors)
    fragment.unknown["Which tasks defer"] = "Most operators do not serialize it. Set sensor: deferred on them."
    return fragment


def _unpacked(row: dict[str, Any], room: int) -> tuple[Any, int]:
    data = row.get("data", row)
    if data is None and row.get("data_compressed"):
        inflater = zlib.decompressobj()
        try:
            content = inflater.decompress(bytes.fromhex(str(row["data_compressed"]).removeprefix("\\x")), max(room, 1))
        except (ValueError, zlib.error):
            raise BadInput.because("data_compressed is not zlib data in hex.") from None
        if inflater.unconsumed_tail:
            raise BadInput.because(f"The DAGs unpack to more than the limit of {text.MAX_BYTES // 2**19} MB.")
        return text.load(text.decode(content)), len(content)
    return text.load(data) if isinstance(data, str) else data, 0


def _describe_dag(dag_id: str, data: dict[str, Any], fragment: Fragment) -> None:
    dag = data["dag"]
    timetable = mapping(dag, "timetable", "__var")
    timetable = mapping(timetable, "timetable", "__var") or timetable
    schedule = dag.get("schedule_interval") or timetable.get("expression") or timetable.get("delta")
    fields = dag_facts.schedule_fields(schedule, timetable.get("timezone") or dag.get("timezone"))
    limits = {"max_active_runs": "max_active_runs", "max_active_tasks": "max_active_tasks", "catchup": "catchup"}
    limits["_max_active_tasks"] = "max_active_tasks"
    fragment.parts["dag", dag_id] = {
        "dag_id": dag_id,
        "dagrun_timeout": dag_facts.seconds(dag.get("dagrun_timeout")),
        **{field: dag[key] for key, field in limits.items() if key in dag},
        **{field: value for field, value in fields.items() if value},
    }
    defaults = mapping(data, "client_defaults", "tasks")
    cancelling = CANCELS_SHORTCUT + CANCELS_SHORTCUT_IN_FORMAT[1 if data.get("__version") == 1 else 2]
    tasks = []
    for wrapped in mappings(dag.get("tasks")):
        own = mapping(wrapped, "__var") or wrapped
        task = defaults | own | mapping(own, "partial_kwargs")
        tasks.append((_task_fields(task, cancelling), task.get("downstream_task_ids")))
    dag_facts.add_tasks(dag_id, tasks, fragment)


def _task_fields(task: dict[str, Any], cancelling: tuple[str, ...]) -> Data:
    fields = dag_facts.task_fields(task) | {
        "executor": task.get("executor"),
        "max_active_tis_per_dag": task.get("max_active_tis_per_dag"),
        "max_active_tis_per_dagrun": task.get("max_active_tis_per_dagrun"),
        "max_retry_delay": dag_facts.seconds(task.get("max_retry_delay")),
        "empty": bool(task.get("_is_empty")) and not any(task.get(key) for key in cancelling),
    }
    if task.get("start_from_trigger") or task.get("deferrable"):
        fields["sensor"] = "deferred"
    elif task.get("reschedule") or task.get("mode") == "reschedule":
        fields["sensor"] = "reschedule"
    elif task.get("_is_sensor") or "reschedule" in task:
        fields["sensor"] = lambda old: "deferred" if old and old.get("sensor") == "deferred" else "poke"
    if width := _fixed_width(mapping(task, str(task.get("_expand_input_attr"))).get("value")):
        fields["map_count"] = width
    return fields


def _fixed_width(expansion: Any) -> int:
    """How many instances a mapped task has, or 0 if that depends on another task's output."""
    inputs = list(mapping(expansion, "__var").values()) or [expansion]
    return prod(len(values) if isinstance(values, list) else 0 for values in inputs)
