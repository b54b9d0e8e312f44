"""The gauges that Airflow lacks, kept up from polls of its waiting attempts."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

AGE, WAITING, SINCE_START = (
    "slotwise_oldest_waiting_seconds",
    "slotwise_waiting_attempts",
    "slotwise_since_last_start_seconds",
)
POLL_AGE, POLL_OK = "slotwise_poll_age_seconds", "slotwise_poll_success"
HELP = {
    AGE: "Age of the oldest waiting attempt: by pool in scheduled, by queue in queued.",
    WAITING: "Attempts that are waiting.",
    SINCE_START: "Time since an attempt last got through, or since polling began.",
    POLL_AGE: "Time since the last poll that succeeded. The other gauges are as of that poll.",
    POLL_OK: "Whether the last poll succeeded.",
}
Key = tuple[str, str]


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


def follow(seen: Sighting, earlier: Wait | None, now: float) -> dict[str, Any]:
    """Where the attempt waits and since when. Airflow's requeue of a stuck task does not reset that."""
    state, since = seen.state, (seen.scheduled_at if seen.state == "scheduled" else seen.queued_at) or now
    if earlier and earlier.state in ("queued", seen.state):
        state, since = earlier.state, earlier.since
    names = {name: getattr(seen, name) for name in ("dag_id", "run_id", "task_id", "map_index", "try_number")}
    return names | {
        "state": state,
        "resource": seen.pool if state == "scheduled" else seen.queue,
        "since": min(since, now),
    }


def last_starts(
    waiting: Iterable[Mapping[str, Any]], pools: Mapping[str, str], started: Iterable[Sighting]
) -> dict[Key, float]:
    """When each pool last admitted an attempt, and each queue last started one."""
    moments: list[tuple[Key, float | None]] = [
        (("scheduled", pools[row["key"]]), row["since"]) for row in waiting if row["state"] == "queued"
    ]
    for seen in started:
        # Airflow gives a start to a task that it fails as stuck, and to one that takes the empty shortcut.
        if seen.queued_at and seen.started_at and seen.started_at != seen.ended_at:
            moments += [(("scheduled", seen.pool), seen.queued_at), (("queued", seen.queue), seen.started_at)]
    return {key: moment for key, moment in sorted(moments, key=lambda pair: pair[1] or 0) if moment}


def _line(name: str, value: float, **labels: str) -> str:
    escaped = {key: text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") for key, text in labels.items()}
    number = "+Inf" if value == float("inf") else f"{value:.1f}"
    return name + "{" + ",".join(f'{key}="{text}"' for key, text in escaped.items()) + "} " + number


def exposition(plan: str, gauges: list[Mapping[str, Any]], poll_age: float, poll_ok: bool) -> Iterator[str]:
    fields = {AGE: "oldest_s", WAITING: "waiting", SINCE_START: "since_start_s"}
    for name, description in HELP.items():
        yield from (f"# HELP {name} {description}", f"# TYPE {name} gauge")
        if name in fields:
            yield from (
                _line(name, g[fields[name]], plan=plan, state=g["state"], resource=g["resource"]) for g in gauges
            )
        else:
            yield _line(name, poll_age if name == POLL_AGE else poll_ok, plan=plan)
