"""The overview, and its findings as a spreadsheet."""

import csv
from collections import defaultdict

from django.http import HttpRequest, HttpResponse

from planner.store import headlines, jobs, models
from planner.store.filters import FindingFilter
from planner.web.views.base import page_of, plan_view, show, show_with_headline
from planner.web.views.plans import attachment
from planner.wording import spreadsheet_text

FINDINGS_PER_PAGE = 20
# Each heading in the spreadsheet, and the field of a task that it shows.
TASK_COLUMNS = {
    "task": "key",
    "dag": "dag_id",
    "owner": "owner",
    "pool": "pool",
    "queue": "queue",
    "verdict": "verdict",
}
# Without it, Excel does not read the file as UTF-8.
BYTE_ORDER_MARK = "\ufeff"


def _filtered(request: HttpRequest, plan: models.Plan) -> FindingFilter:
    return FindingFilter(request.GET, models.Finding.objects.filter(plan=plan))


@plan_view
def overview(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    found = _filtered(request, plan)
    jobs.fail_silent_jobs()
    return show_with_headline(
        request,
        plan,
        headlines.stored(plan).plan,
        "overview",
        filter=found,
        page=page_of(request, found.qs, FINDINGS_PER_PAGE),
        filtered=any(request.GET.get(name) for name in found.filters),
        has_tasks=any(plan.verdicts.values()),
        has_import_errors=bool(plan.settings.get("import_errors")),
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
    tasks = _task_cells(found)
    no_task = [""] * len(TASK_COLUMNS)
    response = HttpResponse(BYTE_ORDER_MARK, content_type="text/csv; charset=utf-8")
    writer = csv.writer(response)
    writer.writerow(["severity", "rule", "resource", *TASK_COLUMNS, "message", "consequence", "fixes"])
    for finding in findings:
        fixes = " ".join(fix["text"] for fix in finding.fixes)
        start = [finding.severity, finding.rule, spreadsheet_text(finding.resource)]
        end = [spreadsheet_text(text) for text in (finding.message, finding.consequence, fixes)]
        for task in tasks.get(finding.pk, [no_task]):
            writer.writerow([*start, *task, *end])
    return attachment(response, plan, "-findings.csv")


def _task_cells(found: FindingFilter) -> dict[int, list[list[object]]]:
    """By the id of the finding, a row of cells for each of its tasks that passes the filter."""
    pairs = models.FindingTask.objects.filter(finding__in=found.qs, **found.task_conditions()).order_by("task__key")
    fields = [f"task__{field}" for field in TASK_COLUMNS.values()]
    rows = defaultdict(list)
    for finding_id, *values in pairs.values_list("finding", *fields):
        rows[finding_id].append([spreadsheet_text(value) for value in values])
    return rows
