"""What history shows that can be understood only beside the plan. It is kept, so either may be imported first."""

import time

import polars as pl

from planner.history.latest import latest_attempts
from planner.history.runs import mean_iterations, paths_of_runs
from planner.layers.drift import latest_of
from planner.layers.layer import Layer
from planner.plan.parts import Data
from planner.serializing import as_json
from planner.sources.learning import WORTH_UPDATING


def add_evidence(layer: Layer, attempts: pl.DataFrame, earlier: Layer | None) -> None:
    """`attempts` is all of history, and `layer` its new reading."""
    now = time.time()
    if earlier:
        layer.evidence = dict(earlier.evidence)
    for dag_id, paths in sorted(paths_of_runs(attempts, now).items()):
        layer.evidence["dag", dag_id] = as_json(paths)

    iterations = {f"{dag_id}/{task_id}": mean for (dag_id, task_id), mean in mean_iterations(attempts).items()}
    for name, latest in latest_attempts(attempts, now).items():
        ref = "task", name
        known = latest_of(layer, ref)
        if known and known.is_polled:
            latest = known.updated_by(latest)
        layer.evidence[ref] = as_json(latest)
        _learn_iterations(layer.learnt[ref], iterations.get(name))


def _learn_iterations(learnt: Data, mean: float | None) -> None:
    earlier = learnt.get("iterations")
    if mean is None:
        learnt.pop("iterations", None)
    elif earlier is None or abs(mean - earlier) > WORTH_UPDATING * earlier:
        learnt["iterations"] = round(mean, 2)
