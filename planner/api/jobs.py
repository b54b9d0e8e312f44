"""Background jobs."""

from typing import Any

from django.shortcuts import get_object_or_404
from django.urls import URLPattern, path
from drf_spectacular.utils import OpenApiParameter, extend_schema_view
from rest_framework.request import Request
from rest_framework.response import Response

from planner.api.base import Endpoint
from planner.api.formats import body_of
from planner.api.openapi import DRY_RUN, documented, lists, ref, schema_of
from planner.api.outcomes import OutcomeReport
from planner.plan.parts import ChangeReport, change_json
from planner.sources.loose import whole
from planner.store import connections, jobs, models, syncing
from planner.store.filters import PartFilter
from planner.store.options import OPTIONS
from planner.store.staleness import why_stale

ALLOW_REMOVALS = OpenApiParameter(
    "allow_removals",
    int,
    description="A sync that would remove most of the plan fails, unless this is the number that its message gives.",
)


def job_json(job: models.Job) -> dict[str, Any]:
    fields = ("id", "kind", "arguments", "author", "revision", "status", "progress", "message", "created_at")
    result = None if "result" in job.get_deferred_fields() else job.result
    return {field: getattr(job, field) for field in fields} | {
        "stale": bool(why_stale(job)),
        "result": result,
    }


class Starting(Endpoint):
    change_options: tuple[str, ...] = ()

    def start(self, kind: str, arguments: dict[str, Any]) -> Response:
        job = jobs.start(self.plan, kind, arguments, self.author)
        return Response(job_json(job), 202, headers={"Location": f"/api/v1/plans/{job.plan_id}/jobs/{job.pk}/"})


class Sync(Starting):
    change_options = ("dry_run", "allow_removals")

    @documented("sync", ref("Job"), statuses=(202,), parameters=[DRY_RUN, ALLOW_REMOVALS])
    def post(self, request: Request, plan_id: int) -> Response:
        """Start reading the connected Airflow. The job's result has the changes."""
        connections.connection_of(self.plan)
        return self.start("sync", syncing.arguments(self.flag("dry_run"), self.number("allow_removals", 0)))


class SyncChanges(Endpoint):
    @lists("list_sync_changes", schema_of(ChangeReport))
    def get(self, request: Request, plan_id: int, job_id: int) -> Response:
        """Every change that a sync made or, if it was a dry run, would make. Removals come first."""
        return self.paged(syncing.changes_of(get_object_or_404(self.plan.jobs, pk=job_id, kind="sync")), change_json)


class Jobs(Endpoint):
    @lists("list_jobs", ref("Job"))
    def get(self, request: Request, plan_id: int) -> Response:
        jobs.fail_silent_jobs()
        return self.paged(self.plan.jobs.filter(parent=None).defer("result"), job_json)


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


class Apply(Endpoint):
    change_options = ("dry_run", "suggestion")

    @documented("apply_job", schema_of(OutcomeReport), parameters=[DRY_RUN, OpenApiParameter("suggestion", int)])
    def post(self, request: Request, plan_id: int, job_id: int) -> Response:
        """Make a scenario's changes in the plan, or those of one suggestion of a piece of advice (counted from 0)."""
        choice = whole(request.query_params.get("suggestion", 0))
        outcome = jobs.apply_result(
            get_object_or_404(self.plan.jobs, pk=job_id), -1 if choice is None else choice, self.edit
        )
        return Response(self.outcome_json(outcome))


class DagForecasts(Endpoint):
    queryset = models.DagForecast.objects.all()
    filterset_class = PartFilter

    @lists("list_dag_forecasts", {"type": "object"}, filters=True)
    def get(self, request: Request, plan_id: int, job_id: int) -> Response:
        """Every DAG of a forecast, with the timeline of its slowest run."""
        return self.paged(get_object_or_404(self.plan.jobs, pk=job_id).dag_forecasts.all(), lambda row: row.data)


class Start(Starting):
    kind = ""

    def post(self, request: Request, plan_id: int) -> Response:
        """Start a job. Its result appears at the address in the Location header."""
        return self.start(self.kind, body_of(request, OPTIONS[self.kind]))


def start_urls() -> list[URLPattern]:
    urls = []
    for kind, options in OPTIONS.items():
        docs = documented(f"start_{kind}".replace("-", "_"), ref("Job"), body=schema_of(options), statuses=(202,))
        view: Any = type(f"Start{kind.title()}", (Start,), {"kind": kind})
        urls.append(path(f"{kind}/", extend_schema_view(post=docs)(view).as_view()))
    return urls
