"""Polling Airflow for its waiting attempts."""

import time
from collections import Counter
from dataclasses import dataclass
from math import inf

from planner.alerts.ages import STEP
from planner.alerts.gauges import Reading, exposition
from planner.alerts.model import Key
from planner.alerts.sightings import Sighting, Wait, WaitingAttempt, follow, is_same_wait, last_starts
from planner.sources.airflow.client import AirflowError, Patience
from planner.sources.airflow.instances import as_row, started_instances, waiting_instances
from planner.store import models, polled_drift, rows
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


@dataclass
class Poll:
    at: float
    waiting: list[Sighting]
    started: list[Sighting]
    complete: bool  # Whether the list of waiting attempts added up to Airflow's total.


def poll(connection: models.Connection) -> None:
    """A poll that fails changes nothing but the error, so it never reads as nothing waiting."""
    now = time.time()
    unchanged = models.Connection.objects.filter(pk=connection.pk, url=connection.url)
    is_claimed = unchanged.filter(next_poll_at__lte=now).update(next_poll_at=now + LONGEST_POLL)
    if not is_claimed:
        return
    try:
        seen = _ask(connection, now)
    except AirflowError as error:
        unchanged.update(poll_error=str(error), next_poll_at=now + STEP / 2)
        return
    with locked(connection.plan):
        # If the address was changed meanwhile, what we saw is from another Airflow.
        if not unchanged.update(poll_error="", polled_at=now, next_poll_at=now + STEP / 2):
            return
        waiting = _record_waiting(connection.plan, seen, connection.polled_at or now)
        _record_gauges(connection.plan, seen, waiting)
    # This may take a review, and the gauges must not wait for that.
    polled_drift.record(connection.plan, [*seen.waiting, *seen.started], now)


def _ask(connection: models.Connection, now: float) -> Poll:
    since = max(connection.polled_at or 0, now - LOOK_BACK) - STEP
    with opened(connection, POLL) as client:
        listed = waiting_instances(client)
        waiting = [Sighting(**as_row(instance)._asdict()) for instance in listed.instances]
        started = [Sighting(**as_row(instance)._asdict()) for instance in started_instances(client, since)]
    return Poll(now, waiting, started, listed.complete)


def stored_attempt(row: models.Waiting) -> WaitingAttempt:
    return WaitingAttempt(
        row.dag_id, row.run_id, row.task_id, row.map_index, row.try_number, row.state, row.resource, row.since
    )


def _record_waiting(plan: models.Plan, seen: Poll, previous_poll: float) -> dict[str, WaitingAttempt]:
    paused = set(models.Dag.objects.filter(plan=plan, paused=True).values_list("key", flat=True))
    waiting_before = {row.key: stored_attempt(row) for row in models.Waiting.objects.filter(plan=plan)}
    waits = {key: Wait(attempt.state, attempt.since, previous_poll) for key, attempt in waiting_before.items()}
    for row in MissedWait.objects.filter(plan=plan):
        waits[row.key] = Wait(row.state, row.since, row.seen_at, row.missed_polls)

    waiting = {}
    for sighting in seen.waiting:
        earlier = waits.pop(sighting.key, None)
        if earlier and not is_same_wait(sighting, earlier):
            earlier = None
        if sighting.state == "queued" or sighting.dag_id not in paused:
            waiting[sighting.key] = follow(sighting, earlier, seen.at)

    # Those that are left have either stopped waiting, or slipped between two of Airflow's pages.
    missed = _still_remembered(waits, seen)
    if not seen.complete:
        for key, wait in missed.items():
            if key in waiting_before and wait.missed_polls <= COUNTED_POLLS:
                waiting[key] = waiting_before[key]
    rows.sync(models.Waiting, plan, {key: vars(attempt) for key, attempt in waiting.items()})
    rows.sync(MissedWait, plan, {key: vars(wait) for key, wait in missed.items()})
    return waiting


def _still_remembered(unlisted: dict[str, Wait], seen: Poll) -> dict[str, Wait]:
    started = {sighting.key for sighting in seen.started}
    remembered = {}
    for key, wait in unlisted.items():
        wait.missed_polls += 1
        if key not in started and wait.missed_polls <= REMEMBERED_POLLS:
            remembered[key] = wait
    return remembered


def _record_gauges(plan: models.Plan, seen: Poll, waiting: dict[str, WaitingAttempt]) -> None:
    """There is a gauge for each pool and queue of the plan, and for any other in which work is waiting."""
    now = seen.at
    stored = {(gauge.state, gauge.resource): gauge for gauge in models.Gauge.objects.filter(plan=plan)}
    new_starts = last_starts(waiting, seen.waiting, seen.started)
    counts: Counter[Key] = Counter()
    oldest: dict[Key, float] = {}
    for attempt in waiting.values():
        key = (attempt.state, attempt.resource)
        counts[key] += 1
        oldest[key] = min(attempt.since, oldest.get(key, inf))

    in_plan = models.Alert.objects.filter(plan=plan).values_list("state", "resource")
    gauges = {}
    for key in dict.fromkeys([*in_plan, *counts]):
        state, resource = key
        last_start, seen_start = _starts(stored.get(key), new_starts.get(key), now)
        reading = Reading(state, resource, counts[key], now - oldest.get(key, now), now - last_start)
        gauges[f"{state}/{resource}"] = vars(reading) | {"last_start": last_start, "seen_start": seen_start}
    rows.sync(models.Gauge, plan, gauges)


def _starts(gauge: models.Gauge | None, new_start: float | None, now: float) -> tuple[float, float | None]:
    """A gauge's `last_start` and `seen_start` after this poll."""
    last_start = gauge.last_start if gauge else now
    seen_start = gauge.seen_start if gauge else None
    if new_start is not None:
        # A start from before the polls could look back may not be the last one.
        if new_start >= last_start - LOOK_BACK:
            seen_start = min(max(new_start, seen_start or 0), now)
        last_start = max(last_start, new_start)
    return min(last_start, now), seen_start


def metrics(plan: models.Plan) -> str:
    connection = models.Connection.objects.filter(plan=plan).first()
    if connection is None or not connection.polled_at:
        return exposition(plan.name, [], poll_age=inf, poll_ok=False)
    readings = [
        Reading(gauge.state, gauge.resource, gauge.waiting, gauge.oldest_s, gauge.since_start_s)
        for gauge in models.Gauge.objects.filter(plan=plan).order_by("key")
    ]
    return exposition(plan.name, readings, time.time() - connection.polled_at, poll_ok=not connection.poll_error)
