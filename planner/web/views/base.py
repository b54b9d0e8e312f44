"""What the views share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import messages
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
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


def plan_view(view: Callable[..., Any]) -> View:
    """Give the view its plan in place of the plan's id."""

    @wraps(view)
    def with_plan(request: HttpRequest, plan_id: int, **kwargs: Any) -> HttpResponse:
        plan = with_current_findings(get_object_or_404(models.Plan, pk=plan_id))
        try:
            return view(request, plan, **kwargs)
        except Missing as missing:
            return render(request, "plan/missing.html", {"plan": plan, "reason": missing}, status=404)
        except models.Plan.DoesNotExist:  # Someone deleted it while this request waited for its lock.
            raise Http404 from None

    return with_plan


def capacity_view(view: Callable[..., Any]) -> View:
    return plan_view(wraps(view)(lambda request, plan, **kwargs: view(request, with_current_demand(plan), **kwargs)))


def show(request: HttpRequest, plan: models.Plan, tab: str, template: str = "", **context: Any) -> HttpResponse:
    """A page of a plan. One that reports a `conflict` has the status for that."""
    status = 409 if context.get("conflict") else 200
    return render(request, f"plan/{template or tab}.html", {"plan": plan, "tab": tab, **context}, status=status)


def show_headed(
    request: HttpRequest, plan: models.Plan, headline: Headline, tab: str, template: str = "", **context: Any
) -> HttpResponse:
    """A page that leads with an answer, which gives no reassurance if the deployment was not read in full."""
    gap = headlines.gap_in(plan)
    return show(request, plan, tab, template, headline=headline.given(gap), gap=gap, **context)


def table_of(request: HttpRequest, table: type[Table], rows: QuerySet[Any], plan: models.Plan, **options: Any) -> Table:
    built = table(rows, **options)
    built.plan = plan
    RequestConfig(request, paginate={"per_page": PER_PAGE}).configure(built)
    return built


def page_of(request: HttpRequest, rows: QuerySet[Any], per_page: int = PER_PAGE) -> Page[Any]:
    return Paginator(rows, per_page).get_page(request.GET.get("page"))


def back_or(request: HttpRequest, default: str) -> str:
    back = request.GET.get("next", "")
    return back if back.startswith("/") and url_has_allowed_host_and_scheme(back, None) else default


def saved(request: HttpRequest, outcome: Outcome, to: str, otherwise: str = "Nothing changed.") -> HttpResponse:
    if outcome.revision:
        request.session["saved"] = outcome.revision.pk
    else:
        messages.info(request, otherwise)
    return redirect(to)
