"""The job queue. A message is sent after its change is saved, so failing to send it must not fail the change.

Nothing is lost by that: a timer sends a queued job's message again, and readers work out what no worker has.
"""

import logging
from typing import Any

import huey

from planner.store.outages import outage_of

log = logging.getLogger(__name__)


class _Forgiving(huey.api.Huey):
    def enqueue(self, task: Any) -> Any:
        try:
            return super().enqueue(task)
        except Exception as error:
            if outage_of(error) is None:
                raise
            log.warning("Could not queue %s: %s", task.name, error)
            return None


class SqliteQueue(_Forgiving):
    storage_class = huey.storage.SqliteStorage


class PostgresQueue(_Forgiving):
    storage_class = huey.storage.PostgresStorage
