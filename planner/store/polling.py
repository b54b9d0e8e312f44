"""Polling Airflow for its waiting attempts."""

import time
from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

from planner.alerts.ages import STEP
from planner.alerts.gauges import Sighting, Wait, exposition, follow, is_same_wait, last_starts
from planner.sources.airflow.client import AirflowError, Patience
from planner.sources.airflow.instances import as_row, started_instances, waiting_instances
from planner.store import models, rows
from planner.store.connections import opened
from planner.store.models.connections import MissedWait
from planner.store.plans import locked

# The next poll is never far off, so an outage is reported and not waited out. The total allows for a long backlog.
POLL = Patience(outage=3, answer=15, total=90)
# A poll that has not ended after this long is taken to have died with its worker.
LONGEST_POLL = 240
LOOK_BACK = 600
# For how many polls in a row an attempt can be missing from Airflow's list and keep its age,
REMEMBERED_POLLS = 20
# and still be counted as waiting, if the list did not add up.
COUNTED_POLLS = 2
SHOWN = ("dag_id", "run_id", "task_id", "map_index", "try_number", "state", "resource", "since")


@dataclass
class Poll:
    at: float
    waiting: list[Sighting]
    started: list[Sighting]
    complete: bool  # Whether the list of waiting attempts added up to Airflow's total.


def poll(connection: models.Connection) -> None:
    """A poll that fails changes nothing but the error, so it never reads as nothing waiting."""
    now, own = time.time(), models.Connection.objects.filter(pk=connection.pk, url=connection.url)
    if not own.filter(next_poll_at__lte=now).update(next_poll_at=now + LONGEST_POLL):
        return
    try:
        seen = _ask(connection, now)
    except AirflowError as error:
        own.update(poll_error=str(error), next_poll_at=now + STEP / 2)
        return
    with locked(connection.plan):
        # If the address was changed meanwhile, this is news of another Airflow.
        if own.update(poll_error="", polled_at=now, next_poll_at=now + STEP / 2):
            waiting = _record_waiting(connection.plan, seen, connection.polled_at or now)
            _record_gauges(connection.plan, seen, waiting)


def _ask(connection: models.Connection, now: float) -> Poll:
    since = max(connection.polled_at or 0, now - LOOK_BACK) - STEP
    with opened(connection, POLL) as client:
        listed = waiting_instances(client)
        waiting = [Sighting(**as_row(instance)._asdict()) for instance in listed.instances]
        started = [Sighting(**as_row(instance)._asdict()) for instance in started_instances(client, since)]
    return Poll(now, waiting, started, listed.complete)


def _record_waiting(plan: models.Plan, seen: Poll, previous_poll: float) -> dict[str, rows.Row]:
    paused = set(models.Dag.objects.filter(plan=plan, paused=True).values_list("key", flat=True))
    shown = {row.pop("key"): row for row in _values(models.Waiting, plan, SHOWN)}
    waits = {key: Wait(row["state"], row["since"], previous_poll) for key, row in shown.items()}
    for row in _values(MissedWait, plan, ("state", "since", "seen_at", "missed_polls")):
        key = row.pop("key")
        waits[key] = Wait(**row)

    waiting = {}
    for own in seen.waiting:
        earlier = waits.pop(own.key, None)
        if own.state == "queued" or own.dag_id not in paused:
            waiting[own.key] = follow(own, earlier if earlier and is_same_wait(own, earlier) else None, seen.at)

    # Those that are left have either stopped waiting, or slipped between two of Airflow's pages.
    started = {own.key for own in seen.started}
    missed = {}
    for key, wait in waits.items():
        wait.missed_polls += 1
        if key in started or wait.missed_polls > REMEMBERED_POLLS:
            continue
        missed[key] = asdict(wait)
        if not seen.complete and key in shown and wait.missed_polls <= COUNTED_POLLS:
            waiting[key] = shown[key]
    rows.sync(models.Waiting, plan, {key: {name: row[name] for name in SHOWN} for key, row in waiting.items()})
    rows.sync(MissedWait, plan, missed)
    return waiting


def _values(table: type[models.PlanRow], plan: models.Plan, names: tuple[str, ...]) -> list[rows.Row]:
    return list(table.objects.filter(plan=plan).values("key", *names))


def _record_gauges(plan: models.Plan, seen: Poll, waiting: dict[str, rows.Row]) -> None:
    now = seen.at
    gauges = models.Gauge.objects.filter(plan=plan).values_list("state", "resource", "last_start")
    known = dict.fromkeys(models.Alert.objects.filter(plan=plan).values_list("state", "resource"), now)
    starts = known | {(state, resource): moment for state, resource, moment in gauges}
    seen_starts = dict(models.Gauge.objects.filter(plan=plan).values_list("key", "seen_start"))
    pools = {own.key: own.pool for own in seen.waiting}
    news = last_starts([row | {"key": key} for key, row in waiting.items() if key in pools], pools, seen.started)
    counts = Counter((row["state"], row["resource"]) for row in waiting.values())
    oldest = {
        (row["state"], row["resource"]): row["since"] for row in sorted(waiting.values(), key=lambda row: -row["since"])
    }
    wanted: dict[str, dict[str, Any]] = {}
    for key in known | counts:
        last = min(max(starts.get(key, now), news.get(key, 0)), now)
        seen_start = seen_starts.get("/".join(key))
        # A start from before the polls could look back may not be the last one.
        if key in news and news[key] >= starts.get(key, now) - LOOK_BACK:
            seen_start = min(max(news[key], seen_start or 0), now)
        values = {
            "waiting": counts[key],
            "oldest_s": now - oldest.get(key, now),
            "since_start_s": now - last,
            "last_start": last,
            "seen_start": seen_start,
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
