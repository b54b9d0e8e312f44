"""Replacing the files of a data folder, all of them or none.

Files are only renamed, so this needs no room, and the old ones stay as they were even if they are damaged. The
names of the folders in `restoring/` say how far it has got, so that the next process can undo it after a crash.
"""

import os
import shutil
from pathlib import Path

from planner.store.data_dir import DATABASE_FILE, KEY_FILES, QUEUE_FILE

WORK = "restoring"
NEW = "new"
MOVING_OUT = "moving-out"  # Holds some of the old files. No new one is in place.
MOVED_OUT = "moved-out"  # Holds all of the old files. Whatever is in their place is new.

# A write-ahead log that stayed behind would be played into the new database, and ruin it.
SQLITE_ENDINGS = ("", "-wal", "-shm", "-journal")
DATA_FILES = (
    *(DATABASE_FILE + ending for ending in SQLITE_ENDINGS),
    *(QUEUE_FILE + ending for ending in SQLITE_ENDINGS),
    *KEY_FILES,
    "setup-code",
)


def is_unfinished(folder: Path) -> bool:
    return (folder / WORK).exists()


def begin(folder: Path) -> Path:
    """Gives the folder in which to prepare the new files."""
    undo(folder)
    (folder / WORK).mkdir(mode=0o700)
    (folder / WORK / NEW).mkdir(mode=0o700)
    return folder / WORK / NEW


def finish(folder: Path, aside: Path) -> None:
    """Put the new files in place, and the old ones in the new folder `aside`."""
    work = folder / WORK
    flush(*(work / NEW).iterdir())
    (work / MOVING_OUT).mkdir(mode=0o700)
    _move_data(folder, work / MOVING_OUT)
    (work / MOVING_OUT).rename(work / MOVED_OUT)
    _move_data(work / NEW, folder)
    (work / MOVED_OUT).rename(aside)  # From here on there is nothing to undo.


def undo(folder: Path) -> None:
    """Put the old files back, unless `finish` has ended, and tidy up. It is safe to interrupt and to repeat."""
    work = folder / WORK
    if (work / MOVED_OUT).exists():
        for name in DATA_FILES:
            (folder / name).unlink(missing_ok=True)
        (work / MOVED_OUT).rename(work / MOVING_OUT)
    if (work / MOVING_OUT).exists():
        _move_data(work / MOVING_OUT, folder)
    if work.exists():
        shutil.rmtree(work)


def _move_data(source: Path, target: Path) -> None:
    for name in DATA_FILES:
        if (source / name).exists():
            (source / name).rename(target / name)


def flush(*files: Path) -> None:
    """Without this, a power cut could leave a file renamed but empty."""
    for path in files:
        with path.open("r+b") as file:
            os.fsync(file.fileno())
