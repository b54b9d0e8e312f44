"""Putting a backup in place of the SQLite data. The current database is never read, so it may be damaged or absent."""

import os
import pkgutil
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from huey.storage import SqliteStorage

from planner.plan.problems import BadInput
from planner.store import data_lock, migrations, swap
from planner.store.backups import Contents, Unusable, cause_of, copy_privately, examine, opened
from planner.store.data_dir import (
    CREDENTIALS_KEY_FILE,
    DATABASE_FILE,
    KEY_FILES,
    QUEUE_FILE,
    configured_data_dir,
    data_dir,
)

UNFINISHED_JOB = "It had not ended when the backup was made. Run it again."


@dataclass
class Restored:
    contents: Contents
    data: Path
    aside: Path | None  # Where the replaced data is, if there was any.
    lacks_credentials_key: bool


def restore(backup: Path, confirm: Callable[[Contents, Path], bool]) -> Restored:
    """`confirm` is asked once the backup has been checked, with what it holds and the folder that it would replace."""
    if os.environ.get("DATABASE_URL"):
        raise BadInput.because(
            "DATABASE_URL is set, so the data is in PostgreSQL. Restore a dump with pg_restore into a new, empty "
            "database, and point DATABASE_URL at that. To restore SQLite data, unset DATABASE_URL."
        )
    try:
        _check_folders(backup, configured_data_dir())
        data = data_dir()
        with data_lock.alone(data):
            return _replace(backup, data, confirm)
    except Unusable as error:
        raise BadInput.because(f"Nothing was changed: {backup / DATABASE_FILE} {error}.") from None
    except (OSError, sqlite3.Error, KeyboardInterrupt) as error:
        raise BadInput.because(f"Nothing was changed. Could not restore {backup}: {cause_of(error)}.") from None


def _check_folders(backup: Path, data: Path) -> None:
    if not backup.is_dir():
        raise BadInput.because(f"{backup} is not a folder. Name one that `slotwise backup` made.")
    if not (backup / DATABASE_FILE).is_file():
        raise BadInput.because(f"{backup} is not a backup: it has no {DATABASE_FILE}.")
    if backup.resolve() == data.resolve():
        raise BadInput.because(f"{backup} is the data folder itself. Name a backup, or set SLOTWISE_DATA_DIR.")
    if (data / DATABASE_FILE).is_symlink():
        raise BadInput.because(
            f"{data / DATABASE_FILE} is a link. Set SLOTWISE_DATA_DIR to the folder that holds the file itself."
        )


def _replace(backup: Path, data: Path, confirm: Callable[[Contents, Path], bool]) -> Restored:
    aside = _unused_name(data)
    try:
        new = swap.begin(data)
        _refuse_if_open(data / DATABASE_FILE, new.parent)
        contents = _prepare_database(backup, new)
        _prepare_keys(backup, data, new)
        _prepare_queue(new)
        if not confirm(contents, data):
            raise BadInput.because("Nothing was changed.")
        _refuse_if_open(data / DATABASE_FILE, new.parent)
        swap.finish(data, aside)
    except KeyboardInterrupt:
        if not aside.exists():  # Otherwise it came too late to stop anything.
            raise
    finally:
        swap.undo(data)
    has_key = (backup / CREDENTIALS_KEY_FILE).exists() or "SLOTWISE_CREDENTIALS_KEY" in os.environ
    lacks_key = contents.connections_with_credentials > 0 and not has_key
    if any(aside.iterdir()):
        return Restored(contents, data, aside, lacks_key)
    aside.rmdir()
    return Restored(contents, data, None, lacks_key)


def _unused_name(data: Path) -> Path:
    name = f"replaced-{datetime.now(UTC):%Y%m%d-%H%M%S}"
    path = data / name
    number = 1
    while path.exists():
        number += 1
        path = data / f"{name}-{number}"
    return path


def _refuse_if_open(database: Path, scratch: Path) -> None:
    """Find programs that do not take the folder's lock, such as an earlier release or the sqlite3 shell.

    They would go on writing to the replaced file. Under a second name the file has the same locks but no
    write-ahead log, so asking for the lock cannot play that log into it.
    """
    if not database.exists():
        return
    second_name = scratch / "probe"
    second_name.hardlink_to(database)
    try:
        with closing(sqlite3.connect(second_name, timeout=data_lock.SECONDS_TO_WAIT)) as probe:
            probe.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK")
    except sqlite3.Error as error:
        # Any other error says only that the file is damaged, which is a reason to restore.
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise BadInput.because(f"Another program has {database} open. Stop it, then try again.") from None
    finally:
        second_name.unlink()


def _prepare_database(backup: Path, new: Path) -> Contents:
    """It is the copy that is checked, so the backup is only read and what was checked is what goes in place."""
    if (backup / data_lock.LOCK_FILE).exists() and (backup / f"{DATABASE_FILE}-wal").exists():
        with data_lock.alone(backup):  # It is a data folder, and its two files agree only while nothing runs on it.
            _copy_with_log(backup, new)
    else:
        _copy_with_log(backup, new)
    try:
        with opened(new / DATABASE_FILE, "rw") as database:
            contents = examine(database)
            known = {module.name for module in pkgutil.iter_modules(migrations.__path__)}
            if unknown := contents.migrations - known:
                raise Unusable(f"is from a newer release (it has the migration {max(unknown)}). Upgrade Slotwise first")
            database.execute(
                "UPDATE store_job SET status = 'failed', message = ? WHERE status IN ('queued', 'running')",
                [UNFINISHED_JOB],
            )
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            database.execute("PRAGMA journal_mode=WAL")
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
            raise Unusable("is not a database") from None
        if error.sqlite_errorcode == sqlite3.SQLITE_CORRUPT:
            raise Unusable(f"is damaged ({error})") from None
        raise
    return contents


def _copy_with_log(backup: Path, new: Path) -> None:
    """Data that a restore kept aside has its last changes in the write-ahead log."""
    for name in (DATABASE_FILE, f"{DATABASE_FILE}-wal", f"{DATABASE_FILE}-journal"):
        if (backup / name).exists():
            copy_privately(backup / name, new / name)


def _prepare_keys(backup: Path, data: Path, new: Path) -> None:
    """A key that the backup lacks stays as it is, since it may well be the right one."""
    for key in KEY_FILES:
        if (backup / key).exists():
            copy_privately(backup / key, new / key)
        elif (data / key).exists():
            copy_privately(data / key, new / key)


def _prepare_queue(new: Path) -> None:
    """The old queue's messages name jobs of the old database."""
    (new / QUEUE_FILE).touch(mode=0o600)
    SqliteStorage(filename=str(new / QUEUE_FILE), create_tables=True).close()
