"""Importing sources into a plan, and exporting its pools."""

import shutil
import tempfile
from dataclasses import dataclass
from typing import Any

from drf_spectacular.utils import OpenApiParameter
from rest_framework.parsers import BaseParser, MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from planner.api.base import Endpoint
from planner.api.openapi import DRY_RUN, IF_MATCH, changes_plan, documented, schema_of
from planner.api.outcomes import ImportedReport, OutcomeReport
from planner.api.plans import Importing
from planner.layers.readings import REQUEST_BODY
from planner.plan.problems import BadInput
from planner.sources.files import Upload, read_files
from planner.sources.intake import Intake
from planner.store import sources


@dataclass
class SourceFiles:
    files: list[bytes]


@dataclass
class SourceList:
    results: list[sources.StoredSource]


@dataclass
class ImportedSources(ImportedReport):
    sources: list[sources.SourceReport]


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

    @documented("list_sources", schema_of(SourceList))
    def get(self, request: Request, plan_id: int) -> Response:
        return Response(SourceList(sources.listed(self.plan)))

    @documented(
        "import_sources",
        schema_of(ImportedSources),
        request={"multipart/form-data": schema_of(SourceFiles)},
        parameters=[DRY_RUN, IF_MATCH, OpenApiParameter("airflow_version", str)],
    )
    def post(self, request: Request, plan_id: int) -> Response:
        """Import files into the plan. Send several as a form, or one as the whole body."""
        edit = self.edit
        intake = Intake(read_files(_uploads(request)), version=request.query_params.get("airflow_version"))
        imported = sources.import_sources(edit, intake)
        return Response(ImportedSources(**vars(self.imported(imported.outcome)), sources=imported.sources))


def _uploads(request: Request) -> list[Upload]:
    uploads = [value for value in dict(request.data).values() if isinstance(value, Upload)]
    for _, files in request.FILES.lists():
        uploads += [Upload(str(file.name), file.file) for file in files if file.file]
    if not uploads:
        raise BadInput.because("No file was sent.")
    return uploads


class OneSource(Endpoint):
    @changes_plan("forget_source", schema_of(OutcomeReport))
    def delete(self, request: Request, plan_id: int, source_id: int) -> Response:
        """Remove this source's values. Those from other sources, and those typed by hand, apply again."""
        return Response(self.outcome_json(sources.forget(self.edit, source_id)))


class AirflowPools(Endpoint):
    @documented("export_pools", {"type": "object"})
    def get(self, request: Request, plan_id: int) -> Response:
        """The pools, as the file that `airflow pools import` reads."""
        return Response(sources.pools_for_airflow(self.plan))
