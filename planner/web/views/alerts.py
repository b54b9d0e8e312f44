"""Thresholds, and what is waiting now."""

import time
from typing import Any

from django.db.models import Count, Q
from django.http import Http404, HttpRequest, HttpResponse

from planner.alerts.export import FORMATS
from planner.alerts.model import Alert
from planner.alerts.prometheus import STALE_AFTER
from planner.plan.parts import with_defaults
from planner.store import models
from planner.store.alerts import exported
from planner.store.filters import AlertFilter
from planner.store.plans import Missing
from planner.web import charts, links, tables
from planner.web.views.base import capacity_view, page_of, plan_view, show, table_of
from planner.web.views.plans import attachment


@capacity_view
def alerts(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    every = models.Alert.objects.filter(plan=plan)
    found = AlertFilter(request.GET, every)
    return show(
        request,
        plan,
        "alerts",
        filter=found,
        table=table_of(request, tables.Alerts, found.qs, plan),
        budget=with_defaults("settings", plan.settings)["false_pages_per_week"],
        incidents=models.Incident.objects.filter(plan=plan).order_by("-id")[:20],
        **every.aggregate(watched=Count("page_after_s"), problems=Count("id", filter=Q(capacity_problem=True))),
    )


@capacity_view
def alert(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    key = request.GET.get("key", "")
    row = models.Alert.objects.filter(plan=plan, key=key, page_after_s__isnull=False).first()
    if row is None:
        raise Missing("There is no such threshold in this plan.")
    own = Alert.from_json(row.detail)
    fits = (models.HistoryFit if own.basis == "history" else models.ForecastFit).objects.filter(plan=plan, key=key)
    series = fits.values_list("series", flat=True).first()
    override = {"state": own.state, "resource": own.resource}
    here = request.get_full_path()
    url = (
        links.page("edit", plan, "alert_override", key=key, next=here)
        if own.overridden
        else links.add_form(plan, "alert_override", override, here)
    )
    return show(
        request, plan, "alerts", "alert", alert=own, chart=series and charts.ages(own, series), override_url=url
    )


def replay_context(request: HttpRequest, job: models.Job) -> dict[str, Any]:
    result: Any = job.result
    return {"chart": charts.pages(result), "thresholds": [Alert.from_json(own) for own in result.get("thresholds", ())]}


@capacity_view
def export(request: HttpRequest, plan: models.Plan, form: str) -> HttpResponse:
    if form not in FORMATS:
        raise Http404
    content, (media_type, ending) = (
        exported(plan, form, request.build_absolute_uri(links.page("waiting", plan))),
        FORMATS[form],
    )
    return attachment(HttpResponse(content, f"{media_type}; charset=utf-8"), plan, f"-alerts{ending}")


@plan_view
def waiting(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    connection = models.Connection.objects.filter(plan=plan).first()
    polled_at = connection and connection.polled_at
    found = AlertFilter(request.GET, models.Waiting.objects.filter(plan=plan).order_by("since", "key"))
    page = page_of(request, found.qs)
    gauges = models.Gauge.objects.filter(plan=plan, waiting__gt=0).order_by("-oldest_s")[:20]
    return show(
        request,
        plan,
        "waiting",
        connection=connection,
        poll_age=polled_at and time.time() - polled_at,
        is_stale=polled_at and time.time() - polled_at > STALE_AFTER,
        filter=found,
        page=page,
        attempts=[(attempt, (polled_at or 0) - attempt.since) for attempt in page],
        gauges=[(gauge, gauge.seen_start and (polled_at or 0) - gauge.seen_start) for gauge in gauges],
    )
