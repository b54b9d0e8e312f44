"""What history says about each task and about each pool and queue."""

from typing import Any

import polars as pl
from polars import col

from planner.history.attempts import FAILED, WAITS, waits

HOUR = 3600
MOST_POINTS = 750


def task_profiles(attempts: pl.DataFrame) -> list[dict[str, Any]]:
    """For each task: its duration spread, map width and failure rate, and where it last ran."""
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
    return profiles.sort(col("dag_id", "task_id").cast(pl.String)).to_dicts()


def map_widths(attempts: pl.DataFrame) -> dict[tuple[str, str], dict[int, int]]:
    """For each mapped task, how many runs had each width. A run in which it was never expanded says nothing."""
    mapped = attempts.lazy().filter(col("map_index") >= 0)
    runs = mapped.group_by("dag_id", "task_id", "run_id").agg(width=col("map_index").max() + 1)
    found: dict[tuple[str, str], dict[int, int]] = {}
    for dag_id, task_id, width, number in runs.group_by("dag_id", "task_id", "width").len().collect().iter_rows():
        found.setdefault((dag_id, task_id), {})[width] = number
    return found


def observed_waits(attempts: pl.DataFrame) -> list[dict[str, Any]]:
    """For each pool and queue: a summary of its waits, and a series for its chart."""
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
        found += summary.join(series, "resource").with_columns(state=pl.lit(state), step=step).to_dicts()
    return found


def _step(seconds: float) -> int:
    steps = (10, 60, 600, HOUR, 3 * HOUR, 24 * HOUR)
    return next((step for step in steps if seconds / step <= MOST_POINTS), 168 * HOUR)
