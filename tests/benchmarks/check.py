"""`slotwise check` on each shape, as JSON and as YAML: `python -m tests.benchmarks.check [--shape S] [--tasks N]`."""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import median

from planner.plan.write import to_yaml
from tests.benchmarks.measure import run
from tests.benchmarks.shapes import SHAPES, generate
from tests.servers import SLOTWISE

REPEATS = 3


def measure(shape, tasks, folder):
    plan = generate(shape, tasks)
    for form, content in (("json", json.dumps(plan)), ("yaml", to_yaml(plan))):
        path = folder / f"plan.{form}"
        path.write_text(content)
        costs = [run([*SLOTWISE, "check", path]) for _ in range(REPEATS)]
        seconds = median(cost.cpu_seconds for cost in costs)
        print(f"{shape:14}{tasks:9,} tasks  {form}  {seconds:6.1f} CPU s  {costs[0].megabytes:6.0f} MB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--shape", choices=SHAPES, action="append")
    parser.add_argument("--tasks", type=int, action="append")
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for shape in chosen.shape or SHAPES:
            for tasks in chosen.tasks or (10_000, 100_000):
                measure(shape, tasks, Path(folder))
