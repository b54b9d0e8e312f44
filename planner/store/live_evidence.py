"""What a plan's Airflow can add to the evidence of a case."""

import threading
import time
from dataclasses import dataclass

from planner.sources.airflow.attempt import TRIAGE, AttemptReading, read_attempt
from planner.sources.airflow.client import AirflowError
from planner.sources.airflow.facts import Facts
from planner.sources.airflow.paging import timestamp
from planner.store import models
from planner.store.connections import opened
from planner.triage.evidence import Evidence, filled_in
from planner.wording import span

# Half of the web server's threads, so that the site answers however many people ask why.
MOST_AT_ONCE = 4
_asking = threading.BoundedSemaphore(MOST_AT_ONCE)


@dataclass
class LiveEvidence:
    evidence: Evidence
    error: str = ""  # Why Airflow could not be asked, or did not tell everything.


def ask_airflow(plan: models.Plan, stated: Evidence) -> LiveEvidence:
    """Takes a few seconds at most. What was stated comes first, then what Airflow says, then the last poll."""
    connection = models.Connection.objects.filter(plan=plan).first()
    if connection is None:
        return LiveEvidence(stated)
    reading = _read(connection, stated)
    facts, remark = reading.facts, reading.remark
    if not reading.has_instance and connection.polled_at:
        if polled := _as_polled(plan, stated, connection.polled_at):
            facts = {**polled, **facts}
            remark += f" What the last poll saw of it, {span(time.time() - connection.polled_at)} ago, is used instead."
    return LiveEvidence(filled_in(stated, facts), remark)


def _read(connection: models.Connection, stated: Evidence) -> AttemptReading:
    # Waiting for a turn would hold a server thread just the same.
    if not _asking.acquire(blocking=False):
        return AttemptReading(
            failure=AirflowError(f"{MOST_AT_ONCE} other cases are waiting for Airflow. Try again shortly.")
        )
    try:
        with opened(connection, TRIAGE) as client:
            return read_attempt(client, stated.address, stated.try_number)
    except AirflowError as error:
        return AttemptReading(failure=error)
    finally:
        _asking.release()


def _as_polled(plan: models.Plan, stated: Evidence, polled_at: float) -> Facts:
    address = stated.address
    found = models.Waiting.objects.filter(
        plan=plan, dag_id=address.dag_id, run_id=address.run_id, task_id=address.task_id, map_index=address.map_index
    )
    if stated.try_number is not None:
        found = found.filter(try_number=stated.try_number)
    waiting = found.order_by("-try_number", "since").first()
    if waiting is None:
        return Facts()
    if waiting.state == "scheduled":
        place, began = Facts(pool=waiting.resource), Facts(scheduled_at=timestamp(waiting.since))
    else:
        place, began = Facts(queue=waiting.resource), Facts(queued_at=timestamp(waiting.since))
    if stated.state not in (None, waiting.state):
        return place  # Someone who states another state knows of a later moment than the poll.
    seen = Facts(state=waiting.state, try_number=waiting.try_number, observed_at=timestamp(polled_at))
    return {**place, **began, **seen}
