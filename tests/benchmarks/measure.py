"""Timing for the benchmarks."""

import subprocess
import sys
import time
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    cpu_seconds: float  # Over all of its threads.


# A child's peak memory starts from its parent's, so a small process stands between.
MEASURING = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stderr=subprocess.DEVNULL).pid, 0)
costs = time.perf_counter() - start, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime
print(os.waitstatus_to_exitcode(status), *costs, file=sys.stderr)
"""


def run(command, repeats=1, **options):
    """The best wall time of a whole process, with its peak memory and CPU time."""
    costs = []
    for _ in range(repeats):
        options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE} | options
        status, *cost = map(
            float, subprocess.run([sys.executable, "-c", MEASURING, *command], **options).stderr.split()
        )
        assert status in (0, 1), command
        costs.append(Cost(*cost))
    return min(costs)


def timed(work, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
