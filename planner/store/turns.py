"""Lets one thread or process at a time work out a plan's demand, so that the others can use its result.

The lock is not the plan's own, so edits and polls go on meanwhile. It ends with its process, however that ends.
It only saves work: whoever cannot get it goes ahead without.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from django.conf import settings
from django.db import OperationalError, connection
from filelock import FileLock

from planner.store.data_dir import data_dir

DEMAND_LOCKS = 0x5108  # The first of the two numbers that name a lock in PostgreSQL.


@contextmanager
def taking_turns(plan_id: int) -> Iterator[None]:
    with ExitStack() as held:
        # Inside a transaction, we may hold the very lock that the other needs to store its result.
        if not connection.in_atomic_block:
            take = _advisory_lock if connection.vendor == "postgresql" else _file_lock
            with suppress(OSError, OperationalError):  # The wait ran out, or the lock's file cannot be made.
                held.enter_context(take(plan_id))
        yield


@contextmanager
def _file_lock(plan_id: int) -> Iterator[None]:
    with FileLock(data_dir() / f"demand-{plan_id}.lock", timeout=settings.LOCK_WAIT, mode=0o600):
        yield


@contextmanager
def _advisory_lock(plan_id: int) -> Iterator[None]:
    """The connection's `lock_timeout` limits the wait."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s, %s)", [DEMAND_LOCKS, plan_id])
    try:
        yield
    finally:
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_unlock(%s, %s)", [DEMAND_LOCKS, plan_id])
