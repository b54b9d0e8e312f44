"""Setting up the database, and backing it up."""

import shutil
from contextlib import ExitStack
from pathlib import Path

from django.core.management import call_command
from django.db import connection
from filelock import FileLock

from planner.plan.problems import BadInput
from planner.store.data_dir import DATABASE_FILE, data_dir

MIGRATION_LOCK = 0x5107


def migrate() -> None:
    """Processes that start together take turns."""
    with ExitStack() as held:
        if connection.vendor == "postgresql":
            held.enter_context(connection.cursor()).execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
        else:
            held.enter_context(FileLock(data_dir() / "migration.lock", mode=0o600))
        call_command("migrate", verbosity=0)
    connection.close()  # This frees PostgreSQL's lock.


def back_up(folder: Path) -> None:
    """Make `folder` a data folder of its own. The copy is consistent even while others write."""
    if connection.vendor != "sqlite":
        raise BadInput.because("The data is in PostgreSQL. Back it up with pg_dump.")
    if folder.exists():
        raise BadInput.because(f"{folder} already exists. Name a new folder.")
    try:
        folder.mkdir(mode=0o700, parents=True)
    except OSError as error:
        raise BadInput.because(f"Cannot create {folder}: {error.strerror}.") from None
    for key in data_dir().glob("*-key"):
        shutil.copy(key, folder)
    (draft := folder / "unfinished").touch(mode=0o600)
    with connection.cursor() as cursor:
        cursor.execute("VACUUM INTO %s", [str(draft)])
    draft.rename(folder / DATABASE_FILE)
