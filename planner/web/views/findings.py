"""The overview, and its findings as a spreadsheet."""

import csv
from typing import Any

from django.http import HttpRequest, HttpResponse

from planner.store import headlines, jobs, models
from planner.store.filters import FindingFilter
from planner.web.views.base import page_of, plan_view, show, show_headed
from planner.web.views.plans import attachment
from planner.wording import spreadsheet_text

FINDINGS_PER_PAGE = 20


def _filtered(request: HttpRequest, plan: models.Plan) -> FindingFilter:
    return FindingFilter(request.GET, models.Finding.objects.filter(plan=plan))


@plan_view
def overview(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    found = _filtered(request, plan)
    jobs.fail_silent_jobs()
    return show_headed(
        request,
        plan,
        headlines.stored(plan).plan,
        "overview",
        filter=found,
        page=page_of(request, found.qs, FINDINGS_PER_PAGE),
        filtered=any(request.GET.get(name) for name in found.filters),
        has_tasks=any(plan.verdicts.values()),
        capacity_problems=plan.has_current_demand
        and models.Alert.objects.filter(plan=plan, capacity_problem=True).count(),
    )


@plan_view
def waivers(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    return show(
        request,
        plan,
        "overview",
        "waivers",
        page=page_of(request, models.Waiver.objects.filter(plan=plan).order_by("key")),
    )


@plan_view
def findings_csv(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    """One row for each finding and task."""
    found = _filtered(request, plan)
    findings = list(found.qs)
    tasks: dict[int, list[Any]] = {finding.pk: [] for finding in findings}
    links = models.FindingTask.objects.filter(finding__in=found.qs, **found.task_conditions())
    columns = ("key", "dag_id", "owner", "pool", "queue", "verdict")
    for finding_id, *task in links.order_by("task__key").values_list("finding", *(f"task__{c}" for c in columns)):
        tasks.get(finding_id, []).append(list(map(spreadsheet_text, task)))
    response = HttpResponse("\ufeff", content_type="text/csv; charset=utf-8")
    writer = csv.writer(response)
    writer.writerow(["severity", "rule", "resource", "task", "dag", *columns[2:], "message", "consequence", "fixes"])
    for finding in findings:
        fixes = " ".join(fix["text"] for fix in finding.fixes)
        start = [finding.severity, finding.rule, spreadsheet_text(finding.resource)]
        end = list(map(spreadsheet_text, (finding.message, finding.consequence, fixes)))
        writer.writerows([*start, *task, *end] for task in tasks[finding.pk] or [[""] * len(columns)])
    return attachment(response, plan, "-findings.csv")
