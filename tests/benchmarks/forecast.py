"""The forecast's accuracy and speed: `python -m tests.benchmarks.forecast`."""

import gc
import json
import statistics
import tempfile
import time
from pathlib import Path

from planner.forecast.simulation import Simulator
from planner.plan.read import validate
from tests.benchmarks.measure import run
from tests.forecast import simpy_model
from tests.forecast.accuracy import errors
from tests.helpers import dag, document, task
from tests.servers import SLOTWISE

START = 1798761600


def accuracy():
    names = "the median run's length", "the worst run's length", "mean waits"
    for name, values in zip(names, zip(*(errors(seed) for seed in range(20)), strict=True), strict=True):
        print(
            f"Error of {name}: {values[1]:.0%} with the default seed, "
            f"{statistics.mean(values):.1%} on average over 20 seeds, {max(values):.1%} at most"
        )


def speed():
    """In processor time, because Slotwise uses every core and SimPy one. Only Slotwise pays for starting up."""
    plan = simpy_model.workload(dags=1000, tasks=20, pools=20, slots=10, workers=40)
    validated = validate(plan)
    gc.set_threshold(2_000_000, 50, 50)  # As the slotwise command does for itself.
    started = time.process_time()
    waits = simpy_model.simulate(validated, START, 7, 1)
    simpy_rate = sum(map(len, waits.values())) / 2 / (time.process_time() - started)
    print(f"SimPy, one replication: {simpy_rate:,.0f} attempts a CPU second")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "plan.json").write_text(json.dumps(plan))
        for replications in (1, 20, 80):
            with (output := Path(folder) / "out.json").open("w") as file:
                cost = run(
                    [*SLOTWISE, "forecast", path, "--replications", str(replications), "--format", "json"], stdout=file
                )
            rate = json.loads(output.read_text())["attempts"] / cost.cpu_seconds
            print(
                f"slotwise forecast, {replications} replications: {cost.cpu_seconds:.1f} CPU s in "
                f"{cost.seconds:.1f} s, {cost.megabytes:.0f} MB, {rate:,.0f} a CPU second "
                f"({rate / simpy_rate:.0f} times)"
            )


def backlog():
    for waiting in (100, 100_000):
        tasks = [task(f"t{n}", pool="p", duration={"median": 5, "p95": 9}, priority_weight=n % 7) for n in range(100)]
        runs = {"runs": 2000, "max_active_runs": waiting // 100}
        plan = validate(
            document(dag("d", *tasks, max_active_tasks=100), pools={"p": 20}, backfills=[{"dag_id": "d", **runs}])
        )
        started = time.process_time()
        attempts = Simulator(START, 1, 30, 1).forecast(plan).result.attempts
        each = (time.process_time() - started) / attempts
        print(f"With a backlog of {waiting:,}: {each * 1e6:.2f} CPU microseconds an attempt")


if __name__ == "__main__":
    accuracy()
    speed()
    backlog()
