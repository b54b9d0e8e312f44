"""Everything that a live Airflow can tell about one attempt."""

import re
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from planner.history.attempts import UNFINISHED
from planner.plan.problems import BadInput
from planner.sources.airflow.client import (
    WRONG_SHAPE,
    AirflowError,
    Client,
    Patience,
    UnlimitedPool,
    is_withheld,
    segment,
)
from planner.sources.airflow.instances import Address, address_of
from planner.sources.airflow.paging import Instance, identity, list_instances
from planner.sources.loose import mapping, mappings
from planner.wording import listing

Json = dict[str, Any]
# Someone is waiting for the answer.
TRIAGE = Patience(outage=1, answer=5, total=5)
MOST_OTHERS = 3000
COPIED = ("try_number", "map_index", "hostname", "executor", "pool", "pool_slots", "queue", "priority_weight")
COPIED_OF_OTHERS = ("dag_id", "task_id", "state", "pool", "pool_slots", "queue", "priority_weight")
TIMES = {
    "scheduled_at": "scheduled_when",
    "queued_at": "queued_when",
    "started_at": "start_date",
    "ended_at": "end_date",
}


@dataclass
class AttemptReading:
    """What Airflow told of an attempt, as fields of the evidence, and what it did not."""

    facts: Json = field(default_factory=dict)
    has_instance: bool = False
    unread: list[str] = field(default_factory=list)
    failure: AirflowError | None = None

    @property
    def remark(self) -> str:
        if self.failure and self.unread:
            return f"{self.failure} Not read: {listing(self.unread, most=10)}."
        return str(self.failure or "")

    def missed(self, what: str, error: Exception) -> None:
        self.unread.append(what)
        if not isinstance(error, AirflowError):
            error = AirflowError("Airflow's answer was not in the shape expected.")
        self.failure = self.failure or error


def beneath(stated: Json, facts: Json) -> Json:
    """What the user stated is kept. The facts fill the blanks."""
    kept = {name: value for name, value in stated.items() if value not in (None, [])}
    if not stated["others"] and "others" in facts:
        kept.pop("others_complete", None)
    return stated | facts | kept


def read_attempt(client: Client, stated: Json) -> AttemptReading:
    """The parts are asked for side by side, so that one which hangs or fails does not cost the others."""
    reading = AttemptReading()
    index = -1 if stated["map_index"] is None else stated["map_index"]
    address = Address(stated["dag_id"], stated["run_id"], stated["task_id"], index)
    start: Callable[..., Future[Json]] = client.threads.submit
    parts = {"its DAG": start(_dag, client, address), "the scheduler's health": start(_scheduler, client)}
    try:
        instance = _instance(client, address, stated["try_number"])
        is_latest = stated["try_number"] in (None, instance["try_number"])
        if not is_latest:
            parts.clear()  # What is so now says nothing about an earlier try.
            instance = _earlier_try(client, address_of(instance), stated["try_number"])
        reading.facts = _facts_of(instance)
    except (AirflowError, *WRONG_SHAPE) as error:
        reading.missed("the task instance", error)
    else:
        reading.has_instance = True
        parts["the event log"] = start(_events, client, instance)
        parts["its log"] = start(_log, client, instance)
        if is_latest:
            parts["its pool"] = start(_pool, client, instance)
            parts["its run"] = start(_run, client, instance)
            try:
                # This hands its pages to the client's threads, so it must not wait in one of them.
                reading.facts |= _others(client, instance)
            except (AirflowError, *WRONG_SHAPE) as error:
                reading.missed("the other task instances", error)
    for what, part in parts.items():
        try:
            reading.facts |= part.result()
        except (AirflowError, *WRONG_SHAPE) as error:
            reading.missed(what, error)
    return reading


def _facts_of(instance: Instance) -> Json:
    facts = {name: instance.get(name) for name in COPIED if instance.get(name) != ""}
    facts |= {name: instance.get(key) for name, key in TIMES.items()}
    return facts | {"state": instance["state"] or "none", "observed_at": datetime.now(UTC).isoformat()}


def _instance(client: Client, address: Address, try_number: int | None) -> Instance:
    try:
        return client.get(address.path)
    except AirflowError as error:
        if error.status == 404 and is_withheld(error):
            raise _no_such_instance() from None
        if error.status not in (400, 409) or not client.is_v2:
            raise
    return _iteration(client, address, try_number)


