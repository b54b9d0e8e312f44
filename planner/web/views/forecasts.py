"""The forecast tab, and what the pages of its jobs need."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from planner.forecast.results.forecast import DagWithTimeline, StoredForecast, Timeline
from planner.serializing import as_json, from_json
from planner.store import jobs, models
from planner.web import charts, links
from planner.web.views.base import plan_view


@plan_view
def latest(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    jobs.fail_silent_jobs()
    forecasts = plan.jobs.filter(kind="forecast").only("status", "message", "plan")
    newest = forecasts.first()
    if newest is None:
        return redirect(links.page("start", plan, "forecast"))
    last_good = forecasts.filter(status="done").first()
    if newest.status not in ("failed", "cancelled") or last_good is None:
        return redirect(links.page("job", plan, newest.pk))
    ending = "was cancelled" if newest.status == "cancelled" else "failed"
    messages.info(request, f"A later forecast {ending}, so this is the last that finished. {newest.message}".strip())
    return redirect(links.page("job", plan, last_good.pk))


def forecast_context(request: HttpRequest, job: models.Job) -> dict[str, Any]:
    stored = job.result or {}
    result = from_json(StoredForecast, stored)
    wanted = request.GET.get("dag", "").replace("\0", "")
    if not wanted and result.dags:
        wanted = result.dags[0].dag_id
    timeline = _timeline(job, wanted)
    wait_charts = [charts.forecast_waits(stored["waits"], state) for state in ("scheduled", "queued")]
    return {
        "wait_charts": [chart for chart in wait_charts if chart],
        "heat": charts.use_by_hour(stored["use_by_hour"], result.start) if result.use_by_hour else None,
        "wanted": wanted,
        "timeline": timeline,
        "timeline_chart": charts.timeline(as_json(timeline)) if timeline else None,
        "has_history": any(wait.observed for wait in result.waits),
    }


def _timeline(job: models.Job, dag_id: str) -> Timeline | None:
    row = job.dag_forecasts.filter(key=dag_id).first()
    if row is None:
        return None
    return from_json(DagWithTimeline, row.data).timeline


def scenario_context(request: HttpRequest, job: models.Job) -> dict[str, Any]:
    stored = job.result or {}
    return {"chart": charts.side_by_side(stored["waits"])}
