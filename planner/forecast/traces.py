"""The attempts of one replication, as history and as timelines."""

from typing import Any

import numpy as np
import polars as pl

from planner.forecast.kernel.records import NEVER
from planner.forecast.kernel.states import Outcome, RunKind
from planner.forecast.kernel.world import Attempt, World
from planner.forecast.replications import replicate
from planner.forecast.summary import run_id
from planner.forecast.tables import Tables
from planner.forecast.totals import Totals
from planner.history import attempts

MOST_BARS = 60


def as_history(tables: Tables, world: World) -> pl.DataFrame:
    log, tasks = world.log[: world.clock[0].logged], tables.deployment.tasks

    def of_task(values: list[Any]) -> pl.Series:
        return pl.Series(values, dtype=pl.String).cast(pl.Categorical).gather(log["task"].copy())

    runs, places = np.unique(log["run"], return_inverse=True)
    unfinished = np.select([log["queued_at"] == NEVER, log["started_at"] == NEVER], [2, 3], 4)
    states = np.select([log["outcome"] == Outcome.SUCCESS, log["outcome"] == Outcome.FAILED], [0, 1], unfinished)
    frame = pl.DataFrame(
        {
            "dag_id": of_task([task.dag.dag_id for task in tasks]),
            "run_id": pl.Series([run_id(tables, run) for run in runs], dtype=pl.String).gather(places),
            "task_id": of_task([task.task_id for task in tasks]),
            "map_index": np.where(world.tasks["width"][log["task"]] > 1, log["map_index"], -1),
            "try_number": log["attempt"].copy(),
            "state": pl.Series(["success", "failed", "scheduled", "queued", "running"]).gather(states),
            "pool": of_task([task.lane and task.lane.pool.resource for task in tasks]),
            "pool_slots": np.array([task.pool_slots for task in tasks], np.int32)[log["task"]],
            "queue": of_task([task.lane and task.lane.route.queue for task in tasks]),
            **{name: np.where(log[name] == NEVER, np.nan, log[name] + tables.window.start) for name in attempts.TIMES},
        }
    )
    ordered = frame.with_columns(pl.col(attempts.TIMES).fill_nan(None)).sort("scheduled_at", maintain_order=True)
    return attempts.clean(ordered.cast(attempts.SCHEMA), seen_at=tables.window.start + world.clock[0].now)


def first_replication(tables: Tables, seed: int) -> pl.DataFrame:
    return as_history(tables, replicate(tables, seed, 0, traced=True))


def timelines(totals: Totals, seed: int) -> dict[str, dict[str, Any]]:
    """For each DAG, the attempts of its slowest run in the first replication, in seconds from when it was due."""
    tables, runs = totals.tables, totals.tables.runs
    slowest_first = np.lexsort((-totals.first_lengths, runs["kind"] == RunKind.BACKFILL))
    traced = np.zeros(len(runs), bool)
    traced[slowest_first[np.unique(runs["dag"][slowest_first], return_index=True)[1]]] = True
    world = replicate(tables, seed, 0, traced)
    log = world.log[: world.clock[0].logged]
    log = log[np.lexsort((log["started_at"], log["scheduled_at"], log["run"]))]
    ids, firsts = np.unique(log["run"], return_index=True)
    found = {}
    for index, first, last in zip(ids, firsts, [*firsts[1:], len(log)], strict=False):
        run, own = world.runs[index], log[first:last]
        shown = own[np.linspace(0, len(own) - 1, min(len(own), MOST_BARS)).astype(int)]
        times = np.column_stack(
            [
                np.minimum(shown[name], max(tables.window.seconds, run.due + 3600))
                if (shown[name] == NEVER).any()
                else shown[name]
                for name in attempts.TIMES
            ]
        )
        found[tables.deployment.dags[run.dag].dag_id] = {
            "due": tables.window.start + run.due,
            "attempts": len(own),
            "names": [_label(tables, row) for row in shown],
            "times": (times - run.due).round(1).tolist(),
        }
    return found


def _label(tables: Tables, row: Attempt) -> str:
    task_id, map_index, attempt = row.task, row.map_index, row.attempt
    task = tables.deployment.tasks[task_id]
    label = task.task_id
    if task.width > 1:
        label += f" [{map_index}]"
    if attempt > 1:
        label += f", try {attempt}"
    return label