def _iteration(client: Client, address: Address, try_number: int | None) -> Instance:
    """Of a task in a loop: the iteration that has not finished, or else the last one that had this try."""
    listed = client.listing(
        f"{address.run_path}/taskInstances", "task_instances", task_id=address.task_id, order_by="id"
    )
    iterations = [row for row in listed if (row["task_id"], row["map_index"]) == (address.task_id, address.map_index)]
    if not iterations:
        raise _no_such_instance()

    def rank(instance: Instance) -> tuple[bool, bool, int]:
        had_this_try = instance["try_number"] >= (try_number or 0)
        return had_this_try, instance["state"] in UNFINISHED, mapping(instance, "loop_iteration").get("iteration", 0)

    return max(iterations, key=rank)


def _no_such_instance() -> BadInput:
    return BadInput.because(
        "Airflow has no such task instance. If the task is mapped, give its map index.", ("task_id",)
    )


def _earlier_try(client: Client, address: Address, number: int) -> Instance:
    reply = client.optional(f"{address.path}/tries", **address.region)
    for earlier in mappings(mapping(reply).get("task_instances")):
        if earlier["try_number"] == number:
            return earlier
    raise BadInput.because("Airflow has no such try of this task instance.", ("try_number",))


def _pool(client: Client, instance: Instance) -> Json:
    try:
        pool = client.get(f"/pools/{segment(instance['pool'])}")
    except UnlimitedPool:
        return {"pool_exists": True, "pool_total": -1}
    except AirflowError as error:
        if not is_withheld(error):
            raise
        return {"pool_exists": False} if error.status == 404 else {}
    return {"pool_exists": True, "pool_total": pool["slots"], "pool_occupied": pool.get("occupied_slots")}


def _dag(client: Client, address: Address) -> Json:
    return {"dag_paused": mapping(client.optional(f"/dags/{segment(address.dag_id)}/details")).get("is_paused")}


def _run(client: Client, instance: Instance) -> Json:
    if instance["state"]:
        return {}
    return {"run_state": mapping(client.optional(address_of(instance).run_path)).get("state")}


def _scheduler(client: Client) -> Json:
    status = mapping(client.optional("/monitor/health" if client.is_v2 else "/health"), "scheduler").get("status")
    return {"scheduler_healthy": status and status == "healthy"}


def _others(client: Client, instance: Instance) -> Json:
    holding = list_instances(client, MOST_OTHERS, state=["queued", "running", "deferred"])
    waiting = list_instances(client, MOST_OTHERS, state=["scheduled"], pool=[instance["pool"]])
    unique = {identity(other): other for other in holding.instances + waiting.instances}
    unique.pop(identity(instance), None)
    since = {"scheduled": "scheduled_when", "queued": "queued_when", "running": "start_date", "deferred": "start_date"}
    others = []
    for other in unique.values():
        if other["state"] in since:
            facts = {name: other.get(name) for name in COPIED_OF_OTHERS}
            others.append(facts | {"run_id": other["dag_run_id"], "since": other.get(since[other["state"]])})
    return {"others": others, "others_complete": holding.complete}


def _events(client: Client, instance: Instance) -> Json:
    names = {"dag_id": instance["dag_id"], "task_id": instance["task_id"], "run_id": instance["dag_run_id"]}
    reply = client.optional("/eventLogs", **names, **address_of(instance).region, limit=100)
    same = {"run_id": instance["dag_run_id"], "map_index": instance["map_index"], "try_number": instance["try_number"]}
    lines = []
    for entry in mappings(mapping(reply).get("event_logs")):
        if any(entry.get(key) not in (None, value) for key, value in same.items()):
            continue
        line = f"{entry['when']} {entry['event']}"
        # The scheduler's events have spaces in their names. The extra text of others holds command lines and requests.
        if " " in entry["event"]:
            line += f" {entry.get('extra')}"
        lines.append(line.strip())
    return {"events": "\n".join(lines) or None}


def _log(client: Client, instance: Instance) -> Json:
    """Only whether the log can be read. Its text is the task's own, and is not kept."""
    if not instance.get("hostname"):
        return {}
    address = address_of(instance)
    path = f"{address.task_path}/logs/{instance['try_number']}"
    content = mapping(client.optional(path, map_index=address.map_index, **address.region)).get("content")
    if content is None:
        return {}
    if re.search(
        "Could not read served logs|Log file not found|Please make sure that all your Airflow", str(content)[:5000]
    ):
        return {"log": "unreachable"}
    return {"log": "readable" if len(str(content)) > 200 else "empty"}
