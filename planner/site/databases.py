"""Where the data and the job queue are kept: PostgreSQL if DATABASE_URL is set, and otherwise two SQLite files."""

import os
from typing import Any

import dj_database_url
from django.core.exceptions import ImproperlyConfigured

from planner.store.data_dir import DATABASE_FILE, private_file

URL = os.environ.get("DATABASE_URL")


def database() -> Any:
    if URL and not URL.startswith(("postgres://", "postgresql://")):
        raise ImproperlyConfigured("DATABASE_URL must begin with postgresql://. Unset it to use SQLite.")
    if URL:
        return dj_database_url.parse(URL, conn_max_age=600, conn_health_checks=True)
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": private_file(DATABASE_FILE),
        "CONN_MAX_AGE": 600,
        # A writer takes the lock first and waits its turn, instead of failing half-way through.
        "OPTIONS": {
            "transaction_mode": "IMMEDIATE",
            "timeout": 120,
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA cache_size=-65536",
        },
    }


def queue() -> dict[str, Any]:
    common = {"name": "slotwise", "immediate": False, "results": False, "create_tables": False}
    if URL:
        return common | {"huey_class": "huey.PostgresHuey", "dsn": URL}
    # It need not outlast a power cut, since a job's row says whether it is still to do.
    return common | {"huey_class": "huey.SqliteHuey", "filename": str(private_file("queue.sqlite3")), "fsync": False}
