"""The forecast of a plan against what a real cluster did with it."""

import csv
import statistics
from collections import defaultdict
from datetime import datetime

from planner.forecast.simulation import Simulator
from planner.forecast.summary import runs_json
from planner.history.profiles import observed_waits
from planner.plan.read import read_plan
from planner.sources.history_file import history_in_file
from tests.helpers import DATA

FOLDER = DATA / "recorded" / "contention"
START = datetime.fromisoformat("2027-01-02T12:36:22.740+00:00").timestamp()


def errors(seed, replications=20):
    """The median error of run finish times, and the summed error of the contended mean waits."""
    forecast = Simulator(START, 0.1, replications, seed).forecast(read_plan((FOLDER / "plan.yaml").read_bytes()))
    real, ours = defaultdict(list), defaultdict(list)
    for run in csv.DictReader((FOLDER / "runs.csv").read_text().splitlines()):
        real[run["dag_id"]].append(
            (run["logical_date"] or run["queued_at"], datetime.fromisoformat(run["ended_at"]).timestamp() - START)
        )
    for run in runs_json(forecast.totals):
        ours[run["dag_id"]].append(datetime.fromisoformat(run["ends"]).timestamp() - START)
    finishes = [
        abs(mine / end - 1) for dag in real for mine, (_, end) in zip(ours[dag], sorted(real[dag]), strict=True)
    ]
    with (FOLDER / "attempts.csv").open("rb") as file:
        observed = {
            (w["state"], w["resource"]): w["mean"]
            for w in observed_waits(history_in_file(file).attempts)
            if w["mean"] > 1
        }
    means = {(wait["state"], wait["resource"]): wait["mean_s"] for wait in forecast.result["waits"]}
    return statistics.median(finishes), sum(abs(means[key] - mean) for key, mean in observed.items()) / sum(
        observed.values()
    )
