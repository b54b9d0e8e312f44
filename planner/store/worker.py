"""The process that runs background jobs."""

import os
import subprocess
import sys
import threading
import time

from huey.contrib.djhuey import HUEY

from planner.plan.schema import Plan
from planner.store import timers  # noqa: F401  Importing it registers the timers.

THREADS = 6
PAUSE_BEFORE_RESTART = 3


def work(until_input_ends: bool = False) -> None:
    if until_input_ends:
        threading.Thread(target=_exit_with_parent, daemon=True).start()
    threading.Thread(target=_warm_up, daemon=True).start()
    # Threads, because forking is unsafe beside Polars. The heavy work releases the interpreter lock.
    HUEY.create_consumer(workers=THREADS, worker_type="thread", max_delay=0.5).run()


def _warm_up() -> None:
    """Compile or load the simulation now, so that the first forecast need not."""
    from planner.forecast.simulation import Simulator

    Simulator(0, 1, 1, 1).forecast(Plan())


def _exit_with_parent() -> None:
    while os.read(0, 1):
        pass
    os._exit(0)


def keep_one_running() -> None:
    """The worker's input is a pipe from this process, so it ends however this process does."""
    while True:
        command = [sys.executable, "-m", "planner", "worker", "--until-input-ends"]
        with subprocess.Popen(command, stdin=subprocess.PIPE) as worker:
            worker.wait()
        time.sleep(PAUSE_BEFORE_RESTART)
