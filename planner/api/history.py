"""A plan's history."""

from rest_framework.request import Request
from rest_framework.response import Response

from planner.api.base import Endpoint
from planner.api.formats import body_of
from planner.api.openapi import (
    NUMBER,
    TEXT,
    WHOLE,
    documented,
    lists,
    record,
    schema_of,
)
from planner.store import history, models, retention
from planner.store.options import Retention

HISTORY = record(attempts=WHOLE, keep_days=WHOLE)
WAIT_FIELDS = {"mean": "mean_s", "p50": "p50_s", "p95": "p95_s", "longest": "max_s"}
WAIT = record(state=TEXT, resource=TEXT, samples=WHOLE, unserved=WHOLE, **dict.fromkeys(WAIT_FIELDS.values(), NUMBER))


class History(Endpoint):
    change_options = ()

    @documented("get_history", HISTORY)
    def get(self, request: Request, plan_id: int) -> Response:
        return Response({"attempts": history.size(self.plan), "keep_days": self.plan.history_days})

    @documented("keep_history", HISTORY, body=schema_of(Retention))
    def put(self, request: Request, plan_id: int) -> Response:
        """Set how long attempts are kept. Older ones are deleted at once."""
        retention.keep_history_for(self.plan, body_of(request, Retention)["keep_days"])
        return self.get(request, plan_id)


class ObservedWaits(Endpoint):
    @lists("list_observed_waits", WAIT)
    def get(self, request: Request, plan_id: int) -> Response:
        found = models.ObservedWait.objects.filter(plan=self.plan).order_by("key")
        rows = found.values("state", "resource", "samples", "unserved", *WAIT_FIELDS)
        return self.paged(rows, lambda row: {WAIT_FIELDS.get(field, field): value for field, value in row.items()})
