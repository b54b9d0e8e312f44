"""Rows of Airflow's serialized_dag table, which hold what the REST API leaves out."""

import zlib
from typing import Any

from planner.layers.kinds import SourceKind
from planner.layers.layer import Stack
from planner.layers.overlay import levels_of, resolve
from planner.plan import text
from planner.plan.parts import SETTINGS, Data
from planner.plan.problems import BadInput
from planner.sources import dag_facts, operators, timetables
from planner.sources.config import guess_version
from planner.sources.deadline_alerts import add_deadline
from planner.sources.loose import mapping, mappings
from planner.sources.reading import Reading
from planner.sources.serialized_ties import DagTies, Rows

# Any of these makes Airflow schedule an EmptyOperator like other tasks.
CANCELS_SHORTCUT = ("on_execute_callback", "on_success_callback", "has_on_execute_callback", "has_on_success_callback")
CANCELS_SHORTCUT_IN_FORMAT = {1: ("outlets",), 2: ("outlets", "inlets")}
LIMITS = ("max_active_runs", "max_active_tasks")


def recognises(document: Any) -> bool:
    rows = mappings(document) or [mapping(document)]
    return all(
        "__version" in row or ("data" in row and ("dag_id" in row or "dag" in mapping(row["data"]))) for row in rows
    )


def read_serialized(name: str, document: Any) -> Reading:
    reading = Reading(SourceKind.SERIALIZED, name)
    rows = sorted(
        mappings(document) or [document], key=lambda row: str(row.get("created_at") or row.get("last_updated"))
    )
    newest, room = {}, text.MAX_BYTES * 2
    sources = {}
    for row in rows:  # Airflow 3 keeps a row for each version of a DAG.
        data, size = _unpacked(row, room)
        room -= size
        dag = mapping(data, "dag")
        if not (dag_id := dag.get("dag_id") or dag.get("_dag_id")):
            raise BadInput.because(f"The row for {row.get('dag_id')!r:.60} holds no serialized DAG.")
        newest[str(dag_id)] = data
        sources[str(dag_id)] = row.get("source_code")
    every_dag = Rows({dag_id: data["dag"] for dag_id, data in newest.items()}, sources)
    for dag_id, data in newest.items():
        try:
            _describe_dag(dag_id, data, DagTies(dag_id, data, every_dag), reading)
        except BadInput as error:
            reading.left_unread.append(f"The DAG {dag_id!r:.260} could not be read. {error}")
    if not reading.parts:
        raise BadInput.because(reading.left_unread[0])
    reading.notes += reading.left_unread
    formats = [data.get("__version") for data in newest.values()]
    guess_version(_version_that_writes(formats), "the format of the rows", reading)
    reading.executors_in_use = sorted({part["executor"] for part in reading.parts.values() if part.get("executor")})
    timetables.ask_about_schedules(reading)
    operators.ask_about_waits(reading, "Export the rows with source_code, sync from Airflow, or type it in.")
    reading.ask("Which tasks defer", "Most operators do not serialize it. Set sensor: deferred on them.")
    return reading


def _version_that_writes(formats: list[Any]) -> str:
    if 3 in formats:
        return "3"
    if 2 in formats:
        return "3.0"
    return "2"


def defer_to_live_limits(reading: Reading, stack: Stack) -> None:
    """A row without a limit means the config's value. While the config is not known, a sync knows that value better."""
    levels, earlier_rows = levels_of(stack), [layer for layer in stack.sources if layer.kind is reading.kind]
    settings = resolve(SETTINGS, levels).values
    for dag_id in reading.complete_dags:
        ref = "dag", dag_id
        origins = resolve(ref, levels).origins
        for field in LIMITS:
            is_unknown = reading.parts[ref].get(field) is None and settings.get(f"{field}_per_dag") is None
            is_from_sync = field in origins and origins[field].kind is SourceKind.AIRFLOW
            was_removed = any(layer.parts.get(ref, {}).get(field) is not None for layer in earlier_rows)
            if is_unknown and is_from_sync and not was_removed:
                reading.parts[ref].pop(field, None)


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


def _describe_dag(dag_id: str, data: dict[str, Any], ties: DagTies, reading: Reading) -> None:
    dag = data["dag"]
    fields = {
        "dag_id": dag_id,
        **timetables.fields_of_row(data),
        "dagrun_timeout": dag_facts.seconds(dag.get("dagrun_timeout")),
        "catchup": dag.get("catchup"),
    }
    # Airflow 2 and 3.0 leave out a limit that equals the config's. Later releases leave out only a 16.
    left_out = None if data.get("__version") in (1, 2) else 16
    for field in LIMITS:
        fields[field] = dag.get(field, dag.get(f"_{field}", left_out))
    defaults = mapping(data, "client_defaults", "tasks")
    cancelling = CANCELS_SHORTCUT + CANCELS_SHORTCUT_IN_FORMAT[1 if data.get("__version") == 1 else 2]
    tasks = []
    for wrapped in mappings(dag.get("tasks")):
        stated = mapping(wrapped, "__var") or wrapped
        task = defaults | stated | mapping(stated, "partial_kwargs")
        facts = dag_facts.TaskFacts(_task_fields(task, cancelling), task.get("downstream_task_ids"))
        ties.describe_task(task, facts)
        tasks.append(facts)
    dag_facts.add_dag(fields | ties.dag_fields(), tasks, reading)
    add_deadline(dag_id, dag.get("deadline"), reading)


def _task_fields(task: dict[str, Any], cancelling: tuple[str, ...]) -> Data:
    fields = dag_facts.task_fields(task) | {
        "executor": task.get("executor"),
        "max_active_tis_per_dag": task.get("max_active_tis_per_dag"),
        "max_active_tis_per_dagrun": task.get("max_active_tis_per_dagrun"),
        "max_retry_delay": dag_facts.seconds(task.get("max_retry_delay")),
        "sla": dag_facts.seconds(task.get("sla")) or None,
        "empty": bool(task.get("_is_empty")) and not any(task.get(key) for key in cancelling),
    }
    if task.get("start_from_trigger") or task.get("deferrable"):
        fields["sensor"] = "deferred"
    elif task.get("reschedule") or task.get("mode") == "reschedule":
        fields["sensor"] = "reschedule"
    elif task.get("_is_sensor") or "reschedule" in task:
        fields["sensor"] = "poke"
    return fields
