"""What a forecast takes from history: the scheduler's delays, and when unscheduled DAGs arrive."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from planner.forecast.results.forecast import WaitInHistory, wait_key
from planner.limits.ticks import Times
from planner.plan.schedule import DAY

# Polars is slow to import, and a forecast without history does not need it. So functions import it themselves.
if TYPE_CHECKING:
    import polars as pl

WEEK = 7 * DAY
ENOUGH_SAMPLES = 20
RECENT_ATTEMPTS = 200_000


@dataclass
class Observed:
    scheduler_delay: float | None = None
    start_delay: float | None = None
    run_starts: dict[str, Times] = field(default_factory=dict)  # By DAG.
    first: float = 0  # When the history begins and ends, in seconds since the epoch.
    last: float = 0
    waits: dict[str, WaitInHistory] = field(default_factory=dict)  # By wait key.

    def arrivals(self, dag_id: str, start: float, end: float) -> Times:
        """The last week of the DAG's runs, or the last day if there is no week, repeated."""
        period = WEEK if self.last - self.first >= WEEK else DAY
        seen = self.run_starts.get(dag_id, np.empty(0))
        offsets = (seen[seen > self.last - period] - start) % period
        period_starts = np.arange(start, end, period)
        times = np.sort(np.add.outer(period_starts, offsets), axis=None)
        return times[times < end]


def observe(history: "pl.DataFrame | None") -> Observed:
    if history is None or history.is_empty():
        return Observed()
    from planner.history import attempts

    recent = history.tail(RECENT_ATTEMPTS)
    return Observed(
        scheduler_delay=_scheduler_delay(recent),
        start_delay=_start_delay(recent),
        run_starts=_run_starts(history),
        first=attempts.earliest_time(history) or 0,
        last=attempts.latest_time(history) or 0,
        waits=_waits(history),
    )


def _scheduler_delay(history: "pl.DataFrame") -> float | None:
    """From the gaps between one task's end and the next task of its run being scheduled."""
    ends = history.select("dag_id", "run_id", "ended_at").drop_nulls().sort("ended_at")
    first_tries = history.filter(try_number=1).select("dag_id", "run_id", "scheduled_at").drop_nulls()
    pairs = first_tries.sort("scheduled_at").join_asof(
        ends, left_on="scheduled_at", right_on="ended_at", by=["dag_id", "run_id"], check_sortedness=False
    )
    gaps = (pairs["scheduled_at"] - pairs["ended_at"]).drop_nulls().to_numpy()
    if len(gaps) < ENOUGH_SAMPLES:
        return None
    # A task's end falls at a random point in the loop, so it is noticed half a loop later on average.
    return float(np.clip(2 * np.median(gaps), 0.1, 600))


def _start_delay(history: "pl.DataFrame") -> float | None:
    waits = (history["started_at"] - history["queued_at"]).drop_nulls().to_numpy()
    waits = waits[waits >= 0]
    if len(waits) < ENOUGH_SAMPLES:
        return None
    # The quicker starts are those that found a worker free.
    return float(np.quantile(waits, 0.25))


def _run_starts(history: "pl.DataFrame") -> dict[str, Times]:
    import polars as pl

    from planner.history import attempts

    ordinary = history.filter(~pl.col("run_id").cast(pl.String).str.starts_with("backfill"))
    began = pl.min_horizontal(attempts.TIMES).min().alias("began")
    by_run = ordinary.group_by("dag_id", "run_id").agg(began).drop_nulls()
    by_dag = by_run.group_by("dag_id").agg("began")
    return {dag_id: np.sort(times) for dag_id, times in by_dag.iter_rows()}


def _waits(history: "pl.DataFrame") -> dict[str, WaitInHistory]:
    from planner.history.profiles import observed_waits

    waits = {}
    for wait in observed_waits(history):
        key = wait_key(wait.state, wait.resource)
        waits[key] = WaitInHistory(mean_s=wait.mean, p95_s=wait.p95, attempts=wait.samples)
    return waits
