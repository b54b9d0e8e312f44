"""Where the data and the job queue are kept: PostgreSQL if DATABASE_URL is set, and otherwise two SQLite files."""

import os

import dj_database_url
from django.core.exceptions import ImproperlyConfigured

from planner.store.data_dir import DATABASE_FILE, QUEUE_FILE, private_file

URL = os.environ.get("DATABASE_URL")
CONNECT_TIMEOUT = 10


def database() -> dict[str, object]:
    if URL and not URL.startswith(("postgres://", "postgresql://")):
        raise ImproperlyConfigured("DATABASE_URL must begin with postgresql://. Unset it to use SQLite.")
    if URL:
        postgres = dj_database_url.parse(URL, conn_max_age=600, conn_health_checks=True)
        postgres["OPTIONS"] = {"connect_timeout": CONNECT_TIMEOUT, **postgres.get("OPTIONS", {})}
        return dict(postgres)
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": private_file(DATABASE_FILE),
        "CONN_MAX_AGE": 600,
        # A writer takes the lock first and waits its turn, instead of failing half-way through.
        "OPTIONS": {
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,  # For connecting. After that, LOCK_WAIT holds.
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA cache_size=-65536; PRAGMA secure_delete=ON",
        },
    }


def queue() -> dict[str, object]:
    common: dict[str, object] = {"name": "slotwise", "immediate": False, "results": False, "create_tables": False}
    if URL:
        postgres = {"huey_class": "planner.store.queue.PostgresQueue", "dsn": URL, "connect_timeout": CONNECT_TIMEOUT}
        return common | postgres
    return common | {
        "huey_class": "planner.store.queue.SqliteQueue",
        "filename": str(private_file(QUEUE_FILE)),
        # It need not outlast a power cut, since a job's row says whether it is still to do.
        "fsync": False,
    }
