"""Pools, routing and dependencies."""

from django.db.models import Count, F, Q, Sum
from django.http import HttpRequest, HttpResponse

from planner.store import models
from planner.store.filters import PartFilter
from planner.web import tables
from planner.web.routing_diagram import draw
from planner.web.views.base import capacity_view, page_of, show, table_of


@capacity_view
def pools(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    every = models.PoolUse.objects.filter(plan=plan)
    found = PartFilter(request.GET, every)
    counts = every.aggregate(
        missing=Count("id", filter=Q(status="missing")),
        unknown=Count("id", filter=Q(status="unknown")),
        crowded=Count("id", filter=Q(demand__gt=F("slots"))),
    )
    return show(request, plan, "pools", filter=found, table=table_of(request, tables.Pools, found.qs, plan), **counts)


@capacity_view
def routing(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    queues, groups = models.QueueUse.objects.filter(plan=plan), models.WorkerGroup.objects.filter(plan=plan)
    counts = queues.aggregate(
        **{status: Count("id", filter=Q(status=status)) for status in ("unserved", "unknown", "served")}
    )
    return show(
        request,
        plan,
        "routing",
        diagram=draw(plan),
        queues=table_of(request, tables.Queues, queues, plan, prefix="queue_"),
        groups=table_of(request, tables.Groups, groups, plan, prefix="group_"),
        slots=groups.aggregate(slots=Sum(1.0 * F("concurrency") * F("max_replicas"), default=0))["slots"],
        **counts,
    )


@capacity_view
def dependencies(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    every = models.DependencyUse.objects.filter(plan=plan).order_by("-over", "key")
    return show(request, plan, "dependencies", page=page_of(request, every, 10), over=every.filter(over=True).count())
