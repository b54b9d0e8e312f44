"""The forecast tab, and what the pages of its jobs need."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from planner.store import models
from planner.web import charts, links
from planner.web.views.base import plan_view


@plan_view
def latest(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    newest = plan.jobs.filter(kind="forecast").values_list("pk", flat=True).first()
    return redirect(links.page("job", plan, newest) if newest else links.page("start", plan, "forecast"))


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
