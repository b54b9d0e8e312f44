"""Polling Airflow for its waiting attempts."""

import time
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from planner.alerts.ages import STEP
from planner.alerts.gauges import Sighting, exposition, follow, last_starts
from planner.sources.airflow.client import AirflowError
from planner.sources.airflow.instances import EVERY_INSTANCE, as_row, waiting_instances
from planner.store import models, rows
from planner.store.connections import opened
from planner.store.plans import locked

# A poll that has not ended after this long is taken to have died with its worker.
LONGEST_POLL = 240
LOOK_BACK = 600


def poll(connection: models.Connection) -> None:
    """A poll that fails changes nothing but the error, so it never reads as nothing waiting."""
    now, own = time.time(), models.Connection.objects.filter(pk=connection.pk, url=connection.url)
    if not own.filter(next_poll_at__lte=now).update(next_poll_at=now + LONGEST_POLL):
        return
    since = datetime.fromtimestamp(max(connection.polled_at or 0, now - LOOK_BACK) - STEP, UTC).isoformat()
    try:
        with opened(connection) as client:
            waiting = [Sighting(*as_row(instance)) for instance in waiting_instances(client)]
            started = [
                Sighting(*as_row(i)) for i in client.listing(EVERY_INSTANCE, "task_instances", start_date_gte=since)
            ]
    except AirflowError as error:
        own.update(poll_error=str(error), next_poll_at=now + STEP / 2)
        return
    with locked(connection.plan):
        _record(connection.plan, waiting, started, now)
        own.update(poll_error="", polled_at=now, next_poll_at=now + STEP / 2)


def _record(plan: models.Plan, sightings: list[Sighting], started: list[Sighting], now: float) -> None:
    paused = set(models.Dag.objects.filter(plan=plan, paused=True).values_list("key", flat=True))
    earlier = {row["key"]: row for row in models.Waiting.objects.filter(plan=plan).values("key", "state", "since")}
    seen = {own.key: own for own in sightings if own.state == "queued" or own.dag_id not in paused}
    waiting = {key: follow(own, earlier.get(key), now) for key, own in seen.items()}
    rows.sync(models.Waiting, plan, waiting)
    gauges = models.Gauge.objects.filter(plan=plan).values_list("state", "resource", "last_start")
    known = dict.fromkeys(models.Alert.objects.filter(plan=plan).values_list("state", "resource"), now)
    starts = known | {(state, resource): moment for state, resource, moment in gauges}
    news = last_starts(
        [row | {"key": key} for key, row in waiting.items()], {key: own.pool for key, own in seen.items()}, started
    )
    counts = Counter((row["state"], row["resource"]) for row in waiting.values())
    oldest = {
        (row["state"], row["resource"]): row["since"] for row in sorted(waiting.values(), key=lambda row: -row["since"])
    }
    wanted: dict[str, dict[str, Any]] = {}
    for key in known | counts:
        last = min(max(starts.get(key, now), news.get(key, 0)), now)
        values = {
            "waiting": counts[key],
            "oldest_s": now - oldest.get(key, now),
            "since_start_s": now - last,
            "last_start": last,
        }
        wanted["/".join(key)] = {"state": key[0], "resource": key[1], **values}
    rows.sync(models.Gauge, plan, wanted)


def metrics(plan: models.Plan) -> str:
    connection = models.Connection.objects.filter(plan=plan).first()
    polled_at = connection and connection.polled_at
    gauges: list[Any] = list(models.Gauge.objects.filter(plan=plan).order_by("key").values()) if polled_at else []
    succeeded = bool(connection and polled_at and not connection.poll_error)
    return (
        "\n".join(exposition(plan.name, gauges, time.time() - polled_at if polled_at else float("inf"), succeeded))
        + "\n"
    )
