"""History: one row for each attempt at a task. Times are seconds since the epoch."""

from dataclasses import dataclass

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
# Where Airflow 3.4 keeps an attempt that is mapped or in a loop. Iterations of a loop differ in nothing else.
REGION = pl.Schema({"region_id": pl.Categorical(), "region_index": pl.Int32()})
WITH_REGIONS = pl.Schema({**SCHEMA, **REGION})
UNFINISHED = ["scheduled", "queued", "running", "deferred", "up_for_reschedule", "restarting", "awaiting_input"]
FAILED = ["failed", "up_for_retry"]
STATES = [*UNFINISHED, *FAILED, "success", "skipped", "upstream_failed", "removed", "shutdown"]
# Each wait: the column that names its resource, and the times at which it begins and ends.
WAITS = {"scheduled": ("pool", "scheduled_at", "queued_at"), "queued": ("queue", "queued_at", "started_at")}
INSTANT = 0.001
# Equal for the rows of one attempt. An export cannot always tell a map index from an iteration, but it has the region.
IDENTITY = pl.struct(
    "dag_id", "run_id", "task_id", "try_number", "region_id", index=pl.coalesce("region_index", "map_index")
).hash()
# Equal for rows that say the same of an attempt, to the microsecond.
CONTENT = pl.struct("state", "pool", "pool_slots", "queue", (col(TIMES) * 1e6).round().cast(pl.Int64)).hash()


def none() -> pl.DataFrame:
    return clean(pl.DataFrame(schema=SCHEMA))


def with_regions(rows: pl.DataFrame) -> pl.DataFrame:
    """Most sources have no regions, and nor has history that version 0.1 stored."""
    if "region_id" in rows.columns:
        return rows
    blank = [pl.lit(None, kind).alias(name) for name, kind in REGION.items()]
    return rows.select(*COLUMNS, *blank, pl.exclude(COLUMNS))


def clean(rows: pl.DataFrame, seen_at: float | None = None) -> pl.DataFrame:
    """Corrected rows, one for each attempt."""
    return newest(corrected(rows, seen_at))


def corrected(rows: pl.DataFrame, seen_at: float | None = None) -> pl.DataFrame:
    """Undo what Airflow's overwritten timestamps would misstate.

    Unfinished attempts get `seen_at`, the last time at which they are known to have been so.
    """
    rows = with_regions(rows)
    state = col("state")
    instant = col("ended_at") - col("started_at") < INSTANT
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
    return cleaned.with_columns(seen_at=pl.when(col("ended_at").is_null()).then(last))


def newest(attempts: pl.DataFrame) -> pl.DataFrame:
    """Of the rows for one attempt, the one that has got furthest; between equals, the last."""
    attempts = place_in_regions(attempts)
    identity = attempts.select(IDENTITY).to_series()
    if identity.n_unique() == len(identity):
        return attempts
    return attempts.filter(_is_furthest(attempts, identity))


def _is_furthest(attempts: pl.DataFrame, identity: pl.Series) -> pl.Series:
    progress = attempts.select("seen_at", has_ended=col("ended_at").is_not_null(), identity=identity).with_row_index()
    ordered = progress.sort("has_ended", "seen_at", maintain_order=True)
    return ordered.select("index", is_last=col("identity").is_last_distinct()).sort("index")["is_last"]


def place_in_regions(attempts: pl.DataFrame) -> pl.DataFrame:
    """Give a row that has no region that of another row for the same attempt, so that the two count as one."""
    attempts = with_regions(attempts)
    if attempts["region_id"].null_count() in (0, len(attempts)):
        return attempts
    one_try = ["dag_id", "run_id", "task_id", "try_number"]
    indexed = attempts.lazy().with_row_index("row")
    bare = indexed.filter(col("region_id").is_null()).select("row", *KEY, "started_at", "ended_at")
    regional = indexed.filter(col("region_id").is_not_null())
    # A source without regions knows the attempt by its region's index, or by none at all.
    candidates = pl.concat(
        regional.select(*one_try, *REGION, map_index=index, true_index="map_index", start="started_at")
        for index in (col("region_index"), pl.lit(-1, pl.Int32))
    )
    apart = (col("started_at") - col("start")).abs()
    is_unfinished_iteration = col("ended_at").is_null() & (col("true_index") == -1)
    is_same = (col("map_index") >= 0) | (apart < 1) | is_unfinished_iteration
    nearest = bare.join(candidates, KEY).filter(is_same).sort(apart, nulls_last=True).unique("row", keep="first")
    found = nearest.select("row", found_id="region_id", found_index="region_index", true_index="true_index")
    placed = indexed.join(found, "row", how="left", maintain_order="left").with_columns(
        region_id=pl.coalesce("region_id", "found_id"),
        region_index=pl.coalesce("region_index", "found_index"),
        map_index=pl.coalesce("true_index", "map_index"),
    )
    return placed.select(attempts.columns).collect()


@dataclass
class Overlay:
    attempts: pl.DataFrame
    replaced: int  # Earlier rows that gave way to a later one which says something else.
    outdated: int  # Later rows that were left out, as the earlier one had got further.


def overlay(earlier: pl.DataFrame, later: pl.DataFrame) -> Overlay:
    """Two sets of attempts as one. Dropped rows are counted, unless they only repeat one that was kept."""
    if earlier.is_empty():
        return Overlay(later, 0, 0)
    both = place_in_regions(pl.concat([with_regions(earlier), with_regions(later)]))
    marks = both.select(identity=IDENTITY, content=CONTENT, is_later=pl.int_range(pl.len()) >= len(earlier))
    is_kept = _is_furthest(both, marks["identity"])
    lost = marks.filter(~is_kept).join(marks.filter(is_kept), ["identity", "content"], how="anti")
    outdated = len(lost.filter("is_later"))
    return Overlay(both.filter(is_kept), len(lost) - outdated, outdated)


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
    """The columns of a history file. Those of the region follow only if some attempt has one."""
    has_regions = with_regions(attempts)["region_id"].is_not_null().any()
    columns = list(WITH_REGIONS) if has_regions else COLUMNS
    moments = [pl.from_epoch((col(name) * 1e6).round().cast(pl.Int64), "us") for name in TIMES]
    return attempts.select(columns).with_columns(moment.dt.to_string("%Y-%m-%dT%H:%M:%S%.6fZ") for moment in moments)
