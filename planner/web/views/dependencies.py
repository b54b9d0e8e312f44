"""The load on the databases and APIs that tasks share."""

from django.http import HttpRequest, HttpResponse

from planner.store import headlines, models
from planner.web.views.base import page_of, plan_view_with_demand, show_with_headline
from planner.wording import count

DEPENDENCIES_PER_PAGE = 10


@plan_view_with_demand
def dependencies(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    uses = models.DependencyUse.objects.filter(plan=plan).order_by("-over", "key")
    peaks = uses.values_list("facts__at_full_load", "facts__budget")
    overloaded = sum(budget is not None and peak > budget for peak, budget in peaks)
    in_catch_up = f"A catch-up can overload {count(overloaded, 'shared dependency', 'shared dependencies')}"
    headline = headlines.stored(plan).dependencies.unless(overloaded > 0, in_catch_up)
    page = page_of(request, uses, DEPENDENCIES_PER_PAGE)
    return show_with_headline(request, plan, headline, "dependencies", page=page)
