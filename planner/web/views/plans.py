"""Whole plans: the list, and creating, importing, exporting and deleting one."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from django_htmx.http import HttpResponseClientRedirect
from pydantic_core import to_json

from planner.plan.problems import BadInput, Problem
from planner.plan.read import read_plan, validate
from planner.plan.write import to_document, to_yaml
from planner.rules.report import headline
from planner.store import models, plans
from planner.web import links
from planner.web.forms.plans import ImportForm, NewPlanForm
from planner.web.views.base import page_of, plan_view, saved, show


def plan_list(request: HttpRequest) -> HttpResponse:
    page = page_of(request, models.Plan.objects.all())
    return render(request, "plans/list.html", {"page": page, "plans": [plans.freshen(plan) for plan in page]})


def new_plan(request: HttpRequest) -> HttpResponse:
    form = NewPlanForm(request.POST or None)
    if form.is_valid():
        airflow = {field: form.cleaned_data[field] or None for field in ("version", "executors")}
        document = {"name": form.cleaned_data["name"], "airflow": airflow, "pools": [], "workers": []}
        try:
            outcome = plans.create_plan(validate(document), request.user.get_username())
            return redirect(links.page("overview", outcome.plan))
        except BadInput as error:
            for problem in error.problems:
                form.add_error(next(str(step) for step in problem.location if step in form.fields), problem.message)
    return render(request, "plans/new.html", {"form": form})


def import_plan(request: HttpRequest) -> HttpResponse:
    form = ImportForm(request.POST, request.FILES) if request.method == "POST" else ImportForm()
    from_htmx = "HX-Request" in request.headers
    context: dict[str, Any] = {"form": form}
    if form.is_valid():
        previewing = "confirm" not in request.POST
        try:
            proposal = read_plan(form.content())
            outcome = plans.import_plan(proposal, request.user.get_username(), form.cleaned_data["base"], previewing)
        except BadInput as error:
            context["problems"] = error.problems
        except plans.Conflict as conflict:
            context["problems"] = [Problem(f"{conflict} Preview it again.")]
        else:
            if not previewing:
                done = saved(request, outcome, links.page("overview", outcome.plan))
                return HttpResponseClientRedirect(done["Location"]) if from_htmx else done
            context |= {
                "outcome": outcome,
                "name": proposal.name,
                "summary": headline(outcome.review.tally()),
            }
    return render(request, "plans/import_result.html" if from_htmx else "plans/import.html", context)


def attachment(response: Any, plan: models.Plan, ending: str) -> Any:
    response["Content-Disposition"] = content_disposition_header(True, f"{slugify(plan.name) or 'plan'}{ending}")
    return response


@plan_view
def export(request: HttpRequest, plan: models.Plan, form: str) -> HttpResponse:
    document = to_document(plans.load(plan))
    content = to_yaml(document) if form == "yaml" else to_json(document, indent=2)
    return attachment(HttpResponse(content, content_type=f"application/{form}"), plan, f".{form}")


@plan_view
def delete_plan(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    if request.method == "POST":
        plan.delete()
        messages.info(request, f"Deleted the plan {plan.name}.")
        return redirect("plans")
    return show(request, plan, "settings", "delete_plan", tasks=sum(plan.verdicts.values()))
