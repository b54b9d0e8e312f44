"""What history says about each task and about each pool and queue."""

from dataclasses import dataclass

import polars as pl
from polars import col

from planner.history.attempts import FAILED, WAITS, waits

HOUR = 3600
MOST_POINTS = 750


@dataclass(slots=True)
class TaskProfile:
    dag_id: str
    task_id: str
    # Where it last ran.
    pool: str | None
    pool_slots: int | None
    queue: str | None
    # Seconds, of the attempts that succeeded.
    median: float | None
    p95: float | None
    width: int  # The most mapped instances in a run, or 0 if it is not mapped.
    failure_rate: float | None


@dataclass
class WaitProfile:
    """The waits in one pool or queue, in seconds."""

    state: str
    resource: str
    samples: int
    unserved: int  # Waits that did not end in a start.
    mean: float
    p50: float
    p95: float
    longest: float
    step: int  # Between the points of the series.
    series: list[list[float]]  # For a chart: each point's time, p50, p95 and longest.


def task_profiles(attempts: pl.DataFrame) -> list[TaskProfile]:
    length = col("ended_at") - col("started_at")
    succeeded = length.filter((col("state").is_null() | (col("state") == "success")) & (length >= 0))
    latest = pl.max_horizontal("scheduled_at", "queued_at", "started_at").fill_null(0).arg_max()
    profiles = attempts.group_by("dag_id", "task_id").agg(
        col("pool", "pool_slots", "queue").get(latest),
        median=succeeded.median(),
        p95=succeeded.quantile(0.95, "linear"),
        width=col("map_index").max() + 1,
        failure_rate=col("state").is_in(FAILED).filter(length.is_not_null()).mean(),
    )
    in_order = profiles.sort(col("dag_id", "task_id").cast(pl.String))
    return [TaskProfile(**row) for row in in_order.iter_rows(named=True)]


def map_widths(attempts: pl.DataFrame) -> dict[tuple[str, str], dict[int, int]]:
    """For each mapped task, how many runs had each width. A run in which it was never expanded says nothing."""
    mapped = attempts.lazy().filter(col("map_index") >= 0)
    runs = mapped.group_by("dag_id", "task_id", "run_id").agg(width=col("map_index").max() + 1)
    found: dict[tuple[str, str], dict[int, int]] = {}
    for dag_id, task_id, width, number in runs.group_by("dag_id", "task_id", "width").len().collect().iter_rows():
        found.setdefault((dag_id, task_id), {})[width] = number
    return found


def observed_waits(attempts: pl.DataFrame) -> list[WaitProfile]:
    length = col("end") - col("begin")
    spread = {"p50": length.median(), "p95": length.quantile(0.95, "linear"), "longest": length.max()}
    found = []
    for state in WAITS:
        rows = waits(attempts, state).collect()
        if rows.is_empty():
            continue
        step = _step(rows.select(col("begin").max() - col("begin").min()).item())
        points = rows.group_by("resource", at=col("begin") // step * step).agg(**spread).sort("at")
        series = points.group_by("resource").agg(series=pl.concat_list("at", *spread))
        summary = rows.group_by("resource").agg(
            **spread, mean=length.mean(), samples=pl.len(), unserved=(~col("served")).sum()
        )
        for row in summary.join(series, "resource").iter_rows(named=True):
            found.append(WaitProfile(state=state, step=step, **row))
    return found


def _step(seconds: float) -> int:
    for step in (10, 60, 600, HOUR, 3 * HOUR, 24 * HOUR):
        if seconds / step <= MOST_POINTS:
            return step
    return 7 * 24 * HOUR
