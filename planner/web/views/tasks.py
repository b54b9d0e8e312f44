"""DAGs, tasks and backfills."""

from django.http import HttpRequest, HttpResponse

from planner.limits.ceiling import binding
from planner.store import headlines, models
from planner.store.filters import DagFilter, TaskFilter
from planner.store.plans import stored_part
from planner.store.task_limits import limits_of
from planner.web import relations, tables
from planner.web.views.base import plan_view, show, show_with_headline, table_of

MOST_FINDINGS = 20
MOST_UPSTREAM = 50


@plan_view
def tasks(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    found = TaskFilter(request.GET, models.Task.objects.filter(plan=plan).defer("data"))
    table = table_of(request, tables.Tasks, found.qs, plan)
    finding = None
    if found.is_valid() and found.form.cleaned_data["finding"]:
        finding = models.Finding.objects.filter(plan=plan, key=found.form.cleaned_data["finding"]).first()
    return show_with_headline(
        request, plan, headlines.stored(plan).plan, "tasks", filter=found, table=table, finding=finding
    )


@plan_view
def task(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    key = request.GET.get("key", "")
    upstream = stored_part(plan, "task", key).get("upstream", [])
    row = models.Task.objects.get(plan=plan, key=key)
    chain, retries = limits_of(row)
    return show(
        request,
        plan,
        "tasks",
        "task",
        task=row,
        gap=headlines.gap_in(plan),
        chain=chain,
        facts=relations.task_facts(row),
        retries=retries,
        binding=binding(chain),
        findings=models.Finding.objects.filter(links__task=row)[:MOST_FINDINGS],
        upstream=[(name, f"{row.dag_id}/{name}") for name in upstream[:MOST_UPSTREAM]],
        more_upstream=len(upstream) - MOST_UPSTREAM,
    )


@plan_view
def dags(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    all_dags = models.Dag.objects.filter(plan=plan)
    found = DagFilter(request.GET, all_dags.defer("data"))
    table = table_of(request, tables.Dags, found.qs, plan)
    blocked = all_dags.filter(blocked_count__gt=0, paused=False).count()
    return show_with_headline(
        request,
        plan,
        headlines.stored(plan).plan,
        "dags",
        filter=found,
        table=table,
        total=all_dags.count(),
        blocked=blocked,
    )


@plan_view
def dag(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    key = request.GET.get("key", "")
    stored_part(plan, "dag", key)  # Raises Missing if there is no such DAG.
    row = models.Dag.objects.get(plan=plan, key=key)
    its_tasks = models.Task.objects.filter(plan=plan, dag_id=key).defer("data")
    return show(
        request,
        plan,
        "dags",
        "dag",
        gap=headlines.gap_in(plan),
        at_risk=its_tasks.filter(verdict="at-risk").count(),
        unknown=its_tasks.filter(verdict="unknown").count(),
        dag=row,
        facts=relations.dag_facts(row),
        backfill=models.Backfill.objects.filter(plan=plan, key=key).first(),
        table=table_of(request, tables.Tasks, its_tasks, plan, exclude=["owner"]),
    )


@plan_view
def backfills(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    table = table_of(request, tables.Backfills, models.Backfill.objects.filter(plan=plan), plan)
    return show_with_headline(request, plan, headlines.stored(plan).backfills, "backfills", table=table)
