from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.cache import never_cache

from planner.store import cases, models
from planner.store.plans import Missing, locked
from planner.store.roles import admin_only
from planner.triage.evidence import Evidence
from planner.triage.ticket import NO_MORE_WORKERS, facts, what_became_of_lines
from planner.web import links
from planner.web.forms.options import OptionsForm
from planner.web.once import do_once, earlier_result, once
from planner.web.views.base import page_of, plan_view, show
from planner.web.views.plans import attachment

COMMON = ["url", "dag_id", "run_id", "task_id", "map_index", "try_number", "state", "messages"]
MOST_OTHERS = 30


@plan_view
def new_case(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    form = OptionsForm(Evidence, request.POST or None, {})
    if form.is_valid():
        if repeated := earlier_result(request):
            return repeated
        with form.catching():
            # Airflow is asked outside the transaction, so that other writers do not wait for it.
            draft = cases.draft_case(plan, form.typed(), request.user.get_username())
            return do_once(request, lambda: _save(draft))
    return show(
        request,
        plan,
        "waiting",
        "triage",
        form=form,
        common=form.laid_out(COMMON),
        folded=form.laid_out([name for name in form.controls if name not in COMMON]),
        is_connected=models.Connection.objects.filter(plan=plan).exists(),
        page=page_of(request, plan.cases.defer("evidence", "diagnosis", "original_text"), 20),
    )


def _save(draft: models.Case) -> HttpResponse:
    with locked(draft.plan):
        draft.save()
    return redirect(links.page("case", draft.plan, draft.pk))


def _case_of(plan: models.Plan, case_id: int) -> models.Case:
    found = plan.cases.filter(pk=case_id).first()
    if found is None:
        raise Missing(f"This plan has no case {case_id}. An admin may have deleted it.")
    return found


@plan_view
def case(request: HttpRequest, plan: models.Plan, case_id: int) -> HttpResponse:
    found = _case_of(plan, case_id)
    report = cases.report_of(found)
    its_pool_first = sorted(report.evidence.others, key=lambda other: other.pool != report.evidence.pool)
    context = {
        "diagnosis": report,
        "stated": facts(report.evidence),
        "others": its_pool_first[:MOST_OTHERS],
        "lines": what_became_of_lines(report.lines),
        "no_more_workers": NO_MORE_WORKERS,
    }
    return show(request, plan, "waiting", "case", case=found, **context)


@plan_view
def markdown(request: HttpRequest, plan: models.Plan, case_id: int) -> HttpResponse:
    content = cases.ticket(_case_of(plan, case_id))
    return attachment(HttpResponse(content, "text/markdown; charset=utf-8"), plan, f"-case-{case_id}.md")


@admin_only
@never_cache
@plan_view
def original_text(request: HttpRequest, plan: models.Plan, case_id: int) -> HttpResponse:
    found = _case_of(plan, case_id)
    if not found.original_text:
        raise Missing(f"No original text is stored for {found}.")
    return show(request, plan, "waiting", "case_original", case=found)


@admin_only
@once
@plan_view
def delete_case(request: HttpRequest, plan: models.Plan, case_id: int) -> HttpResponse:
    found = _case_of(plan, case_id)
    if request.method == "POST":
        found.delete()
        messages.info(request, f"Deleted case {case_id}.")
        return redirect(links.page("triage", plan))
    return show(request, plan, "waiting", "delete_case", case=found)
