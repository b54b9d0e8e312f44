from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from planner.store import cases, models
from planner.triage.evidence import Evidence
from planner.triage.ticket import NO_MORE_WORKERS, facts
from planner.web import links
from planner.web.forms.options import OptionsForm
from planner.web.views.base import page_of, plan_view, show
from planner.web.views.plans import attachment

COMMON = ["url", "dag_id", "run_id", "task_id", "map_index", "try_number", "state", "messages"]
MOST_OTHERS = 30


@plan_view
def new_case(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    form = OptionsForm(Evidence, request.POST or None, {})
    with form.catching():
        if stated := form.options():
            return redirect(links.page("case", plan, cases.open_case(plan, stated, request.user.get_username()).pk))
    return show(
        request,
        plan,
        "waiting",
        "triage",
        form=form,
        common=form.laid_out(COMMON),
        folded=form.laid_out([name for name in form.controls if name not in COMMON]),
        is_connected=models.Connection.objects.filter(plan=plan).exists(),
        page=page_of(request, plan.cases.defer("evidence", "diagnosis"), 20),
    )


@plan_view
def case(request: HttpRequest, plan: models.Plan, case_id: int) -> HttpResponse:
    found = get_object_or_404(plan.cases, pk=case_id)
    others = sorted(found.evidence["others"], key=lambda other: other["pool"] != found.evidence["pool"])[:MOST_OTHERS]
    context = {
        "diagnosis": found.diagnosis,
        "stated": facts(found.evidence),
        "others": others,
        "no_more_workers": NO_MORE_WORKERS,
    }
    return show(request, plan, "waiting", "case", case=found, **context)


@plan_view
def markdown(request: HttpRequest, plan: models.Plan, case_id: int) -> HttpResponse:
    content = cases.ticket(get_object_or_404(plan.cases, pk=case_id))
    return attachment(HttpResponse(content, "text/markdown; charset=utf-8"), plan, f"-case-{case_id}.md")
