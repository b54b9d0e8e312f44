"""Task instances from the REST API, as history and as evidence of what the tasks endpoint omits."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import chain
from typing import Any

import polars as pl

from planner.history import attempts
from planner.plan.parts import Data
from planner.sources.airflow.client import Client, segment

EVERY_INSTANCE = "/dags/~/dagRuns/~/taskInstances"
EMPTY_OPERATORS = ("EmptyOperator", "DummyOperator")
Instance = dict[str, Any]


def moment(text: str | None) -> float | None:
    return datetime.fromisoformat(text).timestamp() if text else None


def instance_path(dag_id: str, run_id: str, task_id: str, map_index: int) -> str:
    path = f"/dags/{segment(dag_id)}/dagRuns/{segment(run_id)}/taskInstances/{segment(task_id)}"
    return path if map_index < 0 else f"{path}/{map_index}"


def as_row(instance: Instance) -> tuple[Any, ...]:
    names = instance["dag_id"], instance["dag_run_id"], instance["task_id"]
    facts = (instance.get(key) for key in ("map_index", "try_number", "state", "pool", "pool_slots", "queue"))
    if instance["state"] == "up_for_retry" and not instance.get("start_date"):
        instance = instance | {"queued_when": None, "scheduled_when": None}  # Airflow 3.4 lists the next try early.
    times = (moment(instance.get(key)) for key in ("scheduled_when", "queued_when", "start_date", "end_date"))
    return (*names, *facts, *times)


def waiting_instances(client: Client) -> list[Instance]:
    listed = client.listing(EVERY_INSTANCE, "task_instances", state=["scheduled", "queued"], **_stable_order(client))
    return [instance for instance in listed if instance["state"] in ("scheduled", "queued")]


def _stable_order(client: Client) -> dict[str, str]:
    return {"order_by": "id"} if client.is_v2 else {}


def read_attempts(client: Client, since: float, report: Callable[[int], None]) -> tuple[pl.DataFrame, dict[str, Data]]:
    """Attempts that changed after `since` or are still waiting, and what they show about each task."""
    frames, retried = [], set()
    evidence: dict[str, Data] = {}

    def take(instances: list[Instance]) -> None:
        frames.append(pl.DataFrame(list(map(as_row, instances)), attempts.SCHEMA, orient="row"))

    query = {"updated_at_gte": datetime.fromtimestamp(since, UTC).isoformat(), **_stable_order(client)}
    rows = 0
    for page in chain([waiting_instances(client)], client.pages(EVERY_INSTANCE, "task_instances", **query)):
        take(page)
        for instance in page:
            _observe(instance, evidence.setdefault(f"{instance['dag_id']}/{instance['task_id']}", {}))
            if (instance.get("try_number") or 0) > 1:
                retried.add(instance_path(*as_row(instance)[:4]))
        report(rows := rows + len(page))
    # A task instance shows only its latest try.
    for tries in client.each(lambda path: client.optional(f"{path}/tries"), sorted(retried)):
        take(tries["task_instances"] if tries else [])
        report(rows)
    return attempts.clean(pl.concat(frames), seen_at=time.time()), evidence


def _observe(instance: Instance, facts: Data) -> None:
    state = instance["state"]
    if instance.get("operator") in EMPTY_OPERATORS:
        if state in ("scheduled", "queued") or instance.get("queued_when"):
            facts["empty"] = False
        elif state == "success":
            facts.setdefault("empty", True)
    if instance.get("executor"):
        facts["executor"] = instance["executor"]
    if state in ("up_for_reschedule", "deferred"):
        facts["sensor"] = state.removeprefix("up_for_")
