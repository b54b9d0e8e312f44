"""DAG and task fields as the REST API and serialized DAGs both give them."""

from collections import defaultdict
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any, get_args

from planner.layers.layer import Layer
from planner.plan import schema
from planner.plan.parts import Data, Parts, Ref, checked, describe
from planner.plan.problems import BadInput
from planner.sources.loose import sequence

RENAMED_RULES = {"dummy": "always", "none_failed_or_skipped": "none_failed_min_one_success"}
WEIGHT_RULES = ("downstream", "upstream", "absolute")
COPIED = ("pool", "pool_slots", "queue", "priority_weight", "retries")
DEFAULT_RETRY_DELAY = 300
UNITS = (("days", 86400), ("seconds", 1), ("microseconds", 1e-6))
# Airflow loads any number here, and starts nothing while a cap is below one.
CAPS = ("max_active_runs", "max_active_tasks", "max_active_tis_per_dag", "max_active_tis_per_dagrun")


@dataclass
class TaskFacts:
    fields: Data
    downstream: Any  # The ids of the tasks that follow it.


def seconds(value: Any) -> Any:
    """A duration in any of Airflow's encodings: a number, ISO 8601 text, or an object."""
    if not isinstance(value, dict):
        return value
    if "__var" in value:
        return seconds(value["__var"])
    amounts = [(_number(value.get(unit) or 0), size) for unit, size in UNITS]
    if any(amount is None for amount, _ in amounts):
        return value  # Validation then names the field.
    return sum((amount or 0) * size for amount, size in amounts)


def task_fields(task: dict[str, Any]) -> Data:
    rule = RENAMED_RULES.get(str(task.get("trigger_rule")), task.get("trigger_rule"))
    delay, weight_rule = seconds(task.get("retry_delay")), str(task.get("weight_rule")).lower()
    return {
        "task_id": task.get("task_id"),
        **{field: task.get(field) for field in COPIED},
        "trigger_rule": rule if rule in get_args(schema.TriggerRule) else None,
        "weight_rule": next((name for name in WEIGHT_RULES if name in weight_rule), None),
        "retry_delay": None if _number(delay) == DEFAULT_RETRY_DELAY else delay,
        "retry_backoff": _backoff(task.get("retry_exponential_backoff")),
    }


def _number(value: Any) -> float | None:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return None


def _backoff(stated: Any) -> float | None:
    if stated is True:
        return 2
    factor = _number(stated)
    return factor if factor and factor > 1 else None


def add_dag(fields: Data, tasks: list[TaskFacts], layer: Layer) -> None:
    """Add a DAG with all its tasks. A value that a plan cannot hold costs only that value.

    BadInput means that its very shape cannot be held, and then nothing is added.
    """
    dag_id, notes = fields["dag_id"], list[str]()
    upstream = defaultdict(list)
    for task in tasks:
        for child in sequence(task.downstream):
            upstream[str(child)].append(str(task.fields["task_id"]))
    _refuse_cycles(upstream)
    parts: Parts = {("dag", dag_id): _what_fits(("dag", dag_id), fields, notes)}
    for task in tasks:
        ref = "task", f"{dag_id}/{task.fields['task_id']}"
        parts[ref] = _what_fits(ref, task.fields | {"upstream": sorted(upstream[str(task.fields["task_id"])])}, notes)
    layer.parts.update(parts)
    layer.complete_dags.add(dag_id)
    layer.notes += notes


def _refuse_cycles(upstream: dict[str, list[str]]) -> None:
    try:
        TopologicalSorter(upstream).prepare()
    except CycleError:
        raise BadInput.because("Its tasks form a cycle.") from None


def _what_fits(ref: Ref, fields: Data, notes: list[str]) -> Data:
    name = "dag_id" if ref[0] == "dag" else "task_id"
    if fields[name] is None:
        raise BadInput.because("A task has no id.")
    try:
        return checked(ref[0], fields)
    except BadInput as error:
        problems = {str(problem.location[0]): problem.message for problem in error.problems}
    if name in problems or "upstream" in problems:
        raise BadInput.because(f"An id in it is not valid. {problems.get(name) or problems['upstream']}")
    fitting = dict(fields)
    for field, message in problems.items():
        number = _number(fields[field])
        if field in CAPS and number is not None and number < 0:
            fitting[field] = 0
            notes.append(f"The {describe(ref)} has a {field} of {number:.0f}, which lets nothing start, as 0 does.")
        elif field == "retries" and number is not None and number > schema.MOST_RETRIES:
            fitting[field] = schema.MOST_RETRIES
            notes.append(f"The {describe(ref)} has more retries than a plan holds, so {schema.MOST_RETRIES:,} is used.")
        else:
            del fitting[field]
            notes.append(f"The {field} of the {describe(ref)} was left out. {message}")
    return checked(ref[0], fitting)
