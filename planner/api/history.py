"""A plan's history."""

from drf_spectacular.utils import OpenApiParameter
from rest_framework.request import Request
from rest_framework.response import Response

from planner.api.base import Endpoint
from planner.api.errors import refusal
from planner.api.formats import body_of
from planner.api.openapi import (
    DRY_RUN,
    FLAG,
    NUMBER,
    TEXT,
    WHOLE,
    documented,
    lists,
    record,
    schema_of,
)
from planner.plan.problems import Problem
from planner.store import history, models, retention
from planner.store.options import Retention

HISTORY = record(attempts=WHOLE, keep_days=WHOLE)
KEPT = record(attempts=WHOLE, keep_days=WHOLE, deleted=WHOLE, dry_run=FLAG)
CONFIRM = OpenApiParameter(
    "confirm",
    int,
    description="How many attempts you expect to delete, as a dry run gives it. If it is wrong, the answer is 409.",
)
WAIT_FIELDS = {"mean": "mean_s", "p50": "p50_s", "p95": "p95_s", "longest": "max_s"}
WAIT = record(state=TEXT, resource=TEXT, samples=WHOLE, unserved=WHOLE, **dict.fromkeys(WAIT_FIELDS.values(), NUMBER))


class History(Endpoint):
    change_options = ("dry_run", "confirm")

    @documented("get_history", HISTORY)
    def get(self, request: Request, plan_id: int) -> Response:
        return Response({"attempts": history.size(self.plan), "keep_days": self.plan.history_days})

    @documented("keep_history", KEPT, body=schema_of(Retention), parameters=[DRY_RUN, CONFIRM])
    def put(self, request: Request, plan_id: int) -> Response:
        """Set how long attempts are kept. Older ones are deleted at once; a dry run counts them first."""
        days, dry_run = body_of(request, Retention)["keep_days"], self.flag("dry_run")
        deleted = retention.would_delete(self.plan, days)
        confirmed = self.number("confirm", deleted)
        if dry_run:
            left = history.size(self.plan) - deleted
        else:
            try:
                deleted = retention.keep_history_for(self.plan, days, confirmed)
            except retention.Unconfirmed as unconfirmed:
                problem = Problem(f"{unconfirmed} To go ahead, add ?confirm={unconfirmed.attempts}.", ("confirm",))
                return Response(refusal([problem]) | {"would_delete": unconfirmed.attempts}, 409)
            left = history.size(self.plan)
        return Response({"attempts": left, "keep_days": days, "deleted": deleted, "dry_run": dry_run})


class ObservedWaits(Endpoint):
    @lists("list_observed_waits", WAIT)
    def get(self, request: Request, plan_id: int) -> Response:
        found = models.ObservedWait.objects.filter(plan=self.plan).order_by("key")
        rows = found.values("state", "resource", "samples", "unserved", *WAIT_FIELDS)
        return self.paged(rows, lambda row: {WAIT_FIELDS.get(field, field): value for field, value in row.items()})
