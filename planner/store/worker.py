"""The process that runs background jobs."""

import os
import subprocess
import sys
import threading

from huey.contrib.djhuey import HUEY

from planner.plan.schema import Plan
from planner.store import timers  # noqa: F401  Importing it registers the timers.

THREADS = 6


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


def start_beside_server() -> "subprocess.Popen[bytes]":
    """Its input is a pipe from this process, so it ends however this process does."""
    return subprocess.Popen([sys.executable, "-m", "planner", "worker", "--until-input-ends"], stdin=subprocess.PIPE)
