"""Task instances from the REST API, as history and as evidence of what the tasks endpoint omits."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, NamedTuple

import polars as pl
from pydantic import Field, TypeAdapter

from planner.history import attempts
from planner.plan.parts import Data
from planner.sources import waits
from planner.sources.airflow.address import Address
from planner.sources.airflow.client import WRONG_SHAPE, AirflowError, Client, Unavailable
from planner.sources.airflow.paging import ChangedInstances, Instance, Listing, list_instances, timestamp
from planner.sources.loose import mapping
from planner.wording import count, listing

EMPTY_OPERATORS = ("EmptyOperator", "DummyOperator")
WAITING = ["scheduled", "queued"]
STARTED = ["running", "deferred", "up_for_reschedule", "up_for_retry", "success", "failed", "skipped"]
Int32 = Annotated[int, Field(strict=True, ge=-(2**31), lt=2**31)]


class Row(NamedTuple):
    """An attempt, in the columns of history."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: Int32
    try_number: Int32 | None
    state: str | None
    pool: str | None
    pool_slots: Int32 | None
    queue: str | None
    scheduled_at: float | None
    queued_at: float | None
    started_at: float | None
    ended_at: float | None
    region_id: str | None
    region_index: Int32 | None


ROW = TypeAdapter(Row)


def address_of(instance: Instance) -> Address:
    names = instance["dag_id"], instance["dag_run_id"], instance["task_id"]
    return Address(*names, instance.get("map_index", -1), instance.get("region_id"), instance.get("region_index"))


def moment(text: str | None) -> float | None:
    return datetime.fromisoformat(text).timestamp() if text else None


def as_row(instance: Instance) -> Row:
    address = address_of(instance)
    if instance["state"] == "up_for_retry" and not instance.get("start_date"):
        instance = instance | {"queued_when": None, "scheduled_when": None}  # Airflow 3.4 lists the next try early.
    facts = (instance.get(key) for key in ("try_number", "state", "pool", "pool_slots", "queue"))
    times = (moment(instance.get(key)) for key in ("scheduled_when", "queued_when", "start_date", "end_date"))
    names = address.dag_id, address.run_id, address.task_id, address.map_index
    return ROW.validate_python((*names, *facts, *times, address.region_id, address.region_index))


def waiting_instances(client: Client) -> Listing:
    """Airflow's lists leave out superseded attempts by themselves."""
    listed = list_instances(client, state=WAITING)
    return Listing([instance for instance in listed.instances if instance.get("state") in WAITING], listed.complete)


def started_instances(client: Client, since: float) -> list[Instance]:
    query: dict[str, Any] = {"start_date_gte": timestamp(since)}
    if client.is_v2:
        # On Airflow 3 that filter also matches a null start. The states leave out what has yet to start, and the
        # time of the last update leaves out what was marked as finished long ago without ever starting.
        query |= {"state": STARTED, "updated_at_gte": timestamp(since)}
    return list_instances(client, **query).instances


@dataclass
class LiveHistory:
    attempts: pl.DataFrame
    evidence: dict[str, Data]  # What the attempts show about each task, by its name.
    notes: list[str]  # What could not be read.
    complete: bool  # If not, the next sync must ask for the same period again.


def read_attempts(client: Client, since: float, report: Callable[[int], None]) -> LiveHistory:
    """Attempts that changed after `since` or are still waiting. What cannot be read is left out and noted."""
    reader = _Reader(client, report)
    reader.read_waiting()
    reader.read_changed(since)
    reader.read_earlier_tries()
    notes = reader.notes
    if reader.odd_rows:
        notes.append(f"History leaves out {count(reader.odd_rows, 'task instance')} not in the shape expected.")
    if not reader.is_complete:
        notes.append("The next sync asks for this period of history again.")
    rows = attempts.clean(pl.concat(reader.frames), seen_at=time.time())
    return LiveHistory(rows, reader.evidence, notes, reader.is_complete)


