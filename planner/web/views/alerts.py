"""Thresholds, and what is waiting now."""

import time
from typing import Any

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
from planner.web.views.base import page_of, plan_view, plan_view_with_demand, show, table_of
from planner.web.views.plans import attachment

MOST_LISTED = 20


@plan_view_with_demand
def alerts(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    all_alerts = models.Alert.objects.filter(plan=plan)
    found = AlertFilter(request.GET, all_alerts)
    return show(
        request,
        plan,
        "alerts",
        filter=found,
        table=table_of(request, tables.Alerts, found.qs, plan),
        budget=with_defaults("settings", plan.settings)["false_pages_per_week"],
        incidents=models.Incident.objects.filter(plan=plan).order_by("-id")[:MOST_LISTED],
        watched=all_alerts.filter(page_after_s__isnull=False).count(),
        problems=all_alerts.filter(capacity_problem=True).count(),
    )


@plan_view_with_demand
def alert(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    key = request.GET.get("key", "")
    row = models.Alert.objects.filter(plan=plan, key=key, page_after_s__isnull=False).first()
    if row is None:
        raise Missing("There is no such threshold in this plan.")
    threshold = Alert.from_json(row.detail)
    fit_model = models.HistoryFit if threshold.basis == "history" else models.ForecastFit
    series = fit_model.objects.filter(plan=plan, key=key).values_list("series", flat=True).first()
    chart = charts.ages(threshold, series) if series else None
    here = request.get_full_path()
    if threshold.overridden:
        override_url = links.page("edit", plan, "alert_override", key=key, next=here)
    else:
        values = {"state": threshold.state, "resource": threshold.resource}
        override_url = links.add_form(plan, "alert_override", values, here)
    return show(request, plan, "alerts", "alert", alert=threshold, chart=chart, override_url=override_url)


def replay_context(request: HttpRequest, job: models.Job) -> dict[str, Any]:
    result: Any = job.result
    thresholds = [Alert.from_json(stored) for stored in result.get("thresholds", ())]
    return {"chart": charts.pages(result), "thresholds": thresholds}


@plan_view_with_demand
def export(request: HttpRequest, plan: models.Plan, form: str) -> HttpResponse:
    if form not in FORMATS:
        raise Http404
    media_type, ending = FORMATS[form]
    content = exported(plan, form, request.build_absolute_uri(links.page("waiting", plan)))
    return attachment(HttpResponse(content, f"{media_type}; charset=utf-8"), plan, f"-alerts{ending}")


@plan_view
def waiting(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    connection = models.Connection.objects.filter(plan=plan).first()
    polled_at = connection.polled_at if connection else None
    poll_age = time.time() - polled_at if polled_at else None
    found = AlertFilter(request.GET, models.Waiting.objects.filter(plan=plan).order_by("since", "key"))
    page = page_of(request, found.qs)
    gauges = models.Gauge.objects.filter(plan=plan, waiting__gt=0).order_by("-oldest_s")[:MOST_LISTED]
    return show(
        request,
        plan,
        "waiting",
        connection=connection,
        poll_age=poll_age,
        is_stale=poll_age is not None and poll_age > STALE_AFTER,
        filter=found,
        page=page,
        attempts=[(attempt, _age_at(polled_at, attempt.since)) for attempt in page],
        gauges=[(gauge, _age_at(polled_at, gauge.seen_start)) for gauge in gauges],
    )


def _age_at(polled_at: float | None, since: float | None) -> float | None:
    if polled_at is None or since is None:
        return None
    return polled_at - since
