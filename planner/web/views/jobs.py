from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django_htmx.http import HttpResponseClientRefresh

from planner.store import jobs, models
from planner.store.plans import Missing
from planner.web import links
from planner.web.views.base import plan_view, show

# For each kind of job: its tab, its title, and what its page needs beyond the job itself.
PAGES = {"sync": ("sources", "Sync from Airflow")}


@plan_view
def job(request: HttpRequest, plan: models.Plan, job_id: int) -> HttpResponse:
    jobs.fail_silent_jobs()
    found = plan.jobs.filter(pk=job_id).first()
    if found is None:
        raise Missing(f"That job is gone. The last {jobs.KEPT_OF_EACH_KIND} of each kind are kept.")
    if "cancel" in request.POST:
        jobs.cancel(found)
    elif "again" in request.POST:
        found = jobs.start(plan, found.kind, found.arguments, request.user.get_username())
    if request.method == "POST":
        return redirect(links.page("job", plan, found.pk))
    if "HX-Request" in request.headers:
        return (
            render(request, "parts/progress.html", {"job": found}) if found.is_active else HttpResponseClientRefresh()
        )
    tab, title = PAGES[found.kind]
    return show(request, plan, tab, f"jobs/{found.kind}" if found.status == "done" else "job", job=found, title=title)
