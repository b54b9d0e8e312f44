"""What history says about whole runs: which tasks each one reached, and how often its loops went round.

It needs no DAG structure, so it can be kept until that is known.
"""

from dataclasses import dataclass, field

import polars as pl
from polars import col

from planner.history.attempts import TIMES, UNFINISHED

# Older runs are left out once a DAG's runs have gone this many different ways.
MOST_PATHS = 256
# For this many seconds after a task ends, the scheduler may not have got to its children.
SETTLES_AFTER = 60
RUN = ["dag_id", "run_id"]

_is_skipped = col("state").eq_missing("skipped")
_has_worked = col("started_at").is_not_null() & (
    col("queued_at").is_not_null() | (col("ended_at") - col("started_at") >= 1).fill_null(False)
)
_was_passed_over = col("state").is_in(["skipped", "upstream_failed", "removed"]).fill_null(False)
# Airflow gives times to tasks that it skips, too. One that skipped itself was reached all the same.
WAS_REACHED = ~_was_passed_over | _has_worked
HAS_SUCCEEDED = (col("state") == "success").fill_null(col("started_at").is_not_null() & col("ended_at").is_not_null())


@dataclass
class Paths:
    """The different ways that one DAG's runs went. A set of paths is a number in hex, with a bit for each."""

    runs: list[int]  # How many took each path. The first path is the latest run's alone.
    is_latest_settled: bool
    reached: dict[str, str] = field(default_factory=dict)  # For each task, the paths on which it waited or ran.
    ended_well: dict[str, str] = field(default_factory=dict)  # It succeeded, or skipped itself.

    def reaching(self, task_id: str) -> int:
        return int(self.reached.get(task_id, "0"), 16)

    def getting_past(self, task_id: str) -> int:
        return int(self.ended_well.get(task_id, "0"), 16)

    def count(self, paths: int) -> int:
        return sum(runs for index, runs in enumerate(self.runs) if paths >> index & 1)


def paths_of_runs(attempts: pl.DataFrame, now: float) -> dict[str, Paths]:
    reached = attempts.lazy().filter(WAS_REACHED).with_columns(ended_well=HAS_SUCCEEDED | _is_skipped)
    paths = _distinct_paths(reached).collect()
    found: dict[str, Paths] = {}
    by_dag = paths.sort("index").group_by("dag_id").agg("runs", col("last_event").first())
    for dag_id, runs, last_event in by_dag.iter_rows():
        found[dag_id] = Paths(runs, is_latest_settled=abs(now - (last_event or 0)) > SETTLES_AFTER)

    on_paths = reached.join(paths.lazy().select(*RUN, "index"), RUN)
    by_task = on_paths.group_by("dag_id", "task_id").agg(
        reached=col("index").unique(), ended_well=col("index").filter("ended_well").unique()
    )
    for dag_id, task_id, reached_on, ended_well_on in by_task.sort(col("task_id").cast(pl.String)).collect().rows():
        found[dag_id].reached[task_id] = _as_bits(reached_on)
        found[dag_id].ended_well[task_id] = _as_bits(ended_well_on)
    return found


def _distinct_paths(reached: pl.LazyFrame) -> pl.LazyFrame:
    """One run of each path, with the path's index in its DAG and the number of runs that took it."""
    runs = reached.group_by(RUN).agg(
        path=pl.struct("task_id", "ended_well").hash().unique().sum(), last_event=pl.max_horizontal(TIMES).max()
    )
    newest_first = runs.sort("last_event", col("run_id").cast(pl.String), descending=True, nulls_last=True)
    is_latest = pl.int_range(pl.len()).over("dag_id") == 0
    marked = newest_first.with_columns(path=pl.when(~is_latest).then("path"))
    numbered = marked.with_columns(index=col("path").is_first_distinct().cum_sum().over("dag_id") - 1)
    recent = numbered.filter(col("index") < MOST_PATHS)
    return recent.group_by("dag_id", "path").agg(col("run_id", "index", "last_event").first(), runs=pl.len())


def _as_bits(indexes: list[int]) -> str:
    return f"{sum(1 << index for index in indexes):x}"


def mean_iterations(attempts: pl.DataFrame) -> dict[tuple[str, str], float]:
    """For each task that may be in a loop, in how many iterations of a finished run it ran."""
    in_region = attempts.lazy().filter(col("region_id").is_not_null() & (col("region_index") >= 0))
    # A loop's own tasks share its region. A mapped task has a new region in each iteration.
    is_mapped = col("map_index") >= 0
    iteration = pl.struct("region_id", pl.when(~is_mapped).then("region_index")).hash()
    is_unfinished = col("state").is_in(UNFINISHED).fill_null(False)
    finished_loops = in_region.filter((~is_mapped).any().over(RUN) & ~is_unfinished.any().over(RUN))
    runs = finished_loops.filter(WAS_REACHED).group_by(*RUN, "task_id").agg(iterations=iteration.n_unique())
    means = runs.group_by("dag_id", "task_id").agg(col("iterations").mean())
    # A task may have been taken out of its loop since.
    last_region = col("region_id").get(col("started_at").fill_null(0).arg_max())
    latest = attempts.lazy().join(means, ["dag_id", "task_id"], how="semi").group_by("dag_id", "task_id")
    still_in_region = latest.agg(last_region).filter(col("region_id").is_not_null())
    current = means.join(still_in_region, ["dag_id", "task_id"], how="semi").collect()
    return {(dag_id, task_id): mean for dag_id, task_id, mean in current.iter_rows()}
