"""History: one row for each attempt at a task. Times are seconds since the epoch."""

import polars as pl
from polars import col

KEY = ["dag_id", "run_id", "task_id", "map_index", "try_number"]
TIMES = ["scheduled_at", "queued_at", "started_at", "ended_at"]
SCHEMA = pl.Schema(
    {
        "dag_id": pl.Categorical(),
        "run_id": pl.Categorical(),
        "task_id": pl.Categorical(),
        "map_index": pl.Int32(),
        "try_number": pl.Int32(),
        "state": pl.Categorical(),
        "pool": pl.Categorical(),
        "pool_slots": pl.Int32(),
        "queue": pl.Categorical(),
        **dict.fromkeys(TIMES, pl.Float64()),
    }
)
COLUMNS = list(SCHEMA)
UNFINISHED = ["scheduled", "queued", "running", "deferred", "up_for_reschedule", "restarting", "awaiting_input"]
FAILED = ["failed", "up_for_retry"]
STATES = [*UNFINISHED, *FAILED, "success", "skipped", "upstream_failed", "removed", "shutdown"]
# Each wait: the column that names its resource, and the times at which it begins and ends.
WAITS = {"scheduled": ("pool", "scheduled_at", "queued_at"), "queued": ("queue", "queued_at", "started_at")}
INSTANT = 0.001


def none() -> pl.DataFrame:
    return clean(pl.DataFrame(schema=SCHEMA))


def clean(rows: pl.DataFrame, seen_at: float | None = None) -> pl.DataFrame:
    """Undo what Airflow's overwritten timestamps would misstate, and keep one row for each attempt.

    Unfinished attempts get `seen_at`, the last time at which they are known to have been so.
    """
    state, instant = col("state"), col("ended_at") - col("started_at") < INSTANT
    waiting = state.is_in(["scheduled", "queued"]).fill_null(False)
    # These were skipped, failed upstream or took the EmptyOperator shortcut: nothing waited or ran.
    idle = col("scheduled_at").is_null() & col("queued_at").is_null() & instant.fill_null(col("started_at").is_null())
    never_started = waiting | (instant & state.ne_missing("success")).fill_null(False)
    cleaned = rows.filter(waiting | ~idle).with_columns(
        queued_at=pl.when(state.ne_missing("scheduled")).then("queued_at"),
        started_at=pl.when(~never_started).then("started_at"),
        ended_at=pl.when(~state.is_in(UNFINISHED).fill_null(False)).then("ended_at"),
    )
    last = pl.lit(seen_at or latest_time(cleaned), pl.Float64)
    return newest(cleaned.with_columns(seen_at=pl.when(col("ended_at").is_null()).then(last)))


def newest(attempts: pl.DataFrame) -> pl.DataFrame:
    """Of the rows for one attempt, the one that has got furthest; between equals, the last."""
    identity = attempts.select(pl.struct(KEY).hash()).to_series()
    if identity.n_unique() == len(identity):
        return attempts
    repeated = identity.is_duplicated()
    furthest = attempts.filter(repeated).sort(col("ended_at").is_not_null(), "seen_at", maintain_order=True)
    return pl.concat([attempts.filter(~repeated), furthest.unique(KEY, keep="last", maintain_order=True)])


def latest_time(attempts: pl.DataFrame) -> float | None:
    times = [name for name in (*TIMES, "seen_at") if name in attempts.columns]
    return attempts.select(pl.max_horizontal(col(times).max())).item()


def earliest_time(attempts: pl.DataFrame) -> float | None:
    return attempts.select(pl.min_horizontal(col(TIMES).min())).item()


def waits(attempts: pl.DataFrame, state: str) -> pl.LazyFrame:
    """Each wait in a state, as `resource`, `begin` and `end`. One that is not `served` lasts until it was last seen."""
    resource, begin, served_at = WAITS[state]
    # A wait in `scheduled` whose end was not recorded says nothing about its length.
    unrecorded = col(served_at).is_null() & col("started_at").is_not_null()
    return (
        attempts.lazy()
        .filter(col(resource).is_not_null() & ~unrecorded)
        .select(
            resource=col(resource),
            begin=col(begin),
            end=pl.coalesce(served_at, "ended_at", "seen_at"),
            served=col(served_at).is_not_null(),
        )
        .filter(col("end") >= col("begin"))  # A resumed deferral keeps its first start, which is earlier.
    )


def to_csv(attempts: pl.DataFrame) -> pl.DataFrame:
    """The columns of a history file."""
    moments = [pl.from_epoch((col(name) * 1e6).round().cast(pl.Int64), "us") for name in TIMES]
    return attempts.select(COLUMNS).with_columns(m.dt.to_string("%Y-%m-%dT%H:%M:%S%.6fZ") for m in moments)
