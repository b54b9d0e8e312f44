"""Everything that a live Airflow can tell about one attempt."""

import re
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import UTC, datetime

from planner.history.attempts import UNFINISHED
from planner.plan.problems import BadInput
from planner.sources.airflow.address import Address, segment
from planner.sources.airflow.client import (
    WRONG_SHAPE,
    AirflowError,
    Client,
    Patience,
    UnlimitedPool,
    is_withheld,
)
from planner.sources.airflow.facts import Facts, OtherInstance
from planner.sources.airflow.instances import address_of
from planner.sources.airflow.paging import Instance, identity, list_instances
from planner.sources.loose import mapping, mappings
from planner.wording import listing

# Someone is waiting for the answer.
TRIAGE = Patience(outage=1, answer=5, total=5)
MOST_OTHERS = 3000
SINCE = {"scheduled": "scheduled_when", "queued": "queued_when", "running": "start_date", "deferred": "start_date"}


@dataclass
class AttemptReading:
    """What Airflow told of an attempt, as fields of the evidence, and what it did not."""

    facts: Facts = field(default_factory=lambda: Facts())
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


def read_attempt(client: Client, address: Address, try_number: int | None) -> AttemptReading:
    """The parts are asked for side by side, so that one which hangs or fails does not cost the others."""
    reading = AttemptReading()
    start: Callable[..., Future[Facts]] = client.threads.submit
    parts = {"its DAG": start(_dag, client, address), "the scheduler's health": start(_scheduler, client)}
    try:
        instance = _instance(client, address, try_number)
        is_latest = try_number in (None, instance["try_number"])
        if not is_latest:
            parts.clear()  # What is so now says nothing about an earlier try.
            assert try_number is not None
            instance = _earlier_try(client, address_of(instance), try_number)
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
                reading.facts.update(_others(client, instance))
            except (AirflowError, *WRONG_SHAPE) as error:
                reading.missed("the other task instances", error)
    for what, part in parts.items():
        try:
            reading.facts.update(part.result())
        except (AirflowError, *WRONG_SHAPE) as error:
            reading.missed(what, error)
    return reading


def _facts_of(instance: Instance) -> Facts:
    return Facts(
        state=instance["state"] or "none",
        try_number=instance.get("try_number"),
        map_index=instance.get("map_index"),
        logical_date=_logical_date(instance),
        scheduled_at=instance.get("scheduled_when"),
        queued_at=instance.get("queued_when"),
        started_at=instance.get("start_date"),
        ended_at=instance.get("end_date"),
        observed_at=datetime.now(UTC).isoformat(),
        hostname=instance.get("hostname") or None,
        executor=instance.get("executor") or None,
        pool=instance.get("pool") or None,
        pool_slots=instance.get("pool_slots"),
        queue=instance.get("queue") or None,
        priority_weight=instance.get("priority_weight"),
    )


def _logical_date(instance: Instance) -> str | None:
    return instance.get("logical_date") or instance.get("execution_date")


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
    wanted = address.task_id, address.map_index
    iterations = [instance for instance in listed if (instance["task_id"], instance["map_index"]) == wanted]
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
    for instance in mappings(mapping(reply).get("task_instances")):
        if instance["try_number"] == number:
            return instance
    raise BadInput.because("Airflow has no such try of this task instance.", ("try_number",))


def _pool(client: Client, instance: Instance) -> Facts:
    try:
        pool = client.get(f"/pools/{segment(instance['pool'])}")
    except UnlimitedPool:
        return {"pool_exists": True, "pool_total": -1}
    except AirflowError as error:
        if not is_withheld(error):
            raise
        return {"pool_exists": False} if error.status == 404 else {}
    return {"pool_exists": True, "pool_total": pool["slots"], "pool_occupied": pool.get("occupied_slots")}


def _dag(client: Client, address: Address) -> Facts:
    return {"dag_paused": mapping(client.optional(f"/dags/{segment(address.dag_id)}/details")).get("is_paused")}


def _run(client: Client, instance: Instance) -> Facts:
    if instance["state"]:
        return {}
    return {"run_state": mapping(client.optional(address_of(instance).run_path)).get("state")}


def _scheduler(client: Client) -> Facts:
    status = mapping(client.optional("/monitor/health" if client.is_v2 else "/health"), "scheduler").get("status")
    return {"scheduler_healthy": status and status == "healthy"}


def _others(client: Client, instance: Instance) -> Facts:
    holding = list_instances(client, MOST_OTHERS, state=["queued", "running", "deferred"])
    waiting = list_instances(client, MOST_OTHERS, state=["scheduled"])
    if not waiting.complete:  # Those in its own pool matter most.
        waiting = list_instances(client, MOST_OTHERS, state=["scheduled"], pool=[instance["pool"]])
    unique = {identity(other): other for other in holding.instances + waiting.instances}
    unique.pop(identity(instance), None)
    others = [_other(other) for other in unique.values() if other["state"] in SINCE]
    return {"others": others, "others_complete": holding.complete}


def _other(instance: Instance) -> OtherInstance:
    return OtherInstance(
        dag_id=instance["dag_id"],
        run_id=instance["dag_run_id"],
        task_id=instance["task_id"],
        state=instance["state"],
        logical_date=_logical_date(instance),
        map_index=instance.get("map_index"),
        pool=instance.get("pool"),
        pool_slots=instance.get("pool_slots"),
        queue=instance.get("queue"),
        executor=instance.get("executor") or None,
        priority_weight=instance.get("priority_weight"),
        since=instance.get(SINCE[instance["state"]]),
    )


def _events(client: Client, instance: Instance) -> Facts:
    names = {"dag_id": instance["dag_id"], "task_id": instance["task_id"], "run_id": instance["dag_run_id"]}
    reply = client.optional("/eventLogs", **names, **address_of(instance).region, limit=100)
    same = {"run_id": instance["dag_run_id"], "map_index": instance["map_index"], "try_number": instance["try_number"]}
    entries = [
        e
        for e in mappings(mapping(reply).get("event_logs"))
        if all(e.get(key) in (None, value) for key, value in same.items())
    ]
    # The extra text of other events holds whole command lines and requests.
    lines = [f"{e['when']} {e['event']} {e.get('extra') if ' ' in e['event'] else ''}".strip() for e in entries]
    return {"events": "\n".join(lines) or None}


def _log(client: Client, instance: Instance) -> Facts:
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
