"""Syncing many DAGs, and loading much history: `python -m tests.benchmarks.sources`."""

import argparse
import csv
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from planner.history import attempts
from planner.sources.airflow.client import AT_ONCE, Credentials, connect
from planner.sources.airflow.deployment import read_deployment
from tests.benchmarks.measure import run, timed
from tests.servers import SLOTWISE, environment
from tests.stand_in import TOKEN, StandIn, serving

STORE = """
import sys, django
from planner.cli.app import start_django
start_django()
from planner.sources.files import Upload, read_files
from planner.sources.intake import Intake
from planner.store import edits, plans, sources
intake = Intake(read_files([Upload("history.csv", open(sys.argv[1], "rb"))]))
sources.import_sources(edits.Edit(plans.named("benchmark"), "benchmark"), intake)
"""


def many_dags(count):
    airflow = StandIn()
    model = next(dag for dag in airflow.body("/dags")["dags"] if dag["dag_id"] == "daily_history")
    airflow.body("/dags")["dags"] = [model | {"dag_id": f"dag_{n}"} for n in range(count)]
    for n in range(count):
        airflow.replies[f"/dags/dag_{n}/details", ""] = (
            200,
            airflow.body("/dags/healthy/details") | {"dag_id": f"dag_{n}"},
        )
        airflow.replies[f"/dags/dag_{n}/tasks", ""] = airflow.replies["/dags/checkpoints/tasks", ""]
    airflow.latency = 0.05
    return airflow


def sync(dags):
    def read(at_once):
        with connect(airflow.url, Credentials(TOKEN), at_once) as client:
            read_deployment(client, 0, lambda *_: None)

    with serving(many_dags(dags)) as airflow:
        together, in_turn = timed(lambda: read(AT_ONCE)), timed(lambda: read(1))
    print(f"Sync of {dags:,} DAGs: {together:.1f} s, against {in_turn:.1f} s in turn ({in_turn / together:.1f} times)")


def write_history(path, rows):
    rng = np.random.default_rng(1)
    with path.open("wb") as file:
        for first in range(0, rows, 200_000):
            index = pl.Series(np.arange(first, min(first + 200_000, rows)))
            times = np.cumsum(rng.exponential([[1], [20], [5], [200]], (4, len(index))), axis=0)
            times += time.time() - 86400 * (61 - 60 * index.to_numpy() / rows)
            names = {
                "dag_id": "dag_" + (index // 20 % 2000).cast(str),
                "run_id": "scheduled__2027-01-01T00:00:00+00:00_" + (index // 40_000).cast(str),
                "task_id": "task_" + (index % 20).cast(str),
                "pool": "pool_" + (index % 17).cast(str),
                "queue": "queue_" + (index % 5).cast(str),
            }
            frame = pl.DataFrame(names | dict(zip(attempts.TIMES, times, strict=True)))
            frame = frame.with_columns(map_index=-1, try_number=1, pool_slots=1, state=pl.lit("success"))
            attempts.to_csv(frame).write_csv(file, include_header=not first)


def history(rows):
    with tempfile.TemporaryDirectory() as folder:
        write_history(path := Path(folder) / "history.csv", rows)
        with path.open(newline="") as file:
            bare = timed(lambda: sum(1 for _ in csv.reader(file)))
        print(f"{rows:,} rows, {path.stat().st_size / 2**20:.0f} MB. The csv module reads them in {bare:.1f} s.")
        env = environment(Path(folder) / "data")
        store = [sys.executable, "-c", STORE, path]
        for name, command in (("slotwise import", [*SLOTWISE, "import", path]), ("stored", store), ("again", store)):
            cost = run(command, env=env)
            print(f"  {name}: {cost.seconds:.1f} s ({cost.seconds / bare:.1f} times), {cost.megabytes:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--dags", type=int, default=2000)
    parser.add_argument("--rows", type=int, default=3_000_000)
    options = parser.parse_args()
    if options.rows:
        history(options.rows)
    if options.dags:
        sync(options.dags)
