"""DAG and task fields as the REST API and serialized DAGs both give them."""

import re
from collections import defaultdict
from typing import Any, get_args

from planner.plan import schema
from planner.plan.parts import Data, with_defaults
from planner.plan.problems import BadInput
from planner.sources.fragment import Fragment
from planner.sources.loose import mapping, sequence

RENAMED_RULES = {"dummy": "always", "none_failed_or_skipped": "none_failed_min_one_success"}
WEIGHT_RULES = ("downstream", "upstream", "absolute")
COPIED = ("pool", "pool_slots", "queue", "priority_weight", "retries")
DEFAULT_RETRY_DELAY = 300


def seconds(value: Any) -> Any:
    """A duration in any of Airflow's encodings: a number, ISO 8601 text, or an object."""
    if not isinstance(value, dict):
        return value
    if "__var" in value:
        return seconds(value["__var"])
    return sum(
        (value.get(unit) or 0) * size for unit, size in (("days", 86400), ("seconds", 1), ("microseconds", 1e-6))
    )


def task_fields(task: dict[str, Any]) -> Data:
    rule = RENAMED_RULES.get(str(task.get("trigger_rule")), task.get("trigger_rule"))
    backoff, delay = task.get("retry_exponential_backoff"), seconds(task.get("retry_delay"))
    weighs = str(task.get("weight_rule")).lower()
    return {
        "task_id": task.get("task_id"),
        **{field: task.get(field) for field in COPIED},
        "trigger_rule": rule if rule in get_args(schema.TriggerRule) else None,
        "weight_rule": next((name for name in WEIGHT_RULES if name in weighs), None),
        "retry_delay": None if delay is None or float(delay) == DEFAULT_RETRY_DELAY else delay,
        "retry_backoff": 2 if backoff is True else backoff if backoff and float(backoff) > 1 else None,
    }


def add_tasks(dag_id: str, tasks: list[tuple[Data, Any]], fragment: Fragment) -> None:
    """Each task comes with the ids of those downstream of it."""
    upstream = defaultdict(list)
    for fields, downstream in tasks:
        for child in sequence(downstream):
            upstream[child].append(fields["task_id"])
    for fields, _ in tasks:
        stated = fields | {"upstream": sorted(upstream[fields["task_id"]])}
        # Retries that a person has moved into the task itself are not Airflow's to describe.
        for field in ("retries", "retry_delay", "retry_backoff", "max_retry_delay"):
            if field in stated:
                stated[field] = _unless_own_retries(field, stated[field])
        fragment.parts["task", f"{dag_id}/{fields['task_id']}"] = stated
    fragment.complete_dags.add(dag_id)


def _unless_own_retries(field: str, value: Any) -> Any:
    return lambda old: old.get(field) if old and old.get("retry_style") else value


def schedule_fields(schedule: Any, timezone: Any) -> Data:
    """The schedule is left out if a plan cannot express it, so that one typed in as a stand-in is kept."""
    if mapping(schedule).get("__type") == "CronExpression":
        schedule = schedule.get("value")
    elif "elative" in str(mapping(schedule).get("__type")):
        schedule = "relative"
    schedule = seconds(schedule)
    zone = re.search(r"UTC|[A-Z][\w+-]+(/[\w+-]+)+", str(timezone))
    fields = {"schedule": schedule and re.sub(r"^(Asset|Dataset) or ", "", str(schedule)), "timezone": zone and zone[0]}
    return {name: value for name, value in fields.items() if _is_valid(name, value)}


def _is_valid(field: str, value: Any) -> bool:
    try:
        return bool(with_defaults("dag", {"dag_id": "any", field: value}))
    except BadInput:
        return False
