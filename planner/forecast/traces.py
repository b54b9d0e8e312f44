"""The attempts of one replication, as history and as timelines."""

from typing import Any

import numpy as np
import polars as pl

from planner.forecast.kernel import world as k
from planner.forecast.model import Model
from planner.forecast.replications import replicate
from planner.forecast.summary import run_id
from planner.forecast.totals import Totals
from planner.history import attempts

MOST_BARS = 60


def as_history(model: Model, world: k.World) -> pl.DataFrame:
    log, tasks = world.log[: world.clock[0].logged], model.deployment.tasks

    def of_task(values: list[Any]) -> pl.Series:
        return pl.Series(values, dtype=pl.String).cast(pl.Categorical).gather(log["task"].copy())

    runs, places = np.unique(log["run"], return_inverse=True)
    unfinished = np.select([log["queued_at"] == k.NEVER, log["started_at"] == k.NEVER], [2, 3], 4)
    states = np.select([log["state"] == k.SUCCESS, log["state"] == k.FAILED], [0, 1], unfinished)
    frame = pl.DataFrame(
        {
            "dag_id": of_task([task.dag.spec.dag_id for task in tasks]),
            "run_id": pl.Series([run_id(model, run) for run in runs], dtype=pl.String).gather(places),
            "task_id": of_task([task.spec.task_id for task in tasks]),
            "map_index": np.where(world.tasks["width"][log["task"]] > 1, log["map_index"], -1),
            "try_number": log["attempt"].copy(),
            "state": pl.Series(["success", "failed", "scheduled", "queued", "running"]).gather(states),
            "pool": of_task([task.spec.pool for task in tasks]),
            "pool_slots": world.tasks["weight"][log["task"]],
            "queue": of_task([task.lane and task.lane.route.queue for task in tasks]),
            **{name: np.where(log[name] == k.NEVER, np.nan, log[name] + model.window.start) for name in attempts.TIMES},
        }
    )
    ordered = frame.with_columns(pl.col(attempts.TIMES).fill_nan(None)).sort("scheduled_at", maintain_order=True)
    return attempts.clean(ordered.cast(attempts.SCHEMA), seen_at=model.window.start + world.clock[0].now)


def first_replication(model: Model, seed: int) -> pl.DataFrame:
    return as_history(model, replicate(model, seed, 0, traced=True))


def timelines(totals: Totals, seed: int) -> dict[str, dict[str, Any]]:
    """For each DAG, the attempts of its slowest run in the first replication, in seconds from when it was due."""
    model, runs = totals.model, totals.model.arrivals.runs
    slowest_first = np.lexsort((-totals.first_lengths, runs["kind"] == k.BACKFILL))
    traced = np.zeros(len(runs), bool)
    traced[slowest_first[np.unique(runs["dag"][slowest_first], return_index=True)[1]]] = True
    world = replicate(model, seed, 0, traced)
    log = world.log[: world.clock[0].logged]
    log = log[np.lexsort((log["started_at"], log["scheduled_at"], log["run"]))]
    ids, firsts = np.unique(log["run"], return_index=True)
    found = {}
    for index, own in zip(ids, np.split(log, firsts[1:]), strict=False):
        run = world.runs[index]
        shown = own[np.linspace(0, len(own) - 1, min(len(own), MOST_BARS)).astype(int)]
        times = np.column_stack(
            [
                np.minimum(shown[name], max(model.window.seconds, run.due + 3600))
                if (shown[name] == k.NEVER).any()
                else shown[name]
                for name in attempts.TIMES
            ]
        )
        found[model.deployment.dags[run.dag].spec.dag_id] = {
            "due": model.window.start + run.due,
            "attempts": len(own),
            "names": [_label(model, row) for row in shown[["task", "map_index", "attempt"]].tolist()],
            "times": (times - run.due).round(1).tolist(),
        }
    return found


def _label(model: Model, row: tuple[int, int, int]) -> str:
    spec = model.deployment.tasks[row[0]].spec
    return spec.task_id + f" [{row[1]}]" * (spec.map_count > 1) + f", try {row[2]}" * (row[2] > 1)
