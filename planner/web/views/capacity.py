"""Pools, routing and dependencies."""

from django.db.models import F, Sum
from django.http import HttpRequest, HttpResponse

from planner.store import headlines, models
from planner.store.filters import PartFilter
from planner.web import tables
from planner.web.routing_diagram import draw
from planner.web.views.base import capacity_view, page_of, show_headed, table_of
from planner.wording import count


@capacity_view
def pools(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    every = models.PoolUse.objects.filter(plan=plan)
    found = PartFilter(request.GET, every)
    crowded = every.filter(demand__gt=F("slots")).count()
    headline = headlines.stored(plan).pools.unless(crowded > 0, f"Tasks can wait for {count(crowded, 'pool')} at peak")
    table = table_of(request, tables.Pools, found.qs, plan)
    return show_headed(request, plan, headline, "pools", filter=found, table=table)


@capacity_view
def routing(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    queues, groups = models.QueueUse.objects.filter(plan=plan), models.WorkerGroup.objects.filter(plan=plan)
    crowded = queues.filter(status="served", demand__gt=F("slots")).count()
    at_peak = f"Tasks can wait for the workers of {count(crowded, 'queue')} at peak"
    return show_headed(
        request,
        plan,
        headlines.stored(plan).routing.unless(crowded > 0, at_peak),
        "routing",
        diagram=draw(plan),
        queues=table_of(request, tables.Queues, queues, plan, prefix="queue_"),
        groups=table_of(request, tables.Groups, groups, plan, prefix="group_"),
        slots=groups.aggregate(slots=Sum(1.0 * F("concurrency") * F("max_replicas"), default=0))["slots"],
    )


@capacity_view
def dependencies(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    every = models.DependencyUse.objects.filter(plan=plan).order_by("-over", "key")
    peaks = every.values_list("facts__at_full_load", "facts__budget")
    over = sum(budget is not None and peak > budget for peak, budget in peaks)
    in_catch_up = f"A catch-up can overload {count(over, 'shared dependency', 'shared dependencies')}"
    headline = headlines.stored(plan).dependencies.unless(over > 0, in_catch_up)
    return show_headed(request, plan, headline, "dependencies", page=page_of(request, every, 10))
