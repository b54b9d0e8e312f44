"""What a plan's Airflow can add to the evidence of a case."""

import threading
import time
from dataclasses import dataclass
from typing import Any

from planner.sources.airflow.attempt import TRIAGE, AttemptReading, beneath, read_attempt
from planner.sources.airflow.client import AirflowError
from planner.sources.airflow.paging import timestamp
from planner.store import models
from planner.store.connections import opened
from planner.wording import span

# Half of the web server's threads, so that the site answers however many people ask why.
MOST_AT_ONCE = 4
_asking = threading.BoundedSemaphore(MOST_AT_ONCE)


@dataclass
class LiveEvidence:
    evidence: dict[str, Any]
    error: str = ""  # Why Airflow could not be asked, or did not tell everything.


def ask_airflow(plan: models.Plan, stated: dict[str, Any]) -> LiveEvidence:
    """Takes a few seconds at most. What was stated comes first, then what Airflow says, then the last poll."""
    connection = models.Connection.objects.filter(plan=plan).first()
    if connection is None:
        return LiveEvidence(stated)
    reading = _read(connection, stated)
    facts, remark = reading.facts, reading.remark
    if not reading.has_instance and connection.polled_at:
        if polled := _as_polled(plan, stated, connection.polled_at):
            facts = polled | facts
            remark += f" What the last poll saw of it, {span(time.time() - connection.polled_at)} ago, is used instead."
    return LiveEvidence(beneath(stated, facts), remark)


def _read(connection: models.Connection, stated: dict[str, Any]) -> AttemptReading:
    # Waiting for a turn would hold a server thread just the same.
    if not _asking.acquire(blocking=False):
        return AttemptReading(
            failure=AirflowError(f"{MOST_AT_ONCE} other cases are waiting for Airflow. Try again shortly.")
        )
    try:
        with opened(connection, TRIAGE) as client:
            return read_attempt(client, stated)
    except AirflowError as error:
        return AttemptReading(failure=error)
    finally:
        _asking.release()


def _as_polled(plan: models.Plan, stated: dict[str, Any], polled_at: float) -> dict[str, Any]:
    index = -1 if stated["map_index"] is None else stated["map_index"]
    names = {name: stated[name] for name in ("dag_id", "run_id", "task_id")}
    found = models.Waiting.objects.filter(plan=plan, map_index=index, **names)
    if stated["try_number"] is not None:
        found = found.filter(try_number=stated["try_number"])
    waiting = found.order_by("-try_number", "since").first()
    if waiting is None:
        return {}
    resource, began = ("pool", "scheduled_at") if waiting.state == "scheduled" else ("queue", "queued_at")
    facts: dict[str, Any] = {resource: waiting.resource}
    # Someone who states another state knows of a later moment than the poll.
    if stated["state"] in (None, waiting.state):
        facts |= {"state": waiting.state, "try_number": waiting.try_number}
        facts |= {began: timestamp(waiting.since), "observed_at": timestamp(polled_at)}
    return facts
