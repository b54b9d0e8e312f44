"""The folder that holds the database and the keys."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path

DATABASE_FILE = "slotwise.sqlite3"
QUEUE_FILE = "queue.sqlite3"
SECRET_KEY_FILE = "secret-key"
CREDENTIALS_KEY_FILE = "credentials-key"
KEY_FILES = (SECRET_KEY_FILE, CREDENTIALS_KEY_FILE)


def configured_data_dir() -> Path:
    """Where the data should be. Nothing is created."""
    return Path(os.environ.get("SLOTWISE_DATA_DIR") or user_data_path("slotwise")).expanduser().absolute()


def data_dir() -> Path:
    path = configured_data_dir()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def secret(name: str) -> str:
    """A random value that is made on first use and kept in a file that only this user can read."""
    path = data_dir() / name
    if not path.exists():
        # Linking a finished file into place gives processes that start together the same value.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            with suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_text().strip()


def private_file(name: str) -> Path:
    path = data_dir() / name
    if not path.exists():
        path.touch(mode=0o600)
    return path
