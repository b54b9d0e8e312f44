"""Whole plans: listing, importing, exporting, checking and their history."""

from typing import Any

from django.shortcuts import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from planner.alerts.thresholds import suggest
from planner.api.base import Endpoint
from planner.api.formats import JSONRenderer, YAMLRenderer, body_text
from planner.api.openapi import changes_plan, documented, lists, ref
from planner.layers.kinds import SourceKind
from planner.limits.usage import usage
from planner.plan import text
from planner.plan.parts import change_json
from planner.plan.problems import BadInput
from planner.plan.read import read_plan, validate_text
from planner.plan.write import to_document
from planner.rules.report import report_json, summary_json
from planner.rules.review import review
from planner.store import headlines, models, plans
from planner.store.filters import PlanFilter
from planner.store.roles import Role, admin_only, needs


def plan_json(plan: models.Plan) -> dict[str, Any]:
    fields = ("id", "name", "revision", "changed_at", "verdicts", "notes")
    answer = headlines.of_plan(plan)
    return {field: getattr(plan, field) for field in fields} | {"summary": answer.text, "status": answer.status}


class Importing(Endpoint):
    def imported(self, outcome: plans.Outcome) -> Response:
        plan = {
            "id": outcome.plan.pk,
            "name": outcome.review.plan.name,
            "created": outcome.created,
        }
        answer: dict[str, Any] = plan | summary_json(outcome.review, headlines.gap_after(outcome))
        answer |= self.outcome_json(outcome)
        plan_file = outcome.stack.latest(SourceKind.PLAN_FILE)
        if plan_file and plan_file.is_new:
            answer["notes"] = [*answer["notes"], *plan_file.notes]
        return Response(answer, 201 if outcome.created and outcome.revision else 200)


class Plans(Importing):
    queryset = models.Plan.objects.all()
    filterset_class = PlanFilter

    @lists("list_plans", ref("StoredPlan"), filters=True)
    def get(self, request: Request) -> Response:
        return self.paged(self.get_queryset(), lambda plan: plan_json(plans.freshen(plan)))

    @documented("create_plan", ref("Imported"), body=ref("Plan"), statuses=(201,))
    def post(self, request: Request) -> Response:
        """Create a plan. A name that is taken is refused."""
        source = body_text(request)
        proposal = validate_text(document := text.load(source), source)
        return self.imported(plans.create_plan(proposal, self.author, self.flag("dry_run"), document))


class Import(Importing):
    @changes_plan("import_plan", ref("Imported"), body=ref("Plan"), statuses=(200, 201))
    def post(self, request: Request) -> Response:
        """Create the plan of this name, or replace all that it holds."""
        source = body_text(request)
        proposal = validate_text(document := text.load(source), source)
        if (
            not document.get("name")
            and plans.named(proposal.name).pk
            and plans.import_plan(proposal, "", dry_run=True, document=document).changes
        ):
            raise BadInput.because(f"Give the plan a name. Without one it would replace {proposal.name!r}.", ("name",))
        return self.imported(plans.import_plan(proposal, self.author, self.base, self.flag("dry_run"), document))


class Check(Endpoint):
    @needs(Role.viewer)
    @documented("check_plan", ref("Report"), body=ref("Plan"))
    def post(self, request: Request) -> Response:
        """Findings, verdicts and thresholds for a plan. Nothing is stored."""
        result = review(read_plan(body_text(request)))
        return Response(report_json(result) | suggest(result, usage(result.load)).as_json())


class OnePlan(Endpoint):
    @documented("get_plan", ref("StoredPlan"))
    def get(self, request: Request, plan_id: int) -> Response:
        return Response(plan_json(self.plan))

    @admin_only
    @documented("delete_plan", None, statuses=(204,))
    def delete(self, request: Request, plan_id: int) -> Response:
        """Delete the plan and its history. This cannot be undone."""
        plan = self.plan
        if not self.flag("dry_run"):
            plan.delete()
        return Response(status=204)


class Export(Endpoint):
    renderer_classes = [JSONRenderer, YAMLRenderer]

    @documented("export_plan", ref("Plan"))
    def get(self, request: Request, plan_id: int) -> Response:
        """The plan as a file that imports back unchanged."""
        return Response(to_document(plans.load(self.plan)))


class Revisions(Endpoint):
    @lists("list_revisions", ref("Revision"))
    def get(self, request: Request, plan_id: int) -> Response:
        fields = ("number", "author", "created_at", "summary", "change_count", "effects", "overruled")
        return self.paged(self.plan.revisions.values(*fields), dict)


class Changes(Endpoint):
    @lists("list_changes", ref("Change"))
    def get(self, request: Request, plan_id: int, number: int) -> Response:
        """Each part that the revision changed, before and after."""
        revision = get_object_or_404(self.plan.revisions, number=number)
        return self.paged(revision.changes.filter(is_quiet=False), change_json)


class Restore(Endpoint):
    @changes_plan("restore_revision", ref("Outcome"))
    def post(self, request: Request, plan_id: int, number: int) -> Response:
        """Add a revision that puts the plan back as it was."""
        return Response(self.outcome_json(self.edit.restore(number)))
