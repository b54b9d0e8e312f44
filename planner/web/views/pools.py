"""Each pool's peak demand against its slots."""

from django.db.models import F
from django.http import HttpRequest, HttpResponse

from planner.store import headlines, models
from planner.store.filters import PartFilter
from planner.web import tables
from planner.web.views.base import plan_view_with_demand, show_with_headline, table_of
from planner.wording import count


@plan_view_with_demand
def pools(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    all_pools = models.PoolUse.objects.filter(plan=plan)
    found = PartFilter(request.GET, all_pools)
    crowded = all_pools.filter(demand__gt=F("slots")).count()
    headline = headlines.stored(plan).pools.unless(crowded > 0, f"Tasks can wait for {count(crowded, 'pool')} at peak")
    table = table_of(request, tables.Pools, found.qs, plan)
    return show_with_headline(request, plan, headline, "pools", filter=found, table=table)
