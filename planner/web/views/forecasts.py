"""The forecast tab, and what the pages of its jobs need."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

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
    result: Any = job.result
    wanted = request.GET.get("dag", "").replace("\0", "") or next((dag["dag_id"] for dag in result["dags"]), "")
    dag = job.dag_forecasts.filter(key=wanted).values_list("data", flat=True).first()
    return {
        "wait_charts": [
            chart for state in ("scheduled", "queued") if (chart := charts.forecast_waits(result["waits"], state))
        ],
        "heat": result["use_by_hour"] and charts.use_by_hour(result["use_by_hour"], result["start"]),
        "wanted": wanted,
        "dag": dag,
        "timeline": dag and dag["timeline"] and charts.timeline(dag["timeline"]),
        "has_history": any(wait["observed"] for wait in result["waits"]),
    }


def scenario_context(request: HttpRequest, job: models.Job) -> dict[str, Any]:
    result: Any = job.result
    return {"chart": charts.side_by_side(result["waits"])}
