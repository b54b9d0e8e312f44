"""Following waiting attempts from one poll of Airflow to the next."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from planner.alerts.model import Key


@dataclass
class Sighting:
    """An attempt as one poll saw it. Times are seconds since the epoch."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    try_number: int
    state: str
    pool: str
    pool_slots: int
    queue: str
    scheduled_at: float | None
    queued_at: float | None
    started_at: float | None
    ended_at: float | None
    region_id: str | None = None  # With its index, what tells the iterations of a loop apart.
    region_index: int | None = None

    @property
    def key(self) -> str:
        index = f"{self.region_id}:{self.region_index}" if self.region_id else self.map_index
        return f"{self.dag_id}/{self.task_id}/{index}/{self.try_number}/{self.run_id}"


@dataclass
class Wait:
    """An attempt's wait, as earlier polls saw it."""

    state: str
    since: float
    seen_at: float
    missed_polls: int = 0  # How many polls in a row have not listed it since.


def is_same_wait(seen: Sighting, earlier: Wait) -> bool:
    """Whether the attempt has been waiting all along. One that defers or reschedules waits many times in a try."""
    if any(moment and moment >= earlier.since for moment in (seen.started_at, seen.ended_at)):
        return False
    if not earlier.missed_polls:
        return True
    has_moved = any(moment and moment > earlier.seen_at for moment in (seen.scheduled_at, seen.queued_at))
    if seen.state == earlier.state and not has_moved:
        return True
    # It moved while out of sight. If it was queued and has not run, that was a requeue.
    is_resumed = seen.started_at is not None and seen.ended_at is None
    return earlier.state == "queued" and not is_resumed


@dataclass
class WaitingAttempt:
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    try_number: int
    state: str
    resource: str  # Its pool if it is scheduled, and its queue if it is queued.
    since: float


def follow(seen: Sighting, earlier: Wait | None, now: float) -> WaitingAttempt:
    """Where the attempt waits and since when. Airflow's requeue of a stuck task does not reset that."""
    state = seen.state
    if earlier and earlier.state in ("queued", seen.state):
        state = earlier.state
        since = earlier.since
    elif state == "scheduled":
        since = seen.scheduled_at or now
    else:
        since = seen.queued_at or now
    return WaitingAttempt(
        dag_id=seen.dag_id,
        run_id=seen.run_id,
        task_id=seen.task_id,
        map_index=seen.map_index,
        try_number=seen.try_number,
        state=state,
        resource=seen.pool if state == "scheduled" else seen.queue,
        since=min(since, now),
    )


def last_starts(
    waiting: Mapping[str, WaitingAttempt], listed: Iterable[Sighting], started: Iterable[Sighting]
) -> dict[Key, float]:
    """When each pool last admitted an attempt, and each queue last started one."""
    latest: dict[Key, float] = {}

    def note(key: Key, moment: float) -> None:
        latest[key] = max(moment, latest.get(key, moment))

    for seen in listed:
        attempt = waiting.get(seen.key)
        if attempt and attempt.state == "queued":
            note(("scheduled", seen.pool), attempt.since)
    for seen in started:
        # Airflow gives a start to a task that it fails as stuck, and to one that takes the empty shortcut.
        if seen.queued_at and seen.started_at and seen.started_at != seen.ended_at:
            note(("scheduled", seen.pool), seen.queued_at)
            note(("queued", seen.queue), seen.started_at)
    return latest
