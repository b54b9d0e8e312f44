"""What the review of a stored plan found."""

from dataclasses import asdict
from math import inf
from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse
from drf_spectacular.utils import OpenApiParameter
from rest_framework.request import Request
from rest_framework.response import Response

from planner.alerts.export import FORMATS
from planner.api.base import Endpoint
from planner.api.openapi import TEXT, documented, lists, many, record, ref
from planner.rules.report import docs_link
from planner.store import models
from planner.store.alerts import exported
from planner.store.connections import connection_of
from planner.store.filters import AlertFilter, FindingFilter, TaskFilter
from planner.store.plans import Missing, stored_part, with_capacity
from planner.store.polling import metrics
from planner.store.task_limits import limits_of


def finding_json(finding: models.Finding) -> dict[str, Any]:
    plain = ("rule", "severity", "resource", "message", "consequence", "waiver", "task_count")
    return {
        "id": finding.key,
        **{field: getattr(finding, field) for field in plain},
        "fixes": [fix["text"] for fix in finding.fixes],
        "caused_by": finding.caused_by or None,
        "docs": docs_link(finding.rule),
        "tasks": finding.first_tasks,
    }


def verdict_json(task: models.Task) -> dict[str, Any]:
    return {"task": task.key} | {f: getattr(task, f) for f in ("verdict", "max_concurrent", "binding_limit")}


class Findings(Endpoint):
    queryset = models.Finding.objects.all()
    filterset_class = FindingFilter

    @lists("list_findings", ref("StoredFinding"), filters=True)
    def get(self, request: Request, plan_id: int) -> Response:
        """`tasks` holds the first 100. `verdicts/?finding=ID` pages through them all."""
        return self.paged(self.get_queryset().filter(plan=self.plan), finding_json)


class Verdicts(Endpoint):
    queryset = models.Task.objects.defer("data").order_by("gravity", "key")
    filterset_class = TaskFilter

    @lists("list_verdicts", ref("Verdict"), filters=True)
    def get(self, request: Request, plan_id: int) -> Response:
        return self.paged(self.get_queryset().filter(plan=self.plan), verdict_json)


class Alerts(Endpoint):
    queryset = models.Alert.objects.filter(page_after_s__isnull=False).order_by("-state", "resource")
    filterset_class = AlertFilter

    @lists("list_alerts", ref("Alert"), filters=True)
    def get(self, request: Request, plan_id: int) -> Response:
        return self.paged(self.get_queryset().filter(plan=with_capacity(self.plan)), lambda alert: alert.detail)


class OneVerdict(Endpoint):
    @documented(
        "get_verdict", {"allOf": [ref("Verdict"), record(chain=many({"type": "object"}), retries={"type": "object"})]}
    )
    def get(self, request: Request, plan_id: int, key: str) -> Response:
        """A task's verdict with its whole chain of limits, and what its retries cost."""
        stored_part(self.plan, "task", key)
        chain, retries = limits_of(task := models.Task.objects.get(plan=self.plan, key=key))
        links = [asdict(link) | {"allows": None if link.allows == inf else link.allows} for link in chain]
        return Response(verdict_json(task) | {"chain": links, "retries": asdict(retries)})


class DependencyPeaks(Endpoint):
    @lists("list_dependency_peaks", record(name=TEXT, overloaded={"type": "boolean"}))
    def get(self, request: Request, plan_id: int) -> Response:
        """Each dependency's peak connections and request rate, and the DAGs that make them up."""
        found = models.DependencyUse.objects.filter(plan=with_capacity(self.plan)).order_by("key")
        return self.paged(found, lambda use: {"name": use.key, "overloaded": use.over, **use.facts})


class AlertExport(Endpoint):
    @documented(
        "export_alerts",
        None,
        parameters=[OpenApiParameter("form", str, "path", enum=list(FORMATS))],
        files=[media for media, _ in FORMATS.values()],
    )
    def get(self, request: Request, plan_id: int, form: str) -> HttpResponse:
        if form not in FORMATS:
            raise Missing(f"Alerts are exported as {', '.join(FORMATS)}.")
        waiting_url = request.build_absolute_uri(reverse("waiting", args=[plan_id]))
        return HttpResponse(exported(with_capacity(self.plan), form, waiting_url), f"{FORMATS[form][0]}; charset=utf-8")


class Metrics(Endpoint):
    @documented("get_metrics", None, files=["text/plain"])
    def get(self, request: Request, plan_id: int) -> HttpResponse:
        """The gauges of waiting attempts, for Prometheus to scrape."""
        return HttpResponse(
            metrics(get_object_or_404(models.Plan, pk=plan_id)), "text/plain; version=0.0.4; charset=utf-8"
        )


class WaitingNow(Endpoint):
    queryset = models.Waiting.objects.order_by("since", "key")
    filterset_class = AlertFilter

    @lists("list_waiting", record(dag_id=TEXT, run_id=TEXT, task_id=TEXT, state=TEXT, resource=TEXT), filters=True)
    def get(self, request: Request, plan_id: int) -> Response:
        """The attempts that were waiting at the last poll, the oldest first. Before the first poll this is 404."""
        if not (polled_at := connection_of(self.plan).polled_at):
            raise Missing("Airflow has not been polled yet, so what is waiting is not known.")
        fields = ("dag_id", "run_id", "task_id", "map_index", "try_number", "state", "resource", "since")
        rows: Any = self.get_queryset().filter(plan=self.plan).values(*fields)
        return self.paged(rows, lambda row: row | {"age_s": polled_at - row["since"], "polled_at": polled_at})
