"""Sources, the connection to Airflow, history and jobs."""

import shutil
import tempfile
from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter
from rest_framework.parsers import BaseParser, MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from planner.api.base import AdminEndpoint, Endpoint
from planner.api.formats import body_of
from planner.api.openapi import DRY_RUN, FLAG, IF_MATCH, NUMBER, TEXT, WHOLE, documented, many, record, ref, schema_of
from planner.api.plans import Importing
from planner.plan.problems import BadInput
from planner.sources.files import Upload, read_files
from planner.sources.pools import for_airflow
from planner.store import connections, history, jobs, models, sources
from planner.store.options import ConnectionOptions, Retention

FILES = {"type": "object", "properties": {"files": many({"type": "string", "format": "binary"})}}
CONNECTION = record(url=TEXT, has_credentials=FLAG, sync_every=WHOLE, error=TEXT)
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


class Connection(AdminEndpoint):
    @documented("get_connection", CONNECTION)
    def get(self, request: Request, plan_id: int) -> Response:
        return Response(connection_json(connections.connection_of(self.plan)))

    @documented("set_connection", CONNECTION, body=schema_of(ConnectionOptions))
    def put(self, request: Request, plan_id: int) -> Response:
        """Credentials that are left out are kept, unless the URL changes. They are never given back."""
        return Response(connection_json(connections.set_connection(self.plan, **body_of(request, ConnectionOptions))))

    @documented("delete_connection", None, statuses=(204,))
    def delete(self, request: Request, plan_id: int) -> Response:
        connections.connection_of(self.plan).delete()
        return Response(status=204)


def job_json(job: models.Job) -> dict[str, Any]:
    fields = ("id", "kind", "arguments", "author", "revision", "status", "progress", "message", "created_at")
    result = None if "result" in job.get_deferred_fields() else job.result
    return {field: getattr(job, field) for field in fields} | {"result": result}


class Starting(Endpoint):
    change_options: tuple[str, ...] = ()

    def start(self, kind: str, arguments: dict[str, Any]) -> Response:
        job = jobs.start(self.plan, kind, arguments, self.author)
        return Response(job_json(job), 202, headers={"Location": f"/api/v1/plans/{job.plan_id}/jobs/{job.pk}/"})


class Sync(Starting):
    change_options = ("dry_run",)

    @documented("sync", ref("Job"), statuses=(202,), parameters=[DRY_RUN])
    def post(self, request: Request, plan_id: int) -> Response:
        """Start reading the connected Airflow. The job's result has the changes."""
        connections.connection_of(self.plan)
        return self.start("sync", {"dry_run": self.flag("dry_run")})


class Jobs(Endpoint):
    @documented("list_jobs", many(ref("Job")))
    def get(self, request: Request, plan_id: int) -> Response:
        jobs.fail_silent_jobs()
        return self.paged(self.plan.jobs.defer("result"), job_json)


class OneJob(Starting):
    @documented("get_job", ref("Job"))
    def get(self, request: Request, plan_id: int, job_id: int) -> Response:
        jobs.fail_silent_jobs()
        return Response(job_json(get_object_or_404(self.plan.jobs, pk=job_id)))

    @documented("run_job_again", ref("Job"), statuses=(202,))
    def post(self, request: Request, plan_id: int, job_id: int) -> Response:
        job = get_object_or_404(self.plan.jobs, pk=job_id)
        return self.start(job.kind, job.arguments)

    @documented("cancel_job", ref("Job"))
    def delete(self, request: Request, plan_id: int, job_id: int) -> Response:
        jobs.cancel(job := get_object_or_404(self.plan.jobs, pk=job_id))
        return Response(job_json(job))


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
    @documented("list_observed_waits", many(WAIT))
    def get(self, request: Request, plan_id: int) -> Response:
        found = models.ObservedWait.objects.filter(plan=self.plan).order_by("key")
        rows = found.values("state", "resource", "samples", "unserved", *WAIT_FIELDS)
        return self.paged(rows, lambda row: {WAIT_FIELDS.get(field, field): value for field, value in row.items()})
