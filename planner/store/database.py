"""Setting up the database, and how long to wait for its locks."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from filelock import FileLock

from planner.store.data_dir import data_dir

MIGRATION_LOCK = 0x5107
BRIEF_WAIT = 0.25
LONGEST_WAIT = 86400


def migrate() -> None:
    """Processes that start together take turns."""
    with ExitStack() as held:
        if connection.vendor == "postgresql":
            _wait_for_locks(connection, LONGEST_WAIT)
            held.enter_context(connection.cursor()).execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
            limit_waiting(connection)
        else:
            held.enter_context(FileLock(data_dir() / "migration.lock", mode=0o600))
        call_command("migrate", verbosity=0)
    connection.close()  # This frees PostgreSQL's lock.


def limit_waiting(connection: Any, **_: Any) -> None:
    """Called for each new connection."""
    _wait_for_locks(connection, settings.LOCK_WAIT)


def _wait_for_locks(connection: Any, seconds: float) -> None:
    setting = "SET lock_timeout" if connection.vendor == "postgresql" else "PRAGMA busy_timeout"
    connection.ensure_connection()
    with connection.wrap_database_errors:
        connection.connection.execute(f"{setting} = {round(seconds * 1000)}")


@contextmanager
def waiting_briefly() -> Iterator[None]:
    """For a write that can be left until later, and must not hold up someone who only reads."""
    _wait_for_locks(connection, BRIEF_WAIT)
    try:
        yield
    finally:
        limit_waiting(connection)
