"""DAG and task fields as the REST API and serialized DAGs both give them."""

from collections import defaultdict
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any, get_args

from planner.layers.layer import Layer
from planner.layers.unmodelled import Unmodelled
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
    guesses: Data = field(default_factory=dict)  # Used only where no source or person knows better.


def seconds(value: Any) -> Any:
    """A duration in any of Airflow's encodings: a number, ISO 8601 text, or an object."""
    if not isinstance(value, dict):
        return value
    if "__var" in value:
        return seconds(value["__var"])
    amounts = [(as_number(value.get(unit) or 0), size) for unit, size in UNITS]
    if any(amount is None for amount, _ in amounts):
        return value  # Validation then names the field.
    return sum((amount or 0) * size for amount, size in amounts)


def task_fields(task: dict[str, Any]) -> Data:
    rule = RENAMED_RULES.get(str(task.get("trigger_rule")), task.get("trigger_rule"))
    delay = seconds(task.get("retry_delay"))
    return {
        "task_id": task.get("task_id"),
        **{name: task.get(name) for name in COPIED},
        "trigger_rule": rule if rule in get_args(schema.TriggerRule) else None,
        "weight_rule": _weight_rule(task.get("weight_rule")),
        "depends_on_past": bool(task.get("depends_on_past")),
        # It has no effect without depends_on_past, which Airflow 3's `partial()` does not set for it.
        "wait_for_downstream": bool(task.get("wait_for_downstream") and task.get("depends_on_past")),
        "retry_delay": None if as_number(delay) == DEFAULT_RETRY_DELAY else delay,
        "retry_backoff": _backoff(task.get("retry_exponential_backoff")),
    }


def _weight_rule(stated: Any) -> str | None:
    """Airflow gives its own rules by name, or by the class that carries each out."""
    text = str(stated).lower()
    for name in WEIGHT_RULES:
        if text in (name, f"weightrule.{name}") or f"_{name}priorityweightstrategy" in text:
            return name
    return None


def unmodelled_rules(task: dict[str, Any]) -> list[Unmodelled]:
    reasons = []
    rule = task.get("trigger_rule")
    if rule and str(rule) not in RENAMED_RULES and rule not in get_args(schema.TriggerRule):
        reasons.append(Unmodelled.TRIGGER_RULE)
    if task.get("weight_rule") and _weight_rule(task["weight_rule"]) is None:
        reasons.append(Unmodelled.WEIGHT_RULE)
    return reasons


def as_number(value: Any) -> float | None:
    """In a file, a number with a decimal point is read as text."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return None


def _backoff(stated: Any) -> float | None:
    if stated is True:
        return 2
    factor = as_number(stated)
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
    guesses: Parts = {}
    for task in tasks:
        ref = "task", f"{dag_id}/{task.fields['task_id']}"
        if task.guesses:
            guesses[ref] = _what_fits(ref, {"task_id": task.fields["task_id"]} | task.guesses, notes)
            del guesses[ref]["task_id"]
        parts[ref] = _what_fits(ref, task.fields | {"upstream": sorted(upstream[str(task.fields["task_id"])])}, notes)
    layer.parts.update(parts)
    layer.guesses.update(guesses)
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
    for key, message in problems.items():
        number = as_number(fields[key])
        if key in CAPS and number is not None and number < 0:
            fitting[key] = 0
            notes.append(f"The {describe(ref)} has a {key} of {number:.0f}, which lets nothing start, as 0 does.")
        elif key == "retries" and number is not None and number > schema.MOST_RETRIES:
            fitting[key] = schema.MOST_RETRIES
            notes.append(f"The {describe(ref)} has more retries than a plan holds, so {schema.MOST_RETRIES:,} is used.")
        else:
            del fitting[key]
            notes.append(f"The {key} of the {describe(ref)} was left out. {message}")
    return checked(ref[0], fitting)
