"""A worker is three processes: one for polls, one for syncs and timers, and one for all other jobs.

Threads would not be enough. Checking a large plan is Python code, and a thread that has to share the interpreter
lock with it is slowed at every read and write, while it may itself be holding SQLite's one write lock.
"""

import logging
import subprocess
import sys
import threading
import time
from collections.abc import Iterable

from django.conf import settings
from django.db import Error, connection
from huey.contrib.djhuey import HUEY

from planner.plan.schema import Plan
from planner.store import jobs, watching

log = logging.getLogger(__name__)
JOB_THREADS = 6
PAUSE_BEFORE_RESTART = 3
# Nobody is waiting at a browser, and giving up throws work away.
EXTRA_PATIENCE = 4


def run_jobs() -> None:
    threading.Thread(target=_warm_up, daemon=True).start()
    # Threads, because forking is unsafe beside Polars. The simulation releases the interpreter lock.
    HUEY.create_consumer(workers=JOB_THREADS, worker_type="thread", max_delay=0.5, periodic=False).run()


def run_syncs() -> None:
    watching.forever(watching.Timers().start_due, watching.Syncs().start_due)


def run_polls() -> None:
    watching.forever(watching.Polls().start_due)


DUTIES = {"jobs": run_jobs, "syncs": run_syncs, "polls": run_polls}


def work(duty: str) -> None:
    settings.LOCK_WAIT *= EXTRA_PATIENCE
    DUTIES[duty]()


def _warm_up() -> None:
    """Compile or load the simulation now, so that the first forecast need not."""
    from planner.forecast.simulation import Simulator

    Simulator(0, 1, 1, 1).forecast(Plan())


def start_processes(duties: Iterable[str] = DUTIES) -> None:
    for duty in duties:
        threading.Thread(target=_keep_running, args=[duty], daemon=True).start()


def _keep_running(duty: str) -> None:
    """The child's input is a pipe from this process, so it ends however this process does, and needs no Ctrl-C."""
    while True:
        command = [sys.executable, "-m", "planner", "worker", "--child", duty]
        with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as child:
            child.wait()
        log.warning("The worker process for %s ended with status %s, and will start again.", duty, child.returncode)
        try:
            jobs.fail_jobs_of(child.pid)
        except Error as error:
            log.warning("Its jobs will be marked as failed later: %s", error)
        connection.close()
        time.sleep(PAUSE_BEFORE_RESTART)
