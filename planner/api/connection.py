"""A plan's connection to Airflow."""

from dataclasses import dataclass
from typing import Self

from rest_framework.request import Request
from rest_framework.response import Response

from planner.api.base import Endpoint
from planner.api.formats import body_mapping
from planner.api.openapi import documented, schema_of
from planner.plan.read import fill_defaults
from planner.store import connections, models, timers
from planner.store.options import ConnectionOptions
from planner.store.roles import admin_only


@dataclass
class ConnectionReport:
    url: str
    sync_every: int
    poll: bool
    error: str
    has_credentials: bool

    @classmethod
    def of(cls, stored: models.Connection) -> Self:
        return cls(stored.url, stored.sync_every, stored.poll, stored.error, bool(stored.credentials))


class Connection(Endpoint):
    change_options = ()

    @admin_only
    @documented("get_connection", schema_of(ConnectionReport))
    def get(self, request: Request, plan_id: int) -> Response:
        return Response(ConnectionReport.of(connections.connection_of(self.plan)))

    @admin_only
    @documented("set_connection", schema_of(ConnectionReport), body=schema_of(ConnectionOptions))
    def put(self, request: Request, plan_id: int) -> Response:
        """Options that are left out are kept. So are credentials, unless the URL changes; they are never given back."""
        current = models.Connection.objects.filter(plan=self.plan).first()
        kept = connections.public(current) if current else {}
        given = {name: value for name, value in body_mapping(request).items() if value is not None}
        connection = connections.set_connection(self.plan, **fill_defaults(ConnectionOptions, kept | given))
        timers.poll_now(connection)
        return Response(ConnectionReport.of(connection))

    @admin_only
    @documented("delete_connection", None, statuses=(204,))
    def delete(self, request: Request, plan_id: int) -> Response:
        connections.connection_of(self.plan).delete()
        return Response(status=204)
