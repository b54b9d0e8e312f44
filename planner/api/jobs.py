"""Background jobs."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from django.shortcuts import get_object_or_404
from django.urls import URLPattern, path
from drf_spectacular.utils import OpenApiParameter, extend_schema_view
from pydantic import Field, WithJsonSchema
from rest_framework.request import Request
from rest_framework.response import Response

from planner.alerts.replay import Replay
from planner.api.base import Endpoint
from planner.api.formats import body_of
from planner.api.openapi import DRY_RUN, Schema, documented, lists, schema_of
from planner.api.outcomes import OutcomeReport
from planner.forecast.results.forecast import DagWithTimeline
from planner.plan.parts import ChangeReport, change_json
from planner.rules.upgrade import UpgradeComparison
from planner.serializing import Json, as_json, from_json
from planner.sources.loose import whole
from planner.store import connections, jobs, models, syncing
from planner.store.filters import PartFilter
from planner.store.options import OPTIONS, RESULTS
from planner.store.plans import Missing
from planner.store.staleness import why_stale

RESULT_TYPES = RESULTS | {"upgrade": UpgradeComparison, "replay": Replay}
ALLOW_REMOVALS = OpenApiParameter(
    "allow_removals",
    int,
    description="A sync that would remove most of the plan fails, unless this is the number that its message gives.",
)


STATUSES = [*models.Job.ACTIVE, "done", "failed", "cancelled"]


@dataclass(kw_only=True)
class Job:
    """What every kind of job has."""

    id: int
    kind: str
    arguments: Annotated[Json, Field(description="What it was started with, and the defaults for the rest.")]
    author: str
    revision: int
    status: Annotated[str, WithJsonSchema({"enum": STATUSES})]
    progress: float
    message: str
    created_at: datetime
    stale: bool
    result: Annotated[Json | None, Field(description="Null until it is done, and in the list of jobs.")]


def _schema_of_kind(kind: str) -> Schema:
    """A job of this kind, with the type of its result."""
    properties: dict[str, Schema] = {"kind": {"const": kind}}
    if kind in RESULT_TYPES:
        properties["result"] = {"anyOf": [schema_of(RESULT_TYPES[kind]), {"type": "null"}]}
    title = kind.title().replace("-", "") + "Job"
    return {"title": title, "allOf": [JOB, {"type": "object", "properties": properties}]}


JOB = schema_of(Job)
JOB_OF_KIND = {kind: _schema_of_kind(kind) for kind in ("sync", *OPTIONS)}
ANY_JOB = {"oneOf": list(JOB_OF_KIND.values())}


def job_json(job: models.Job) -> Json:
    """A result was written from its type when it was stored, so it is given out as it is."""
    is_result_loaded = "result" not in job.get_deferred_fields()
    described = Job(
        id=job.pk,
        kind=job.kind,
        arguments=job.arguments,
        author=job.author,
        revision=job.revision,
        status=job.status,
        progress=job.progress,
        message=job.message,
        created_at=job.created_at,
        stale=bool(why_stale(job)),
        result=job.result if is_result_loaded else None,
    )
    return as_json(described)


def _find_job(plan: models.Plan, job_id: int) -> models.Job:
    """The parts of a job are internal to it."""
    return get_object_or_404(plan.jobs, pk=job_id, parent=None)


def _accepted(job: models.Job) -> Response:
    return Response(job_json(job), 202, headers={"Location": f"/api/v1/plans/{job.plan_id}/jobs/{job.pk}/"})


class Starting(Endpoint):
    change_options: tuple[str, ...] = ()


class Sync(Starting):
    change_options = ("dry_run", "allow_removals")

    @documented("sync", JOB_OF_KIND["sync"], statuses=(202,), parameters=[DRY_RUN, ALLOW_REMOVALS])
    def post(self, request: Request, plan_id: int) -> Response:
        """Start reading the connected Airflow. The job's result has the changes."""
        connections.connection_of(self.plan)
        arguments = syncing.arguments(self.flag("dry_run"), self.number("allow_removals", 0))
        return _accepted(jobs.start(self.plan, "sync", arguments, self.author))


class SyncChanges(Endpoint):
    @lists("list_sync_changes", schema_of(ChangeReport))
    def get(self, request: Request, plan_id: int, job_id: int) -> Response:
        """Every change that a sync made or, if it was a dry run, would make. Removals come first."""
        job = get_object_or_404(self.plan.jobs, pk=job_id, kind="sync")
        return self.paged(syncing.changes_of(job), change_json)


class Jobs(Endpoint):
    @lists("list_jobs", JOB)
    def get(self, request: Request, plan_id: int) -> Response:
        jobs.fail_silent_jobs()
        return self.paged(self.plan.jobs.filter(parent=None).defer("result"), job_json)


class OneJob(Starting):
    @documented("get_job", ANY_JOB)
    def get(self, request: Request, plan_id: int, job_id: int) -> Response:
        jobs.fail_silent_jobs()
        return Response(job_json(_find_job(self.plan, job_id)))

    @documented("run_job_again", ANY_JOB, statuses=(202,))
    def post(self, request: Request, plan_id: int, job_id: int) -> Response:
        job = _find_job(self.plan, job_id)
        return _accepted(jobs.start(self.plan, job.kind, job.arguments, self.author))

    @documented("cancel_job", ANY_JOB)
    def delete(self, request: Request, plan_id: int, job_id: int) -> Response:
        job = _find_job(self.plan, job_id)
        jobs.cancel(job)
        return Response(job_json(job))


class Apply(Endpoint):
    change_options = ("dry_run", "suggestion")

    @documented("apply_job", schema_of(OutcomeReport), parameters=[DRY_RUN, OpenApiParameter("suggestion", int)])
    def post(self, request: Request, plan_id: int, job_id: int) -> Response:
        """Make a scenario's changes in the plan, or those of one suggestion of a piece of advice (counted from 0)."""
        choice = whole(request.query_params.get("suggestion", 0))
        if choice is None:
            raise Missing("This job has no such changes to apply.")
        outcome = jobs.apply_result(_find_job(self.plan, job_id), choice, self.edit)
        return Response(self.outcome_json(outcome))


class DagForecasts(Endpoint):
    queryset = models.DagForecast.objects.all()
    filterset_class = PartFilter

    @lists("list_dag_forecasts", schema_of(DagWithTimeline), filters=True)
    def get(self, request: Request, plan_id: int, job_id: int) -> Response:
        """Every DAG of a forecast, with the timeline of its slowest run."""
        return self.paged(_find_job(self.plan, job_id).dag_forecasts.all(), lambda row: row.data)


class Start(Starting):
    kind = ""

    def post(self, request: Request, plan_id: int) -> Response:
        """Start a job. Its result appears at the address in the Location header."""
        options = from_json(OPTIONS[self.kind], body_of(request, OPTIONS[self.kind]))
        return _accepted(jobs.start_with_options(self.plan, self.kind, options, self.author))


def start_urls() -> list[URLPattern]:
    urls = []
    for kind, options in OPTIONS.items():
        operation = "start_" + kind.replace("-", "_")
        docs = documented(operation, JOB_OF_KIND[kind], body=schema_of(options), statuses=(202,))
        view: Any = type(f"Start{kind.title()}", (Start,), {"kind": kind})
        urls.append(path(f"{kind}/", extend_schema_view(post=docs)(view).as_view()))
    return urls
