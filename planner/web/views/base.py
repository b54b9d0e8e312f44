"""What the views share."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from django.contrib import messages
from django.core.paginator import Page, Paginator
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django_tables2 import RequestConfig, Table

from planner.rules.headlines import Headline
from planner.store import headlines, models
from planner.store.demand import with_current_demand
from planner.store.edits import Outcome
from planner.store.plans import Missing
from planner.store.reviews import with_current_findings

PER_PAGE = 50
View = Callable[..., HttpResponse]
Row = TypeVar("Row", bound=Model)


def plan_view(view: View) -> View:
    """Give the view its plan in place of the plan's id."""

    @wraps(view)
    def with_plan(request: HttpRequest, plan_id: int, **kwargs: object) -> HttpResponse:
        plan = with_current_findings(get_object_or_404(models.Plan, pk=plan_id))
        try:
            return view(request, plan, **kwargs)
        except Missing as missing:
            return render(request, "plan/missing.html", {"plan": plan, "reason": missing}, status=404)
        except models.Plan.DoesNotExist:  # Someone deleted it while this request waited for its lock.
            raise Http404 from None

    return with_plan


def plan_view_with_demand(view: View) -> View:
    """As `plan_view`, for a page that shows demand or thresholds. A large plan's are stored a moment after a save."""

    @wraps(view)
    def with_demand(request: HttpRequest, plan: models.Plan, **kwargs: object) -> HttpResponse:
        return view(request, with_current_demand(plan), **kwargs)

    return plan_view(with_demand)


def show(request: HttpRequest, plan: models.Plan, tab: str, template: str = "", **context: object) -> HttpResponse:
    """A page of a plan. One that reports a `conflict` has the status for that."""
    status = 409 if context.get("conflict") else 200
    return render(request, f"plan/{template or tab}.html", {"plan": plan, "tab": tab, **context}, status=status)


def show_with_headline(
    request: HttpRequest, plan: models.Plan, headline: Headline, tab: str, template: str = "", **context: object
) -> HttpResponse:
    """A page that leads with an answer, which gives no reassurance if the deployment was not read in full."""
    gap = headlines.gap_in(plan)
    return show(request, plan, tab, template, headline=headline.given(gap), gap=gap, **context)


def table_of(
    request: HttpRequest, table: type[Table], rows: QuerySet[Row], plan: models.Plan, **options: object
) -> Table:
    built = table(rows, **options)
    built.plan = plan
    RequestConfig(request, paginate={"per_page": PER_PAGE}).configure(built)
    return built


def page_of(request: HttpRequest, rows: QuerySet[Row], per_page: int = PER_PAGE) -> Page[Row]:
    return Paginator(rows, per_page).get_page(request.GET.get("page"))


def back_or(request: HttpRequest, default: str) -> str:
    """The address in `next`, if it is on this site."""
    back = request.GET.get("next", "")
    if back.startswith("/") and url_has_allowed_host_and_scheme(back, None):
        return back
    return default


def saved(request: HttpRequest, outcome: Outcome, to: str, otherwise: str = "Nothing changed.") -> HttpResponse:
    """Redirect after a change. The next page says what it did, through the `just_saved` tag."""
    if outcome.revision:
        request.session["saved"] = outcome.revision.pk
    else:
        messages.info(request, otherwise)
    return redirect(to)
