"""A plan's history."""

from dataclasses import dataclass
from typing import Self

from drf_spectacular.utils import OpenApiParameter
from rest_framework.request import Request
from rest_framework.response import Response

from planner.api.base import Endpoint
from planner.api.errors import Error, Errors
from planner.api.formats import body_of
from planner.api.openapi import DRY_RUN, documented, lists, schema_of
from planner.plan.problems import Problem
from planner.store import history, models, retention
from planner.store.options import Retention

CONFIRM = OpenApiParameter(
    "confirm",
    int,
    description="How many attempts you expect to delete, as a dry run gives it. If it is wrong, the answer is 409.",
)


@dataclass
class HistorySize:
    attempts: int
    keep_days: int


@dataclass
class HistoryKept(HistorySize):
    deleted: int
    dry_run: bool


@dataclass
class DeletionRefused(Errors):
    would_delete: int


@dataclass
class ObservedWaitReport:
    state: str
    resource: str
    samples: int
    unserved: int  # Waits that did not end in a start.
    mean_s: float
    p50_s: float
    p95_s: float
    max_s: float

    @classmethod
    def of(cls, row: models.ObservedWait) -> Self:
        return cls(row.state, row.resource, row.samples, row.unserved, row.mean, row.p50, row.p95, row.longest)


class History(Endpoint):
    change_options = ("dry_run", "confirm")

    @documented("get_history", schema_of(HistorySize))
    def get(self, request: Request, plan_id: int) -> Response:
        return Response(HistorySize(history.size(self.plan), self.plan.history_days))

    @documented("keep_history", schema_of(HistoryKept), body=schema_of(Retention), parameters=[DRY_RUN, CONFIRM])
    def put(self, request: Request, plan_id: int) -> Response:
        """Set how long attempts are kept. Older ones are deleted at once; a dry run counts them first."""
        days = body_of(request, Retention)["keep_days"]
        too_old = retention.would_delete(self.plan, days)
        confirmed = self.number("confirm", too_old)
        if self.flag("dry_run"):
            return Response(HistoryKept(history.size(self.plan) - too_old, days, too_old, dry_run=True))
        try:
            deleted = retention.keep_history_for(self.plan, days, confirmed)
        except retention.Unconfirmed as unconfirmed:
            problem = Problem(f"{unconfirmed} To go ahead, add ?confirm={unconfirmed.attempts}.", ("confirm",))
            return Response(DeletionRefused([Error.of(problem)], 1, unconfirmed.attempts), 409)
        return Response(HistoryKept(history.size(self.plan), days, deleted, dry_run=False))


class ObservedWaits(Endpoint):
    @lists("list_observed_waits", schema_of(ObservedWaitReport))
    def get(self, request: Request, plan_id: int) -> Response:
        waits = models.ObservedWait.objects.filter(plan=self.plan).defer("series").order_by("key")
        return self.paged(waits, ObservedWaitReport.of)
