"""What the review of a stored plan found."""

from dataclasses import asdict
from math import inf
from typing import Any

from rest_framework.request import Request
from rest_framework.response import Response

from planner.api.base import Endpoint
from planner.api.openapi import TEXT, documented, many, record, ref
from planner.rules.report import docs_link
from planner.store import models
from planner.store.filters import AlertFilter, FindingFilter, TaskFilter
from planner.store.plans import stored_part
from planner.store.task_limits import limits_of


def finding_json(finding: models.Finding) -> dict[str, Any]:
    plain = ("rule", "severity", "resource", "message", "consequence", "waiver", "task_count")
    return {
        "id": finding.key,
        **{field: getattr(finding, field) for field in plain},
        "fixes": [fix["text"] for fix in finding.fixes],
        "caused_by": finding.caused_by or None,
        "docs": docs_link(finding.rule),
        "tasks": finding.first_tasks,
    }


def verdict_json(task: models.Task) -> dict[str, Any]:
    return {"task": task.key} | {f: getattr(task, f) for f in ("verdict", "max_concurrent", "binding_limit")}


class Findings(Endpoint):
    queryset = models.Finding.objects.all()
    filterset_class = FindingFilter

    @documented("list_findings", many(ref("StoredFinding")), filters=True)
    def get(self, request: Request, plan_id: int) -> Response:
        """`tasks` holds the first 100. `verdicts/?finding=ID` pages through them all."""
        return self.paged(self.get_queryset().filter(plan=self.plan), finding_json)


class Verdicts(Endpoint):
    queryset = models.Task.objects.defer("data").order_by("gravity", "key")
    filterset_class = TaskFilter

    @documented("list_verdicts", many(ref("Verdict")), filters=True)
    def get(self, request: Request, plan_id: int) -> Response:
        return self.paged(self.get_queryset().filter(plan=self.plan), verdict_json)


class Alerts(Endpoint):
    queryset = models.Alert.objects.filter(page_after_s__isnull=False).order_by("-state", "resource")
    filterset_class = AlertFilter

    @documented("list_alerts", many(ref("Alert")), filters=True)
    def get(self, request: Request, plan_id: int) -> Response:
        return self.paged(self.get_queryset().filter(plan=self.plan), lambda alert: alert.detail)


class OneVerdict(Endpoint):
    @documented(
        "get_verdict", {"allOf": [ref("Verdict"), record(chain=many({"type": "object"}), retries={"type": "object"})]}
    )
    def get(self, request: Request, plan_id: int, key: str) -> Response:
        """A task's verdict with its whole chain of limits, and what its retries cost."""
        stored_part(self.plan, "task", key)
        chain, retries = limits_of(task := models.Task.objects.get(plan=self.plan, key=key))
        links = [asdict(link) | {"allows": None if link.allows == inf else link.allows} for link in chain]
        return Response(verdict_json(task) | {"chain": links, "retries": retries})


class DependencyPeaks(Endpoint):
    @documented("list_dependency_peaks", many(record(name=TEXT, overloaded={"type": "boolean"})))
    def get(self, request: Request, plan_id: int) -> Response:
        """Each dependency's peak connections and request rate, and the DAGs that make them up."""
        found = models.DependencyUse.objects.filter(plan=self.plan).order_by("key")
        return self.paged(found, lambda use: {"name": use.key, "overloaded": use.over, **use.facts})
