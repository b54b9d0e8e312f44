"""A plan's thresholds, and what is waiting now."""

from dataclasses import dataclass

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse
from drf_spectacular.utils import OpenApiParameter
from rest_framework.request import Request
from rest_framework.response import Response

from planner.alerts.export import FORMATS
from planner.alerts.model import Alert
from planner.alerts.sightings import WaitingAttempt
from planner.api.base import Endpoint
from planner.api.openapi import documented, lists, schema_of
from planner.store import models
from planner.store.alerts import exported
from planner.store.connections import connection_of
from planner.store.demand import with_current_demand
from planner.store.filters import AlertFilter
from planner.store.plans import Missing
from planner.store.polling import metrics, stored_attempt


@dataclass
class WaitingReport(WaitingAttempt):
    age_s: float
    polled_at: float


class Alerts(Endpoint):
    queryset = models.Alert.objects.filter(page_after_s__isnull=False).order_by("-state", "resource")
    filterset_class = AlertFilter

    @lists("list_alerts", schema_of(Alert), filters=True)
    def get(self, request: Request, plan_id: int) -> Response:
        plan = with_current_demand(self.plan)
        return self.paged(self.get_queryset().filter(plan=plan), lambda row: Alert.from_json(row.detail))


class AlertExport(Endpoint):
    @documented(
        "export_alerts",
        None,
        parameters=[OpenApiParameter("form", str, "path", enum=list(FORMATS))],
        files=[form.media_type for form in FORMATS.values()],
    )
    def get(self, request: Request, plan_id: int, form: str) -> HttpResponse:
        if form not in FORMATS:
            raise Missing(f"Alerts are exported as {', '.join(FORMATS)}.")
        waiting_url = request.build_absolute_uri(reverse("waiting", args=[plan_id]))
        content = exported(with_current_demand(self.plan), form, waiting_url)
        return HttpResponse(content, f"{FORMATS[form].media_type}; charset=utf-8")


class Metrics(Endpoint):
    @documented("get_metrics", None, files=["text/plain"])
    def get(self, request: Request, plan_id: int) -> HttpResponse:
        """The gauges of waiting attempts, for Prometheus to scrape."""
        plan = get_object_or_404(models.Plan, pk=plan_id)  # Not `self.plan`: a scrape must not wait for a review.
        return HttpResponse(metrics(plan), "text/plain; version=0.0.4; charset=utf-8")


class WaitingNow(Endpoint):
    queryset = models.Waiting.objects.order_by("since", "key")
    filterset_class = AlertFilter

    @lists("list_waiting", schema_of(WaitingReport), filters=True)
    def get(self, request: Request, plan_id: int) -> Response:
        """The attempts that were waiting at the last poll, the oldest first. Before the first poll this is 404."""
        polled_at = connection_of(self.plan).polled_at
        if not polled_at:
            raise Missing("Airflow has not been polled yet, so what is waiting is not known.")

        def report(row: models.Waiting) -> WaitingReport:
            return WaitingReport(**vars(stored_attempt(row)), age_s=polled_at - row.since, polled_at=polled_at)

        return self.paged(self.get_queryset().filter(plan=self.plan), report)
