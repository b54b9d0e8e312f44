from django.http import HttpRequest, HttpResponse

from planner.store import models
from planner.store.plans import Missing
from planner.web.views.base import page_of, plan_view, show


@plan_view
def revisions(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    return show(request, plan, "revisions", page=page_of(request, plan.revisions.all()))


@plan_view
def revision(request: HttpRequest, plan: models.Plan, number: int) -> HttpResponse:
    found = plan.revisions.filter(number=number).first()
    if found is None:
        raise Missing(f"This plan has no revision {number}.")
    return show(
        request,
        plan,
        "revisions",
        "revision",
        revision=found,
        page=page_of(request, found.changes.filter(is_quiet=False)),
    )
