"""What the review of a stored plan found."""

from dataclasses import dataclass
from math import inf
from typing import Self, cast

from rest_framework.request import Request
from rest_framework.response import Response

from planner.api.base import Endpoint
from planner.api.openapi import documented, lists, schema_of
from planner.limits.ceiling import Ceiling
from planner.limits.retry_summary import RetrySummary
from planner.rules.finding import Verdict
from planner.rules.report import VerdictReport
from planner.serializing import Number
from planner.store import models
from planner.store.demand import with_current_demand
from planner.store.filters import FindingFilter, TaskFilter
from planner.store.plans import stored_part
from planner.store.results import StoredFinding, stored_finding, stored_verdict
from planner.store.task_limits import limits_of
from planner.store.usage_rows import DependencyPeak, stored_peak


@dataclass
class CeilingReport:
    """How many instances of a task one limit lets run at once."""

    level: str
    limit: str
    allows: Number | None  # None if it sets no limit.
    arithmetic: str
    known: bool
    blocks: bool

    @classmethod
    def of(cls, ceiling: Ceiling) -> Self:
        allows = None if ceiling.allows == inf else ceiling.allows
        return cls(ceiling.level, ceiling.limit, allows, ceiling.arithmetic, ceiling.known, ceiling.blocks)


@dataclass
class ExplainedVerdict(VerdictReport):
    chain: list[CeilingReport]
    retries: RetrySummary


class Findings(Endpoint):
    queryset = models.Finding.objects.all()
    filterset_class = FindingFilter

    @lists("list_findings", schema_of(StoredFinding), filters=True)
    def get(self, request: Request, plan_id: int) -> Response:
        """`tasks` holds the first 100. `verdicts/?finding=ID` pages through them all."""
        return self.paged(self.get_queryset().filter(plan=self.plan), stored_finding)


class Verdicts(Endpoint):
    queryset = models.Task.objects.defer("data").order_by("verdict_order", "key")
    filterset_class = TaskFilter

    @lists("list_verdicts", schema_of(VerdictReport), filters=True)
    def get(self, request: Request, plan_id: int) -> Response:
        return self.paged(self.get_queryset().filter(plan=self.plan), stored_verdict)


class OneVerdict(Endpoint):
    @documented("get_verdict", schema_of(ExplainedVerdict))
    def get(self, request: Request, plan_id: int, key: str) -> Response:
        """A task's verdict with its whole chain of limits, and what its retries cost."""
        stored_part(self.plan, "task", key)  # It refuses a task that the plan does not have.
        task = models.Task.objects.get(plan=self.plan, key=key)
        ceilings, retries = limits_of(task)
        explained = ExplainedVerdict(
            task=task.key,
            verdict=cast(Verdict, task.verdict),
            max_concurrent=task.max_concurrent,
            binding_limit=task.binding_limit,
            chain=[CeilingReport.of(ceiling) for ceiling in ceilings],
            retries=retries,
        )
        return Response(explained)


class DependencyPeaks(Endpoint):
    @lists("list_dependency_peaks", schema_of(DependencyPeak))
    def get(self, request: Request, plan_id: int) -> Response:
        """Each dependency's peak connections and request rate, and the DAGs that make them up."""
        plan = with_current_demand(self.plan)
        return self.paged(models.DependencyUse.objects.filter(plan=plan).order_by("key"), stored_peak)
