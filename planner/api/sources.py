"""Importing sources into a plan, and exporting its pools."""

import shutil
import tempfile
from typing import Any

from drf_spectacular.utils import OpenApiParameter
from rest_framework.parsers import BaseParser, MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from planner.api.base import Endpoint
from planner.api.openapi import (
    DRY_RUN,
    IF_MATCH,
    changes_plan,
    documented,
    many,
    record,
    ref,
)
from planner.api.plans import Importing
from planner.layers.readings import REQUEST_BODY
from planner.plan.problems import BadInput
from planner.sources.files import Upload, read_files
from planner.sources.intake import Intake
from planner.store import sources

FILES = {"type": "object", "properties": {"files": many({"type": "string", "format": "binary"})}}


class OneFile(BaseParser):
    media_type = "application/octet-stream"

    def parse(self, stream: Any, media_type: str | None = None, parser_context: Any = None) -> Any:
        file = tempfile.TemporaryFile()  # noqa: SIM115  It lasts as long as the request.
        shutil.copyfileobj(stream, file)
        file.seek(0)
        return {"body": Upload(REQUEST_BODY, file)}


class Sources(Importing):
    parser_classes = [OneFile, MultiPartParser]
    change_options = ("dry_run", "airflow_version")

    @documented("list_sources", record(results=many(ref("Source"))))
    def get(self, request: Request, plan_id: int) -> Response:
        return Response({"results": sources.listed(self.plan)})

    @documented(
        "import_sources",
        {"allOf": [ref("Imported"), record(sources=many(ref("Source")))]},
        request={"multipart/form-data": FILES},
        parameters=[DRY_RUN, IF_MATCH, OpenApiParameter("airflow_version", str)],
    )
    def post(self, request: Request, plan_id: int) -> Response:
        """Lay files over the plan. Send several as a form, or one as the whole body."""
        edit, data = self.edit, dict(request.data)
        uploads = [
            Upload(str(file.name), file.file) for _, files in request.FILES.lists() for file in files if file.file
        ]
        uploads += [value for value in data.values() if isinstance(value, Upload)]
        if not uploads:
            raise BadInput.because("No file was sent.")
        intake = Intake(read_files(uploads), version=request.query_params.get("airflow_version"))
        imported = sources.import_sources(edit, intake)
        response = self.imported(imported.outcome)
        response.data["sources"] = imported.sources
        return response


class OneSource(Endpoint):
    @changes_plan("forget_source", ref("Outcome"))
    def delete(self, request: Request, plan_id: int, source_id: int) -> Response:
        """Take away what this source says. What other sources and people say shows again."""
        return Response(self.outcome_json(sources.forget(self.edit, source_id)))


class AirflowPools(Endpoint):
    @documented("export_pools", {"type": "object"})
    def get(self, request: Request, plan_id: int) -> Response:
        """The pools, as the file that `airflow pools import` reads."""
        return Response(sources.pools_for_airflow(self.plan))
