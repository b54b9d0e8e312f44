"""What the review of a stored plan found."""

from typing import Any

from rest_framework.request import Request
from rest_framework.response import Response

from planner.api.base import Endpoint
from planner.api.openapi import documented, many, ref
from planner.store import models
from planner.store.filters import AlertFilter, FindingFilter, TaskFilter


def finding_json(finding: models.Finding) -> dict[str, Any]:
    plain = ("rule", "severity", "resource", "message", "consequence", "task_count")
    return {
        "id": finding.key,
        **{field: getattr(finding, field) for field in plain},
        "fixes": [fix["text"] for fix in finding.fixes],
        "caused_by": finding.caused_by or None,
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
