"""Whole plans: the list, and creating, exporting and deleting one."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from pydantic_core import to_json

from planner.plan.problems import BadInput
from planner.plan.read import validate
from planner.plan.write import to_document, to_yaml
from planner.store import edits, headlines, models, plans, reviews
from planner.store.roles import admin_only
from planner.web import links, seen
from planner.web.forms.plans import NewPlanForm
from planner.web.once import once
from planner.web.views.base import page_of, plan_view, show


def plan_list(request: HttpRequest) -> HttpResponse:
    page = page_of(request, models.Plan.objects.all())
    listed = [(plan, headlines.of_plan(reviews.with_current_findings(plan))) for plan in page]
    return render(request, "plans/list.html", {"page": page, "plans": listed})


@once
def new_plan(request: HttpRequest) -> HttpResponse:
    form = NewPlanForm(request.POST or None)
    if form.is_valid():
        airflow = {field: form.cleaned_data[field] or None for field in ("version", "executors")}
        document = {"name": form.cleaned_data["name"], "airflow": airflow, "pools": [], "workers": []}
        try:
            outcome = edits.create_plan(validate(document), request.user.get_username())
        except BadInput as error:
            for problem in error.problems:
                field = next((str(step) for step in problem.location if step in form.fields), None)
                form.add_error(field, problem.message)
        else:
            next_page = "connection" if "connect" in request.POST else "overview"
            return redirect(links.page(next_page, outcome.plan))
    return render(request, "plans/new.html", {"form": form})


def attachment(response: HttpResponse, plan: models.Plan, ending: str) -> HttpResponse:
    """Make the response a download, named after the plan."""
    response["Content-Disposition"] = content_disposition_header(True, f"{slugify(plan.name) or 'plan'}{ending}")
    return response


@plan_view
def export(request: HttpRequest, plan: models.Plan, form: str) -> HttpResponse:
    document = to_document(plans.load(plan))
    content = to_yaml(document) if form == "yaml" else to_json(document, indent=2)
    return attachment(HttpResponse(content, content_type=f"application/{form}"), plan, f".{form}")


def _plan_facts(plan: models.Plan) -> list[seen.Fact]:
    """What would be lost with the plan. Only the first of these makes revisions."""
    case_ids = list(plan.cases.values_list("pk", flat=True))
    connection = models.Connection.objects.filter(plan=plan).first()
    return [
        seen.latest_revision(plan),
        seen.Fact("Triage cases", f"{len(case_ids):,}", case_ids),
        seen.Fact("Days of history", f"{plan.history.count():,}"),
        seen.Fact("Connection", connection.url if connection else "none"),
    ]


@admin_only
@once
@plan_view
def delete_plan(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    conflict = None
    if request.method == "POST":
        try:
            with plans.locked(plan):
                seen.refuse_if_changed(request, _plan_facts(plan))
                plan.delete()
        except seen.Stale as stale:
            conflict = stale
        else:
            messages.info(request, f"Deleted the plan {plan.name}.")
            return redirect("plans")
    facts = _plan_facts(plan)
    return show(
        request,
        plan,
        "settings",
        "delete_plan",
        tasks=sum(plan.verdicts.values()),
        facts=facts,
        seen=seen.seal(facts),
        conflict=conflict,
    )
