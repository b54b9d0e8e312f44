"""Keeps a restore and everything else off the same data folder.

Whatever uses the data shares one lock, and a restore takes it alone. The lock is a transaction on an empty SQLite
file, which works wherever the database does and ends with its process, however that ends.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from filelock import FileLock

from planner.plan.problems import BadInput
from planner.store import swap

LOCK_FILE = "in-use.lock"
SECONDS_TO_WAIT = 3  # A server that has just been stopped may need a moment to end.


def _locked(folder: Path, statements: str, refusal: str) -> sqlite3.Connection:
    path = folder / LOCK_FILE
    if not path.exists():  # Opening and closing it again would drop this process's lock.
        os.close(os.open(path, os.O_CREAT, 0o600))
    lock = sqlite3.connect(path, timeout=SECONDS_TO_WAIT, isolation_level=None, check_same_thread=False)
    try:
        lock.executescript(statements)
    except sqlite3.Error as error:
        lock.close()
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise BadInput.because(refusal) from None
        raise
    return lock


def share(folder: Path) -> sqlite3.Connection:
    """Hold the data in place until the result is closed."""
    refusal = f"A backup is being restored into {folder}. Try again when that has ended."
    lock = _locked(folder, "BEGIN; SELECT count(*) FROM sqlite_master", refusal)
    if swap.is_unfinished(folder):
        with FileLock(folder / "migration.lock", mode=0o600):  # Processes that start together take turns.
            swap.undo(folder)
    return lock


@cache
def share_until_exit(folder: Path) -> sqlite3.Connection:
    return share(folder)


@contextmanager
def alone(folder: Path) -> Iterator[None]:
    refusal = f"Slotwise is running on the data in {folder}. Stop every server and worker, then try again."
    with closing(_locked(folder, "PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE", refusal)):
        yield
