from typing import Any

from django.apps import AppConfig
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate

from planner.store.database import limit_waiting


def create_queue_tables(**_: Any) -> None:
    from huey.contrib.djhuey import HUEY

    HUEY.storage.initialize_schema()


class Store(AppConfig):
    name = "planner.store"

    def ready(self) -> None:
        post_migrate.connect(create_queue_tables, self)
        connection_created.connect(limit_waiting)
