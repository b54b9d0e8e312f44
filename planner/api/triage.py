"""Triage cases. They can be made, read and deleted, and never changed."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from planner.api.base import Endpoint
from planner.api.formats import body_text
from planner.api.openapi import TEXT, WHOLE, documented, lists, many, record, schema_of
from planner.store import cases, models
from planner.store.roles import admin_only
from planner.triage.evidence import Evidence
from planner.triage.unquoted import load_evidence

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
    lines=record(recognised=WHOLE, about_others=WHOLE, unrecognised=WHOLE),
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
        """Diagnose one attempt. A connection to Airflow fills in what is not stated.

        The text of `messages` and `events` is not stored. In the answer they list the known messages found in it.
        """
        case = cases.open_case(self.plan, load_evidence(body_text(request)), self.author)
        return Response(case_json(case), 201)


class OneCase(Endpoint):
    @documented("get_case", CASE)
    def get(self, request: Request, plan_id: int, case_id: int) -> Response:
        return Response(case_json(get_object_or_404(self.plan.cases, pk=case_id)))

    @admin_only
    @documented("delete_case", None, statuses=(204,))
    def delete(self, request: Request, plan_id: int, case_id: int) -> Response:
        """Delete the case. This cannot be undone."""
        case = get_object_or_404(self.plan.cases, pk=case_id)
        if not self.flag("dry_run"):
            case.delete()
        return Response(status=204)


class CaseMarkdown(Endpoint):
    @documented("export_case", None, files=["text/markdown"])
    def get(self, request: Request, plan_id: int, case_id: int) -> HttpResponse:
        return HttpResponse(
            cases.ticket(get_object_or_404(self.plan.cases, pk=case_id)), "text/markdown; charset=utf-8"
        )
