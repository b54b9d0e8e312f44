"""Where each task's latest attempts were, and whether they got to run."""

from dataclasses import dataclass

import polars as pl
from polars import col

from planner.history.runs import HAS_SUCCEEDED, RUN, WAS_REACHED

# Every attempt waits a little. One that has waited for this many seconds is stuck.
STUCK_AFTER = 120
TASK = ["dag_id", "task_id"]


@dataclass(slots=True)
class Attempt:
    pool: str | None
    pool_slots: int | None
    queue: str | None
    at: float  # When it was queued, or else scheduled or started.
    run_began: float  # Its pool and queue may have been set as early as this.
    succeeded: bool

    @property
    def place(self) -> tuple[str | None, int | None, str | None]:
        return self.pool, self.pool_slots, self.queue


@dataclass(slots=True)
class Latest:
    """One task's latest attempts."""

    attempt: Attempt  # Of its latest run. One that is waiting comes before one that has run.
    started: Attempt | None = None  # The last that got to run.
    stuck_at: float | None = None  # The `at` of the last that is stuck, or that ended without starting.
    is_polled: bool = False  # The poller saw some of this, so stored history may not have it.

    @property
    def is_stuck(self) -> bool:
        if self.stuck_at is None:
            return False
        return self.started is None or self.stuck_at > self.started.at

    def updated_by(self, new: "Latest") -> "Latest":
        """The later of each. Between two views of one attempt, the new one."""
        attempt = _later(self.attempt, new.attempt)
        started = _later(self.started, new.started) if self.started else new.started
        stuck_at = max(self.stuck_at or 0, new.stuck_at or 0) or None
        both = Latest(attempt, started, stuck_at, new.is_polled)
        both.is_polled = both != new or new.is_polled
        return both


def _later(earlier: Attempt, new: Attempt | None) -> Attempt:
    if new is None or new.at < earlier.at:
        return earlier
    return new


def latest_attempts(attempts: pl.DataFrame, now: float) -> dict[str, Latest]:
    """By dag_id/task_id."""
    never_started = col("started_at").is_null() & ~HAS_SUCCEEDED
    rows = (
        attempts.lazy()
        .filter(WAS_REACHED)
        .with_columns(
            at=pl.coalesce("queued_at", "scheduled_at", "started_at", "seen_at"),
            succeeded=HAS_SUCCEEDED,
            never_started=never_started,
        )
        .filter(col("at").is_not_null())
        .with_columns(run_began=pl.min_horizontal("scheduled_at", "at").min().over(RUN))
    )
    attempt = pl.struct("pool", "pool_slots", "queue", "at", "run_began", "succeeded")
    is_waiting = col("never_started") & col("ended_at").is_null()
    # Airflow 2 does not say when a task was scheduled, so that wait may be of any length.
    is_long_wait = ((now - pl.coalesce("queued_at", "scheduled_at")).abs() > STUCK_AFTER).fill_null(True)
    is_stuck = col("never_started") & (col("ended_at").is_not_null() | is_long_wait)

    of_latest_run = rows.filter(col("run_began") == col("run_began").max().over(TASK))
    last = of_latest_run.sort(is_waiting, "at").group_by(TASK).agg(attempt=attempt.last())
    started = rows.filter(~col("never_started")).group_by(TASK).agg(started=attempt.get(col("at").arg_max()))
    stuck = rows.filter(is_stuck).group_by(TASK).agg(stuck_at=col("at").max())
    tasks = last.join(started, TASK, how="left").join(stuck, TASK, how="left").sort(col(TASK).cast(pl.String))

    found = {}
    for dag_id, task_id, last_attempt, last_started, stuck_at in tasks.collect().iter_rows():
        latest = Latest(Attempt(**last_attempt), stuck_at=stuck_at)
        if last_started:
            latest.started = Attempt(**last_started)
        found[f"{dag_id}/{task_id}"] = latest
    return found
