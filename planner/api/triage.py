"""Triage cases. They can be made, read and deleted, and never changed."""

from dataclasses import dataclass, fields
from datetime import datetime

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from planner.api.base import Endpoint
from planner.api.formats import body_text
from planner.api.openapi import documented, lists, schema_of
from planner.serializing import Json, as_json
from planner.store import cases, models
from planner.store.roles import admin_only
from planner.triage.evidence import Evidence
from planner.triage.unquoted import load_evidence
from planner.triage.verdict import Boundary, Report


@dataclass(kw_only=True)
class Saved:
    id: int
    revision: int
    author: str
    created_at: datetime


@dataclass(kw_only=True)
class CaseInBrief(Saved):
    attempt: str
    boundary: Boundary
    summary: str


@dataclass(kw_only=True)
class Case(Report, Saved):
    pass


def case_json(case: models.Case) -> Json:
    report = vars(cases.report_of(case))
    return as_json(Case(id=case.pk, revision=case.revision, author=case.author, created_at=case.created_at, **report))


class Cases(Endpoint):
    change_options = ()

    @lists("list_cases", schema_of(CaseInBrief))
    def get(self, request: Request, plan_id: int) -> Response:
        return self.paged(self.plan.cases.values(*(field.name for field in fields(CaseInBrief))), dict)

    @documented("open_case", schema_of(Case), body=schema_of(Evidence), statuses=(201,))
    def post(self, request: Request, plan_id: int) -> Response:
        """Diagnose one attempt. A connection to Airflow fills in what is not stated.

        The text of `messages` and `events` is not stored. In the answer they list the known messages found in it.
        """
        case = cases.open_case(self.plan, load_evidence(body_text(request)), self.author)
        return Response(case_json(case), 201)


class OneCase(Endpoint):
    @documented("get_case", schema_of(Case))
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
