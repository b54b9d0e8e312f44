"""The forecast's accuracy and speed: `python -m tests.benchmarks.forecast`."""

import json
import statistics
import tempfile
import time
from pathlib import Path

from planner.forecast.simulation import Simulator
from planner.plan.read import validate
from tests.benchmarks.measure import run, timed
from tests.forecast import simpy_model
from tests.forecast.accuracy import errors
from tests.helpers import dag, document, task
from tests.servers import SLOTWISE

START = 1798761600


def accuracy():
    finishes, waits = zip(*(errors(seed) for seed in range(20)), strict=True)
    for name, values in (("run finish times", finishes), ("mean waits", waits)):
        print(f"Error of {name}: {statistics.mean(values):.1%} on average over 20 seeds, {max(values):.1%} at worst")


def speed():
    plan = simpy_model.workload(dags=1000, tasks=20, pools=20, slots=10, workers=40)
    started = time.perf_counter()
    waits = simpy_model.simulate(validate(plan), START, 7, 1)
    simpy_rate = sum(map(len, waits.values())) / 2 / (time.perf_counter() - started)
    print(f"SimPy, one replication: {simpy_rate:,.0f} attempts a second")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "plan.json").write_text(json.dumps(plan))
        for replications in (20, 80):
            with (output := Path(folder) / "out.json").open("w") as file:
                cost = run(
                    [*SLOTWISE, "forecast", path, "--replications", str(replications), "--format", "json"], stdout=file
                )
            rate = json.loads(output.read_text())["attempts"] / cost.seconds
            print(
                f"slotwise forecast, {replications} replications: {cost.seconds:.1f} s, {cost.megabytes:.0f} MB, "
                f"{rate:,.0f} a second ({rate / simpy_rate:.0f} times)"
            )


def backlog():
    for waiting in (100, 100_000):
        tasks = [task(f"t{n}", pool="p", duration={"median": 5, "p95": 9}, priority_weight=n % 7) for n in range(100)]
        runs = {"runs": 2000, "max_active_runs": waiting // 100}
        plan = validate(
            document(dag("d", *tasks, max_active_tasks=100), pools={"p": 20}, backfills=[{"dag_id": "d", **runs}])
        )
        seconds = timed(lambda plan=plan: Simulator(START, 1, 10, 1).forecast(plan), repeats=3)
        print(f"With a backlog of {waiting:,}: {seconds / 2:.2f} microseconds an attempt")


if __name__ == "__main__":
    accuracy()
    speed()
    backlog()
