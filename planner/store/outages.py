"""Why the database cannot be used just now, in words that are safe to show to anyone.

A driver's own message can quote an address, a user name or a stored value, so that goes only to the log.
"""

import errno
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass

import psycopg
from django import db


@dataclass(frozen=True)
class Outage:
    cause: str
    remedy: str
    status: int  # For HTTP.
    retry_after: int | None = None  # Seconds, if waiting may be enough.

    def __str__(self) -> str:
        return f"{self.cause}. {self.remedy}"


LOCKED = Outage("The database is locked", "Another change or program is holding it. Try again shortly.", 503, 5)
UNREACHABLE = Outage("The database cannot be reached", "Try again shortly. If it lasts, tell an admin.", 503, 15)
FULL = Outage("The database or its disk is full", "An admin has to make room before anything can be saved.", 507)
UNWRITABLE = Outage(
    "The database cannot be written to", "Its disk may be full, failing or read-only. Tell an admin.", 503, 60
)
DAMAGED = Outage("The database is damaged", "An admin can put a backup in its place: the manual says how.", 503, 60)

BY_SQLITE_CODE = {
    sqlite3.SQLITE_BUSY: LOCKED,
    sqlite3.SQLITE_LOCKED: LOCKED,
    sqlite3.SQLITE_PROTOCOL: LOCKED,
    sqlite3.SQLITE_FULL: FULL,
    sqlite3.SQLITE_IOERR: UNWRITABLE,
    sqlite3.SQLITE_READONLY: UNWRITABLE,
    sqlite3.SQLITE_CANTOPEN: UNREACHABLE,
    sqlite3.SQLITE_CORRUPT: DAMAGED,
    sqlite3.SQLITE_NOTADB: DAMAGED,
}
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class TooManyWaiting(db.OperationalError):
    """So many requests are waiting for a lock that no more may."""


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error and those that led to it, the first cause first. A failed write is often hidden by its rollback."""
    chain = []
    while error is not None and error not in chain:
        chain.append(error)
        # Whoever raised it `from None` has explained it already.
        error = error.__cause__ if error.__suppress_context__ else error.__context__
    return reversed(chain)


def outage_of(error: BaseException | None) -> Outage | None:
    for cause in causes(error):
        if outage := _outage(cause):
            return outage
    return None


def _outage(error: BaseException) -> Outage | None:
    if isinstance(error, TooManyWaiting):
        return LOCKED
    if isinstance(error, sqlite3.Error):
        # The low byte is the kind of error, and the rest is detail. Errors of the driver itself have no code.
        return BY_SQLITE_CODE.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
    if isinstance(error, psycopg.Error):
        return _postgres_outage(error)
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        return FULL
    if isinstance(error, db.OperationalError) and error.__cause__ is None:
        return UNREACHABLE
    return None


def _postgres_outage(error: psycopg.Error) -> Outage | None:
    match error:
        case psycopg.errors.DiskFull():
            return FULL
        case psycopg.errors.LockNotAvailable() | psycopg.errors.DeadlockDetected():
            return LOCKED
        case psycopg.errors.ReadOnlySqlTransaction() | psycopg.errors.IoError():
            return UNWRITABLE
        case psycopg.errors.ProgramLimitExceeded():  # The fault of a value.
            return None
        case psycopg.OperationalError():
            return UNREACHABLE
    return None
