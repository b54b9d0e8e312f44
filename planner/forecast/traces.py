"""The attempts of one replication, as history and as timelines."""

import numpy as np
import polars as pl

from planner.forecast.kernel.records import NEVER, Column, Table
from planner.forecast.kernel.states import Outcome, RunKind
from planner.forecast.kernel.world import Attempt, World
from planner.forecast.replications import replicate
from planner.forecast.results.forecast import Timeline
from planner.forecast.summary import run_id
from planner.forecast.tables import Tables
from planner.forecast.totals import Totals
from planner.history import attempts

MOST_BARS = 60


def _log(world: World) -> Table[Attempt]:
    return world.log[: world.clock[0].logged]


def first_replication(tables: Tables, seed: int) -> pl.DataFrame:
    """Its attempts, as if they were history."""
    world = replicate(tables, seed, 0, traced=True)
    log = _log(world)
    tasks = tables.deployment.tasks

    def by_attempt(by_task: list[str | None]) -> pl.Series:
        return pl.Series(by_task, dtype=pl.String).cast(pl.Categorical).gather(log["task"].copy())

    runs, run_of_attempt = np.unique(log["run"], return_inverse=True)
    is_mapped = world.tasks["width"][log["task"]] > 1
    columns = {
        "dag_id": by_attempt([task.dag.dag_id for task in tasks]),
        "run_id": pl.Series([run_id(tables, run) for run in runs], dtype=pl.String).gather(run_of_attempt),
        "task_id": by_attempt([task.task_id for task in tasks]),
        "map_index": np.where(is_mapped, log["map_index"], -1),
        "try_number": log["attempt"].copy(),
        "state": _states(log),
        "pool": by_attempt([task.lane.pool.resource if task.lane else None for task in tasks]),
        "pool_slots": np.array([task.pool_slots for task in tasks], np.int32)[log["task"]],
        "queue": by_attempt([task.lane.route.queue if task.lane else None for task in tasks]),
    }
    for name in attempts.TIMES:
        columns[name] = np.where(log[name] == NEVER, np.nan, log[name] + tables.window.start)
    frame = pl.DataFrame(columns).with_columns(pl.col(attempts.TIMES).fill_nan(None))
    frame = frame.sort("scheduled_at", maintain_order=True).cast(attempts.SCHEMA)
    return attempts.clean(frame, seen_at=tables.window.start + world.clock[0].now)


def _states(log: Table[Attempt]) -> pl.Series:
    """An attempt has the first of these states whose condition holds."""
    conditions = {
        "success": log["outcome"] == Outcome.SUCCESS,
        "failed": log["outcome"] == Outcome.FAILED,
        "scheduled": log["queued_at"] == NEVER,
        "queued": log["started_at"] == NEVER,
        "running": np.ones(len(log), bool),
    }
    first_that_holds = np.select(list(conditions.values()), range(len(conditions)))
    return pl.Series(list(conditions)).gather(first_that_holds)


def timelines(totals: Totals, seed: int) -> dict[str, Timeline]:
    """For each DAG, the attempts of its slowest run in the first replication."""
    tables = totals.tables
    world = replicate(tables, seed, 0, traced=_slowest_run_of_each_dag(totals))
    log = _log(world)
    log = log[np.lexsort((log["started_at"], log["scheduled_at"], log["run"]))]
    run_indexes, firsts, sizes = np.unique(log["run"], return_index=True, return_counts=True)
    by_dag = {}
    for index, first, size in zip(run_indexes.tolist(), firsts.tolist(), sizes.tolist(), strict=True):
        run = world.runs[index]
        dag_id = tables.deployment.dags[run.dag].dag_id
        by_dag[dag_id] = _timeline(tables, run.due, log[first : first + size])
    return by_dag


def _slowest_run_of_each_dag(totals: Totals) -> Column:
    """A mask over the runs. A backfill's run is chosen only if its DAG has no other."""
    runs = totals.tables.runs
    slowest_first = np.lexsort((-totals.runs.first_lengths, runs["kind"] == RunKind.BACKFILL))
    _, first_of_each_dag = np.unique(runs["dag"][slowest_first], return_index=True)
    chosen = np.zeros(len(runs), bool)
    chosen[slowest_first[first_of_each_dag]] = True
    return chosen


def _timeline(tables: Tables, due: float, log: Table[Attempt]) -> Timeline:
    sample = log[np.linspace(0, len(log) - 1, min(len(log), MOST_BARS)).astype(int)]
    chart_end = max(tables.window.seconds, due + 3600)
    columns = []
    for name in attempts.TIMES:
        times = sample[name]
        if (times == NEVER).any():
            times = np.minimum(times, chart_end)
        columns.append(times - due)
    return Timeline(
        due=tables.window.start + due,
        attempts=len(log),
        names=[_label(tables, attempt) for attempt in sample],
        times=np.column_stack(columns).round(1).tolist(),
    )


def _label(tables: Tables, row: Attempt) -> str:
    task = tables.deployment.tasks[row.task]
    label = task.task_id
    if task.width > 1:
        label += f" [{row.map_index}]"
    if row.attempt > 1:
        label += f", try {row.attempt}"
    return label
