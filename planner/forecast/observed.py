"""What a forecast takes from history: the scheduler's delays, and when unscheduled DAGs arrive."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from planner.forecast.ticks import Times

if TYPE_CHECKING:
    import polars as pl

DAY, WEEK = 86400, 7 * 86400
ENOUGH = 20


@dataclass
class Observed:
    scheduler_delay: float | None = None
    start_delay: float | None = None
    run_starts: dict[str, Times] = field(default_factory=dict)
    first: float = 0
    last: float = 0
    waits: list[dict[str, Any]] = field(default_factory=list)

    def arrivals(self, dag_id: str, start: float, end: float) -> Times:
        """The last week of the DAG's runs, or the last day if there is no week, repeated."""
        period = WEEK if self.last - self.first >= WEEK else DAY
        seen = self.run_starts.get(dag_id, np.empty(0))
        phases = (seen[seen > self.last - period] - start) % period
        times = np.sort(np.add.outer(np.arange(start, end, period), phases), axis=None)
        return times[times < end]


def observe(history: "pl.DataFrame | None") -> Observed:
    if history is None or history.is_empty():
        return Observed()
    # Polars is slow to import, and a forecast without history does not need it.
    import polars as pl

    from planner.history import attempts
    from planner.history.profiles import observed_waits

    ordinary = history.filter(~pl.col("run_id").cast(pl.String).str.starts_with("backfill"))
    began = pl.min_horizontal(attempts.TIMES).min().alias("began")
    starts = ordinary.group_by("dag_id", "run_id").agg(began).drop_nulls().group_by("dag_id").agg("began")
    recent = history.tail(200_000)
    ends = recent.select("dag_id", "run_id", "ended_at").drop_nulls().sort("ended_at")
    firsts = recent.filter(pl.col("try_number") == 1).select("dag_id", "run_id", "scheduled_at").drop_nulls()
    after = firsts.sort("scheduled_at").join_asof(
        ends, left_on="scheduled_at", right_on="ended_at", by=["dag_id", "run_id"], check_sortedness=False
    )
    noticed = (after["scheduled_at"] - after["ended_at"]).drop_nulls().to_numpy()
    started = (recent["started_at"] - recent["queued_at"]).drop_nulls().to_numpy()
    return Observed(
        # A task's end falls at a random point in the loop, so it is noticed half a loop later on average.
        scheduler_delay=float(np.clip(2 * np.median(noticed), 0.1, 600)) if len(noticed) >= ENOUGH else None,
        # The quicker starts are those that found a worker free.
        start_delay=float(np.quantile(started[started >= 0], 0.25)) if (started >= 0).sum() >= ENOUGH else None,
        run_starts={dag_id: np.sort(times) for dag_id, times in starts.iter_rows()},
        first=attempts.earliest_time(history) or 0,
        last=attempts.latest_time(history) or 0,
        waits=[
            {key: value for key, value in vars(wait).items() if key != "series"} for wait in observed_waits(history)
        ],
    )