class _Reader:
    def __init__(self, client: Client, report: Callable[[int], None]) -> None:
        self.client = client
        self.report = report
        self.frames = [pl.DataFrame(schema=attempts.WITH_REGIONS)]
        self.evidence: dict[str, Data] = {}
        self.retried: dict[Address, None] = {}
        self.rows = 0
        self.odd_rows = 0
        self.notes: list[str] = []
        self.is_complete = True

    def read_waiting(self) -> None:
        try:
            self._take_latest(waiting_instances(self.client).instances)
        except AirflowError as error:
            self._missed(f"The attempts that are waiting could not be read. {error}")

    def read_changed(self, since: float) -> None:
        changed = ChangedInstances(self.client, self._take_latest)
        try:
            has_all = changed.read(since)
        except AirflowError as error:
            return self._missed(f"History was cut short after {count(len(changed.seen), 'task instance')}. {error}")
        if changed.failure and not changed.seen:
            self._missed(f"No history could be read. {changed.failure}")
        elif changed.failure:
            self._missed(f"History lacks up to {count(changed.unreadable, 'task instance')}. {changed.failure}")
        elif not has_all:
            self._missed("History may lack some task instances: Airflow's pages did not add up to its own total.")

    def read_earlier_tries(self) -> None:
        """A task instance shows only its latest try."""
        unread: list[Address] = []
        failure = None
        for address, tries in zip(self.retried, self.client.each(self._tries, self.retried), strict=True):
            if isinstance(tries, AirflowError):
                unread.append(address)
                failure = failure or tries
                # Asking again would not help with what is deleted, forbidden, or missing from Airflow before 2.10.
                if isinstance(tries, Unavailable) or tries.status not in (400, 403, 404, 409, 422):
                    self.is_complete = False
            else:
                # An earlier try that never finished was superseded. It is not waiting.
                self._take([instance for instance in tries if instance.get("state") not in attempts.UNFINISHED])
            self.report(self.rows)
        if unread:
            tasks = listing(sorted({f"{address.dag_id}/{address.task_id}" for address in unread}))
            instances = count(len(unread), "task instance")
            self.notes.append(f"History lacks the earlier tries of {instances}, of {tasks}. {failure}")

    def _tries(self, address: Address) -> list[Instance] | AirflowError:
        try:
            return [dict(row) for row in self.client.get(f"{address.path}/tries", **address.region)["task_instances"]]
        except AirflowError as error:
            return error
        except WRONG_SHAPE:
            return AirflowError("Airflow's answer was not in the shape expected.")

    def _missed(self, note: str) -> None:
        self.notes.append(note)
        self.is_complete = False

    def _take_latest(self, instances: list[Instance]) -> None:
        for instance in self._take(instances):
            _observe(instance, self.evidence.setdefault(f"{instance['dag_id']}/{instance['task_id']}", {}))
            if (instance.get("try_number") or 0) > 1:
                self.retried[address_of(instance)] = None
        self.rows += len(instances)
        self.report(self.rows)

    def _take(self, instances: list[Instance]) -> list[Instance]:
        """Gives back those that could be read."""
        rows, readable = [], []
        for instance in instances:
            try:
                rows.append(as_row(instance))
            except WRONG_SHAPE:
                self.odd_rows += 1
            else:
                readable.append(instance)
        self.frames.append(pl.DataFrame(rows, attempts.WITH_REGIONS, orient="row"))
        return readable


def _observe(instance: Instance, facts: Data) -> None:
    state = instance["state"]
    if instance.get("operator") in EMPTY_OPERATORS:
        if state in ("scheduled", "queued") or instance.get("queued_when"):
            facts["empty"] = False
        elif state == "success":
            facts.setdefault("empty", True)
    if instance.get("executor"):
        facts["executor"] = instance["executor"]
    if state == "up_for_reschedule":
        facts["sensor"] = "reschedule"
    elif state in ("deferred", "awaiting_input"):
        facts["sensor"] = state
    if instance.get("map_index", -1) == -1:  # Each instance of a mapped task may have a target of its own.
        facts.update(waits.from_rendered_fields(mapping(instance, "rendered_fields")))
