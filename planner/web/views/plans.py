"""Whole plans: the list, and creating, importing, exporting and deleting one."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from pydantic_core import to_json

from planner.plan.problems import BadInput
from planner.plan.read import validate
from planner.plan.write import to_document, to_yaml
from planner.store import models, plans
from planner.store.roles import admin_only
from planner.web import links
from planner.web.forms.plans import NewPlanForm
from planner.web.views.base import page_of, plan_view, show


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
            return redirect(links.page("connection" if "connect" in request.POST else "overview", outcome.plan))
        except BadInput as error:
            for problem in error.problems:
                form.add_error(next(str(step) for step in problem.location if step in form.fields), problem.message)
    return render(request, "plans/new.html", {"form": form})


def attachment(response: Any, plan: models.Plan, ending: str) -> Any:
    response["Content-Disposition"] = content_disposition_header(True, f"{slugify(plan.name) or 'plan'}{ending}")
    return response


@plan_view
def export(request: HttpRequest, plan: models.Plan, form: str) -> HttpResponse:
    document = to_document(plans.load(plan))
    content = to_yaml(document) if form == "yaml" else to_json(document, indent=2)
    return attachment(HttpResponse(content, content_type=f"application/{form}"), plan, f".{form}")


@admin_only
@plan_view
def delete_plan(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    if request.method == "POST":
        plan.delete()
        messages.info(request, f"Deleted the plan {plan.name}.")
        return redirect("plans")
    return show(request, plan, "settings", "delete_plan", tasks=sum(plan.verdicts.values()))
