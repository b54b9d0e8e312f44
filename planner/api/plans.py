"""Whole plans: listing, importing, exporting, checking and their revisions."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from django.shortcuts import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from planner.alerts.model import Alert, Unwatched
from planner.alerts.thresholds import suggest
from planner.api.base import Endpoint
from planner.api.formats import JSONRenderer, YAMLRenderer, body_text
from planner.api.openapi import changes_plan, documented, lists, schema_of
from planner.api.outcomes import ImportedReport, OutcomeReport
from planner.layers.kinds import SourceKind
from planner.limits.usage import usage
from planner.plan import text
from planner.plan.parts import ChangeReport
from planner.plan.problems import BadInput
from planner.plan.read import read_plan, validate_text
from planner.plan.schema import Plan
from planner.plan.write import to_document
from planner.rules.report import PlanSummary, ReviewReport, VerdictReport, report_of
from planner.rules.review import review
from planner.serializing import from_json
from planner.store import edits, headlines, models, plans
from planner.store.effects import Effects
from planner.store.filters import PlanFilter
from planner.store.reviews import with_current_findings
from planner.store.roles import Role, admin_only, needs


@dataclass
class StoredPlan(PlanSummary):
    id: int
    name: str
    revision: int
    changed_at: datetime

    @classmethod
    def of(cls, plan: models.Plan) -> Self:
        headline = headlines.of_plan(plan)
        return cls(
            id=plan.pk,
            name=plan.name,
            revision=plan.revision,
            changed_at=plan.changed_at,
            summary=headline.text,
            status=headline.status,
            verdicts=plan.verdicts,
            notes=plan.notes,
        )


@dataclass
class Report(ReviewReport):
    tasks: list[VerdictReport]
    alerts: list[Alert]
    unwatched: list[Unwatched]


@dataclass
class RevisionReport:
    number: int
    author: str
    created_at: datetime
    summary: str
    change_count: int
    effects: Effects
    overruled: list[str]

    @classmethod
    def of(cls, row: models.Revision) -> Self:
        effects = from_json(Effects, row.effects)
        return cls(row.number, row.author, row.created_at, row.summary, row.change_count, effects, row.overruled)


class Importing(Endpoint):
    def imported(self, outcome: edits.Outcome) -> ImportedReport:
        reviewed = report_of(outcome.review, headlines.gap_after(outcome))
        plan_file = outcome.stack.latest(SourceKind.PLAN_FILE)
        if plan_file and plan_file.is_new:
            reviewed.notes = [*reviewed.notes, *plan_file.notes]
        return ImportedReport(
            id=outcome.plan.pk,
            name=outcome.review.plan.name,
            created=outcome.created,
            **vars(reviewed),
            **vars(self.outcome_json(outcome)),
        )

    def answer_import(self, outcome: edits.Outcome) -> Response:
        is_new = outcome.created and outcome.revision is not None
        return Response(self.imported(outcome), 201 if is_new else 200)

    def sent_plan(self) -> tuple[Plan, dict[str, Any]]:
        """The plan, and the document as it was written."""
        source = body_text(self.request)
        document = text.load(source)
        return validate_text(document, source), document


class Plans(Importing):
    queryset = models.Plan.objects.all()
    filterset_class = PlanFilter

    @lists("list_plans", schema_of(StoredPlan), filters=True)
    def get(self, request: Request) -> Response:
        return self.paged(self.get_queryset(), lambda plan: StoredPlan.of(with_current_findings(plan)))

    @documented("create_plan", schema_of(ImportedReport), body=schema_of(Plan), statuses=(201,))
    def post(self, request: Request) -> Response:
        """Create a plan. A name that is taken is refused."""
        proposal, document = self.sent_plan()
        return self.answer_import(edits.create_plan(proposal, self.author, self.flag("dry_run"), document))


class Import(Importing):
    @changes_plan("import_plan", schema_of(ImportedReport), body=schema_of(Plan), statuses=(200, 201))
    def post(self, request: Request) -> Response:
        """Create the plan of this name, or replace all that it holds."""
        proposal, document = self.sent_plan()
        if not document.get("name") and _would_change_a_stored_plan(proposal, document):
            raise BadInput.because(f"Give the plan a name. Without one it would replace {proposal.name!r}.", ("name",))
        return self.answer_import(edits.import_plan(proposal, self.author, self.base, self.flag("dry_run"), document))


def _would_change_a_stored_plan(proposal: Plan, document: dict[str, Any]) -> bool:
    if plans.named(proposal.name).pk is None:
        return False
    return bool(edits.import_plan(proposal, author="", dry_run=True, document=document).changes)


class Check(Endpoint):
    @needs(Role.viewer)
    @documented("check_plan", schema_of(Report), body=schema_of(Plan))
    def post(self, request: Request) -> Response:
        """Findings, verdicts and thresholds for a plan. Nothing is stored."""
        result = review(read_plan(body_text(request)))
        suggestions = suggest(result, usage(result.load))
        report = Report(
            **vars(report_of(result)),
            tasks=VerdictReport.of_every_task(result),
            alerts=suggestions.alerts,
            unwatched=suggestions.unwatched,
        )
        return Response(report)


class OnePlan(Endpoint):
    @documented("get_plan", schema_of(StoredPlan))
    def get(self, request: Request, plan_id: int) -> Response:
        return Response(StoredPlan.of(self.plan))

    @admin_only
    @documented("delete_plan", None, statuses=(204,))
    def delete(self, request: Request, plan_id: int) -> Response:
        """Delete the plan and its history. This cannot be undone."""
        plan = self.plan  # Even a dry run is refused if there is no such plan.
        if not self.flag("dry_run"):
            plan.delete()
        return Response(status=204)


class Export(Endpoint):
    renderer_classes = [JSONRenderer, YAMLRenderer]

    @documented("export_plan", schema_of(Plan))
    def get(self, request: Request, plan_id: int) -> Response:
        """The plan as a file that imports back unchanged."""
        return Response(to_document(plans.load(self.plan)))


class Revisions(Endpoint):
    @lists("list_revisions", schema_of(RevisionReport))
    def get(self, request: Request, plan_id: int) -> Response:
        return self.paged(self.plan.revisions.all(), RevisionReport.of)


class Changes(Endpoint):
    @lists("list_changes", schema_of(ChangeReport))
    def get(self, request: Request, plan_id: int, number: int) -> Response:
        """Each part that the revision changed, before and after."""
        revision = get_object_or_404(self.plan.revisions, number=number)
        return self.paged(revision.changes.filter(is_quiet=False), ChangeReport.of)


class Restore(Endpoint):
    @changes_plan("restore_revision", schema_of(OutcomeReport))
    def post(self, request: Request, plan_id: int, number: int) -> Response:
        """Add a revision that puts the plan back as it was."""
        return Response(self.outcome_json(self.edit.restore(number)))
