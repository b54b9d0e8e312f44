"""Triage cases. They can be made and read, and never changed."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from planner.api.base import Endpoint
from planner.api.formats import body_mapping
from planner.api.openapi import TEXT, WHOLE, documented, lists, many, record, schema_of
from planner.store import cases, models
from planner.triage.evidence import Evidence

BRIEF = {
    "id": WHOLE,
    "revision": WHOLE,
    **dict.fromkeys(("author", "created_at", "attempt", "boundary", "summary"), TEXT),
}
CASE = record(
    **BRIEF,
    because=many(TEXT),
    ruled_out=many(TEXT),
    next_step=TEXT,
    command=TEXT,
    before_clearing=many(TEXT),
    evidence={"type": "object"},
)


def case_json(case: models.Case) -> dict[str, Any]:
    return {field: getattr(case, field) for field in BRIEF} | case.diagnosis | {"evidence": case.evidence}


class Cases(Endpoint):
    change_options = ()

    @lists("list_cases", record(**BRIEF))
    def get(self, request: Request, plan_id: int) -> Response:
        return self.paged(self.plan.cases.values(*BRIEF), dict)

    @documented("open_case", CASE, body=schema_of(Evidence), statuses=(201,))
    def post(self, request: Request, plan_id: int) -> Response:
        """Diagnose one attempt. A connection to Airflow fills in what is not stated."""
        return Response(case_json(cases.open_case(self.plan, body_mapping(request), self.author)), 201)


class OneCase(Endpoint):
    @documented("get_case", CASE)
    def get(self, request: Request, plan_id: int, case_id: int) -> Response:
        return Response(case_json(get_object_or_404(self.plan.cases, pk=case_id)))


class CaseMarkdown(Endpoint):
    @documented("export_case", None, files=["text/markdown"])
    def get(self, request: Request, plan_id: int, case_id: int) -> HttpResponse:
        return HttpResponse(
            cases.ticket(get_object_or_404(self.plan.cases, pk=case_id)), "text/markdown; charset=utf-8"
        )
