"""Backing up SQLite data. It works on the files, without Django, so it never creates or migrates a database."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from planner.plan.problems import BadInput
from planner.store import data_lock, swap
from planner.store.data_dir import DATABASE_FILE, KEY_FILES, configured_data_dir
from planner.wording import count

TABLES_OF_EVERY_RELEASE = {"django_migrations", "auth_user", "store_plan", "store_job", "store_connection"}
STEPS_BETWEEN_SIGNAL_CHECKS = 10_000


class Unusable(Exception):
    """A file is not a whole Slotwise database. The message follows the file's name."""


@dataclass
class Contents:
    plans: int
    people: int
    connections_with_credentials: int
    migrations: set[str]

    def __str__(self) -> str:
        return f"{count(self.plans, 'plan')} and {count(self.people, 'person', 'people')}"


def opened(path: Path, mode: str) -> closing[sqlite3.Connection]:
    database = sqlite3.connect(f"{path.absolute().as_uri()}?mode={mode}", uri=True, timeout=30, isolation_level=None)
    # Python handles Ctrl-C only while Python code runs, and one statement here can take minutes.
    database.set_progress_handler(lambda: 0, STEPS_BETWEEN_SIGNAL_CHECKS)
    return closing(database)


def examine(database: sqlite3.Connection) -> Contents:
    """Read every page of the database, and say what it holds."""
    tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    if not tables >= TABLES_OF_EVERY_RELEASE:
        raise Unusable("is not a Slotwise database" if tables else "is empty")
    (verdict,) = database.execute("PRAGMA integrity_check(1)").fetchone()
    if verdict != "ok":
        raise Unusable(f"is damaged ({verdict.splitlines()[-1]})")

    def count_rows(rows: str) -> int:
        return database.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]

    return Contents(
        plans=count_rows("store_plan"),
        people=count_rows("auth_user"),
        connections_with_credentials=count_rows("store_connection WHERE credentials != ''"),
        migrations={name for (name,) in database.execute("SELECT name FROM django_migrations WHERE app = 'store'")},
    )


def copy_privately(source: Path, target: Path) -> None:
    target.touch(mode=0o600)
    shutil.copyfile(source, target)


def cause_of(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt) or getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_INTERRUPT:
        return "it was interrupted"
    if isinstance(error, OSError) and error.filename:
        return f"{error.strerror} ({error.filename2 or error.filename})"
    return str(error)


def back_up(folder: Path) -> Contents:
    """Make `folder` a data folder of its own. The copy is consistent even while others write."""
    if os.environ.get("DATABASE_URL"):
        raise BadInput.because("DATABASE_URL is set, so the data is in PostgreSQL. Back it up with pg_dump.")
    data = configured_data_dir()
    source = data / DATABASE_FILE
    try:
        if os.path.lexists(folder):
            raise BadInput.because(f"{folder} already exists. Name a new folder.")
        if not source.exists() and not swap.is_unfinished(data):
            raise BadInput.because(f"There is no database in {data}. Set SLOTWISE_DATA_DIR to the server's folder.")
        with closing(data_lock.share(data)):
            return _write(data, folder)
    except Unusable as error:
        raise BadInput.because(f"No backup was made: {source} {error}.") from None
    except (OSError, sqlite3.Error, KeyboardInterrupt) as error:
        raise BadInput.because(f"No backup was made of {source} in {folder}: {cause_of(error)}.") from None


def _write(data: Path, folder: Path) -> Contents:
    """The folder gets its name only when it is whole, and the keys only after the database has been checked."""
    new_parents = [parent for parent in folder.parents if not parent.exists()]
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished-backup-", dir=folder.parent) as name:
            draft = Path(name) / "backup"
            draft.mkdir(mode=0o700)
            contents = _copy_database(data / DATABASE_FILE, draft / DATABASE_FILE)
            for key in KEY_FILES:
                if (data / key).exists():
                    copy_privately(data / key, draft / key)
            swap.flush(*draft.iterdir())
            draft.rename(folder)
            return contents
    except BaseException:
        for parent in new_parents:
            with suppress(OSError):
                parent.rmdir()
        raise


def _can_be_shared(source: Path) -> bool:
    """Readers share a small file beside the database. On a full disk the first of them cannot make it."""
    try:
        with opened(source, "ro") as database:
            database.execute("PRAGMA schema_version")
    except sqlite3.OperationalError:
        return False
    return True


def _copy_database(source: Path, target: Path) -> Contents:
    target.touch(mode=0o600)
    is_shared = _can_be_shared(source)
    with opened(source, "ro" if is_shared else "rw") as database:
        if not is_shared:
            database.execute("PRAGMA locking_mode=EXCLUSIVE")
        database.execute("VACUUM INTO ?", [str(target.absolute())])
    with opened(target, "ro") as database:
        contents = examine(database)
    if not contents.plans and not contents.people:
        raise Unusable("has no plans and no people. Set SLOTWISE_DATA_DIR to the server's folder")
    return contents
