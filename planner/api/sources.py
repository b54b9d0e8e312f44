"""Sources, the connection to Airflow, and history."""

import shutil
import tempfile
from typing import Any

from drf_spectacular.utils import OpenApiParameter
from rest_framework.parsers import BaseParser, MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from planner.api.base import Endpoint
from planner.api.formats import body_of
from planner.api.openapi import (
    DRY_RUN,
    FLAG,
    IF_MATCH,
    NUMBER,
    TEXT,
    WHOLE,
    documented,
    lists,
    many,
    record,
    ref,
    schema_of,
)
from planner.api.plans import Importing
from planner.plan.problems import BadInput
from planner.sources.files import Upload, read_files
from planner.sources.pools import for_airflow
from planner.store import connections, history, models, sources, timers
from planner.store.options import ConnectionOptions, Retention
from planner.store.roles import admin_only

FILES = {"type": "object", "properties": {"files": many({"type": "string", "format": "binary"})}}
CONNECTION = record(url=TEXT, has_credentials=FLAG, sync_every=WHOLE, poll=FLAG, error=TEXT)
HISTORY = record(attempts=WHOLE, keep_days=WHOLE)
WAIT_FIELDS = {"mean": "mean_s", "p50": "p50_s", "p95": "p95_s", "longest": "max_s"}
WAIT = record(state=TEXT, resource=TEXT, samples=WHOLE, unserved=WHOLE, **dict.fromkeys(WAIT_FIELDS.values(), NUMBER))


class OneFile(BaseParser):
    media_type = "application/octet-stream"

    def parse(self, stream: Any, media_type: str | None = None, parser_context: Any = None) -> Any:
        file = tempfile.TemporaryFile()  # noqa: SIM115  It lasts as long as the request.
        shutil.copyfileobj(stream, file)
        file.seek(0)
        return {"body": Upload("request body", file)}


class Sources(Importing):
    parser_classes = [OneFile, MultiPartParser]
    change_options = ("dry_run", "airflow_version")

    @documented("list_sources", record(results=many(ref("Source"))))
    def get(self, request: Request, plan_id: int) -> Response:
        fields = ("kind", "name", "read_at", "summary", "notes", "unknown")
        return Response({"results": [{f: getattr(source, f) for f in fields} for source in sources.listed(self.plan)]})

    @documented(
        "import_sources",
        {"allOf": [ref("Imported"), record(sources=many(ref("Source")))]},
        request={"multipart/form-data": FILES},
        parameters=[DRY_RUN, IF_MATCH, OpenApiParameter("airflow_version", str)],
    )
    def post(self, request: Request, plan_id: int) -> Response:
        """Merge files into the plan. Send several as a form, or one as the whole body."""
        edit, data = self.edit, dict(request.data)
        uploads = [
            Upload(str(file.name), file.file) for _, files in request.FILES.lists() for file in files if file.file
        ]
        uploads += [value for value in data.values() if isinstance(value, Upload)]
        if not uploads:
            raise BadInput.because("No file was sent.")
        files = read_files(uploads)
        fragments = files.fragments(request.query_params.get("airflow_version"), self.plan.settings.get("version"))
        imported = sources.import_sources(edit, fragments, files.plan)
        response = self.imported(imported.outcome)
        response.data["sources"] = imported.sources()
        return response


class AirflowPools(Endpoint):
    @documented("export_pools", {"type": "object"})
    def get(self, request: Request, plan_id: int) -> Response:
        """The pools, as the file that `airflow pools import` reads."""
        return Response(for_airflow(models.Pool.objects.filter(plan=self.plan).values_list("data", flat=True)))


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


class History(Endpoint):
    change_options = ()

    @documented("get_history", HISTORY)
    def get(self, request: Request, plan_id: int) -> Response:
        return Response({"attempts": history.size(self.plan), "keep_days": self.plan.history_days})

    @documented("keep_history", HISTORY, body=schema_of(Retention))
    def put(self, request: Request, plan_id: int) -> Response:
        """Set how long attempts are kept. Older ones are deleted at once."""
        sources.keep_history_for(self.plan, body_of(request, Retention)["keep_days"])
        return self.get(request, plan_id)


class ObservedWaits(Endpoint):
    @lists("list_observed_waits", WAIT)
    def get(self, request: Request, plan_id: int) -> Response:
        found = models.ObservedWait.objects.filter(plan=self.plan).order_by("key")
        rows = found.values("state", "resource", "samples", "unserved", *WAIT_FIELDS)
        return self.paged(rows, lambda row: {WAIT_FIELDS.get(field, field): value for field, value in row.items()})
