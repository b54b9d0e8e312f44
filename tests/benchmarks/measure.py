"""Timing for the benchmarks."""

import os
import subprocess
import sys
import time
from typing import NamedTuple

SLOTWISE = [sys.executable, "-m", "planner"]


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def run(command, repeats=1, **options):
    """The best wall time of a whole process, and its peak memory."""
    costs = []
    for _ in range(repeats):
        start = time.perf_counter()
        process = subprocess.Popen(command, **{"stdout": subprocess.DEVNULL} | options)
        _, status, usage = os.wait4(process.pid, 0)
        assert os.waitstatus_to_exitcode(status) in (0, 1), command
        costs.append(Cost(time.perf_counter() - start, usage.ru_maxrss / 1024))
    return min(costs)


def timed(work, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
