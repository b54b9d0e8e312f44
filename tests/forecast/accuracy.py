"""The forecast of a plan against what a real cluster did with it."""

import csv
import statistics
from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from planner.forecast.simulation import Simulator
from planner.forecast.summary import first_runs
from planner.history.profiles import observed_waits
from planner.plan.read import read_plan
from planner.sources.history_file import history_in_file
from tests.helpers import DATA

FOLDER = DATA / "recorded" / "contention"
START = datetime.fromisoformat("2027-01-02T12:36:22.740+00:00").timestamp()


class Errors(NamedTuple):
    median_run: float  # Of each run's length, from when it was triggered to its end.
    worst_run: float
    waits: float  # Summed over the mean waits of the contended pools and queues.


def _seconds(moment):
    return datetime.fromisoformat(moment).timestamp()


def errors(seed, replications=20):
    forecast = Simulator(START, 0.1, replications, seed).forecast(read_plan((FOLDER / "plan.yaml").read_bytes()))
    real, ours = defaultdict(list), defaultdict(list)
    for run in csv.DictReader((FOLDER / "runs.csv").read_text().splitlines()):
        real[run["dag_id"]].append((_seconds(run["queued_at"]), _seconds(run["ended_at"])))
    for run in first_runs(forecast.totals):
        ours[run.dag_id].append(_seconds(run.ends))
    lengths = []
    for dag_id, runs in real.items():
        for forecast_end, (triggered, end) in zip(ours[dag_id], sorted(runs), strict=True):
            lengths.append(abs(forecast_end - end) / (end - triggered))
    with (FOLDER / "attempts.csv").open("rb") as file:
        observed = {(w.state, w.resource): w.mean for w in observed_waits(history_in_file(file).attempts) if w.mean > 1}
    means = {(wait.state, wait.resource): wait.mean_s for wait in forecast.result.waits}
    waits = sum(abs(means[key] - mean) for key, mean in observed.items()) / sum(observed.values())
    return Errors(statistics.median(lengths), max(lengths), waits)
