"""A plan's connection to Airflow."""

from typing import Any

from rest_framework.request import Request
from rest_framework.response import Response

from planner.api.base import Endpoint
from planner.api.formats import body_of
from planner.api.openapi import (
    FLAG,
    TEXT,
    WHOLE,
    documented,
    record,
    schema_of,
)
from planner.store import connections, models, timers
from planner.store.options import ConnectionOptions
from planner.store.roles import admin_only

CONNECTION = record(url=TEXT, has_credentials=FLAG, sync_every=WHOLE, poll=FLAG, error=TEXT)


def connection_json(connection: models.Connection) -> dict[str, Any]:
    return connections.public(connection) | {"error": connection.error, "has_credentials": bool(connection.credentials)}


class Connection(Endpoint):
    change_options = ()

    @admin_only
    @documented("get_connection", CONNECTION)
    def get(self, request: Request, plan_id: int) -> Response:
        return Response(connection_json(connections.connection_of(self.plan)))

    @admin_only
    @documented("set_connection", CONNECTION, body=schema_of(ConnectionOptions))
    def put(self, request: Request, plan_id: int) -> Response:
        """Credentials that are left out are kept, unless the URL changes. They are never given back."""
        connection = connections.set_connection(self.plan, **body_of(request, ConnectionOptions))
        timers.poll_now(connection)
        return Response(connection_json(connection))

    @admin_only
    @documented("delete_connection", None, statuses=(204,))
    def delete(self, request: Request, plan_id: int) -> Response:
        connections.connection_of(self.plan).delete()
        return Response(status=204)
