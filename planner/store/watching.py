"""Starting polls, syncs and timers when they are due.

Each gets a thread of its own. They mostly wait, and in a fixed pool a few Airflows that hang would take every thread.
Any number of workers can do this at once, because polls and jobs are claimed in the database.
"""

import logging
import threading
import time
from collections.abc import Callable, Hashable
from functools import partial

from django.db import Error, close_old_connections, connection
from huey.contrib.djhuey import HUEY

from planner.alerts.ages import STEP
from planner.store import jobs, models, timers

log = logging.getLogger(__name__)
TICK = 0.25
PAUSE_AFTER_ERROR = 5
MOST_SYNCS_AT_ONCE = 16  # Each holds a whole deployment in memory.
# Starting a few at a time spreads polls out, so that they do not all need a database connection at once.
NEW_POLLS_PER_TICK = 2


def forever(*steps: Callable[[], None]) -> None:
    while True:
        try:
            for step in steps:
                step()
        except Error as error:
            log.warning("Could not look for work: %s", error)
            connection.close()
            time.sleep(PAUSE_AFTER_ERROR)
        close_old_connections()
        time.sleep(TICK)


class _Starter:
    def __init__(self) -> None:
        self.running: set[Hashable] = set()

    def start(self, key: Hashable, work: Callable[[], object]) -> None:
        self.running.add(key)
        threading.Thread(target=self._run, args=[key, work], daemon=True).start()

    def _run(self, key: Hashable, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception:
            log.exception("%s: %s failed", type(self).__name__, key)
            time.sleep(PAUSE_AFTER_ERROR)  # It may still be due, and would otherwise start again at once.
        finally:
            self.running.discard(key)
            connection.close()


class Polls(_Starter):
    def __init__(self) -> None:
        super().__init__()
        self.next_turn: dict[int, float] = {}

    def start_due(self) -> None:
        now = time.monotonic()
        due = []
        polled = models.Connection.objects.filter(poll=True).order_by("next_poll_at")
        for pk, url, next_poll_at in polled.values_list("pk", "url", "next_poll_at"):
            is_due = next_poll_at == timers.AT_ONCE or now >= self.next_turn.get(pk, now)
            # A corrected address need not wait for the poll that hangs on the old one.
            if is_due and (pk, url) not in self.running:
                due.append((pk, url))
        for pk, url in due[:NEW_POLLS_PER_TICK]:
            self.next_turn[pk] = now + STEP
            self.start((pk, url), partial(timers.poll, pk))


class Syncs(_Starter):
    def start_due(self) -> None:
        queued = models.Job.objects.filter(kind="sync", status="queued").order_by("id")
        for pk in queued.values_list("pk", flat=True):
            if pk not in self.running and len(self.running) < MOST_SYNCS_AT_ONCE:
                self.start(pk, partial(jobs.perform, pk))


class Timers(_Starter):
    """Runs the periodic tasks. Huey's own scheduler would put them in the queue, behind the long jobs."""

    def __init__(self) -> None:
        super().__init__()
        self.minute: int | None = None

    def start_due(self) -> None:
        minute = int(time.time() // 60)
        if minute == self.minute:
            return
        self.minute = minute
        for task in HUEY.read_periodic(None):
            if task.name not in self.running:
                self.start(task.name, task.execute)
