"""The pages that start a job, follow its progress and show its result."""

from collections.abc import Callable
from typing import Any, NamedTuple

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django_htmx.http import HttpResponseClientRefresh

from planner.plan.problems import BadInput
from planner.serializing import from_json
from planner.sources.loose import whole
from planner.store import jobs, models
from planner.store.edits import Conflict, Edit
from planner.store.options import OPTIONS, RESULTS
from planner.store.plans import Missing, locked
from planner.web import links, seen
from planner.web.forms.options import OptionsForm
from planner.web.once import once
from planner.web.views import alerts, forecasts, sources
from planner.web.views.base import plan_view, saved, show


class JobPage(NamedTuple):
    tab: str
    title: str
    lead: str = ""
    action: str = ""
    context: Callable[[HttpRequest, models.Job], dict[str, Any]] = lambda request, job: {}


PAGES = {
    "replay": JobPage(
        "alerts",
        "Replay the alerts",
        "Set thresholds from older history, and see when they would have fired on recent history.",
        "Replay",
        alerts.replay_context,
    ),
    "sync": JobPage("sources", "Sync from Airflow", context=sources.sync_context),
    "upgrade": JobPage("overview", "Preview an upgrade", "Compare this plan under two Airflow versions.", "Compare"),
    "forecast": JobPage(
        "forecast",
        "Forecast the waits",
        "Simulate the plan's schedules against its limits.",
        "Forecast",
        forecasts.forecast_context,
    ),
    "scenario": JobPage(
        "forecast",
        "What if…",
        "Try a few changes without saving them, and compare the forecasts before and after.",
        "Compare",
        forecasts.scenario_context,
    ),
    "backfill-plan": JobPage(
        "forecast",
        "Plan a backfill",
        "Find the largest max_active_runs that keeps every deadline and budget.",
        "Plan it",
    ),
    "advice": JobPage(
        "forecast",
        "Find the change that helps",
        "Try one change at a time, and see which small change gets closest to your goal.",
        "Search",
    ),
}


@once
@plan_view
def start(request: HttpRequest, plan: models.Plan, kind: str) -> HttpResponse:
    if kind not in OPTIONS:
        raise Http404
    form = OptionsForm(OPTIONS[kind], request.POST or None, request.GET.dict())
    with form.catching():
        valid = form.options()
        if valid:
            options = from_json(OPTIONS[kind], valid)
            started = jobs.start_with_options(plan, kind, options, request.user.get_username())
            return redirect(links.page("job", plan, started.pk))
    earlier = plan.jobs.filter(kind=kind).defer("result")[:10]
    return show(request, plan, template="options", form=form, jobs=earlier, **PAGES[kind]._asdict())


@once
@plan_view
def job(request: HttpRequest, plan: models.Plan, job_id: int) -> HttpResponse:
    jobs.fail_silent_jobs()
    found = plan.jobs.filter(pk=job_id, parent=None).first()
    if found is None:
        raise Missing(f"That job is gone. The last {jobs.KEPT_OF_EACH_KIND} of each kind are kept.")
    if "apply" in request.POST:
        try:
            return _apply(request, plan, found)
        except (BadInput, Conflict, seen.Stale) as error:
            return _job_page(request, plan, found, conflict=error)
    if "cancel" in request.POST:
        jobs.cancel(found)
    elif "again" in request.POST:
        found = jobs.start(plan, found.kind, found.arguments, request.user.get_username())
    if request.method == "POST":
        return redirect(links.page("job", plan, found.pk))
    if "HX-Request" not in request.headers:
        return _job_page(request, plan, found)
    if found.is_active:
        return render(request, "parts/progress.html", {"job": found})
    return HttpResponseClientRefresh()


def _apply(request: HttpRequest, plan: models.Plan, found: models.Job) -> HttpResponse:
    choice = whole(request.POST["apply"])
    if choice is None:
        raise Missing("This job has no such changes to apply.")
    with locked(plan):
        # The page warns when its result is for an older revision, but not of one made after it was opened.
        seen.refuse_if_changed(request, [seen.latest_revision(plan)])
        outcome = jobs.apply_result(found, choice, Edit(plan, request.user.get_username()))
    return saved(request, outcome, links.page("overview", plan))


def _job_page(
    request: HttpRequest, plan: models.Plan, found: models.Job, conflict: Exception | None = None
) -> HttpResponse:
    page = PAGES[found.kind]
    context: dict[str, Any] = {"job": found, "title": page.title, "conflict": conflict}
    if found.status != "done":
        return show(request, plan, page.tab, "job", **context)
    context["result"] = found.result
    if found.kind in RESULTS:
        context["result"] = from_json(RESULTS[found.kind], found.result or {})
    context["seen"] = seen.seal([seen.latest_revision(plan)])
    context |= page.context(request, found)
    return show(request, plan, page.tab, f"jobs/{found.kind}", **context)
