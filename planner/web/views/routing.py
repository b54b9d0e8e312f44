"""Queues, and the worker groups that read them."""

from django.db.models import F, Sum
from django.http import HttpRequest, HttpResponse

from planner.store import headlines, models
from planner.web import tables
from planner.web.routing_diagram import draw
from planner.web.views.base import plan_view_with_demand, show_with_headline, table_of
from planner.wording import count


@plan_view_with_demand
def routing(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    queues = models.QueueUse.objects.filter(plan=plan)
    groups = models.WorkerGroup.objects.filter(plan=plan)
    crowded = queues.filter(status="served", demand__gt=F("slots")).count()
    at_peak = f"Tasks can wait for the workers of {count(crowded, 'queue')} at peak"
    # As a float, because the product can overflow the database's integers.
    slots_of_group = 1.0 * F("concurrency") * F("max_replicas")
    return show_with_headline(
        request,
        plan,
        headlines.stored(plan).routing.unless(crowded > 0, at_peak),
        "routing",
        diagram=draw(plan),
        queues=table_of(request, tables.Queues, queues, plan, prefix="queue_"),
        groups=table_of(request, tables.Groups, groups, plan, prefix="group_"),
        slots=groups.aggregate(slots=Sum(slots_of_group, default=0))["slots"],
    )
