"""The waits that history shows, and how long it is kept."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from planner.sources.loose import whole
from planner.store import history, models, retention
from planner.store.options import Retention
from planner.store.plans import locked
from planner.web import charts, seen, tables
from planner.web.forms.options import OptionsForm
from planner.web.once import once
from planner.web.views.base import plan_view, show, table_of
from planner.wording import count


def _facts(plan: models.Plan) -> list[seen.Fact]:
    return [seen.Fact("Days kept", str(plan.history_days))]


@once
@plan_view
def observed(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    form = OptionsForm(Retention, request.POST or None, {"keep_days": plan.history_days})
    seen.add_to(form, _facts(plan))
    conflict = None
    if request.method == "POST":
        try:
            with locked(plan):
                seen.refuse_if_changed(request, _facts(plan))
                options = form.options()
                if options:
                    return _set_days_kept(request, plan, options["keep_days"])
        except seen.Stale as stale:
            conflict = stale
    waits = models.ObservedWait.objects.filter(plan=plan)
    worst = waits.order_by("-p95", "key").first()
    chosen = waits.filter(key=request.GET.get("key", "")).first() or worst
    return show(
        request,
        plan,
        "history",
        form=form,
        conflict=conflict,
        size=history.size(plan),
        worst=worst,
        chosen=chosen,
        chart=charts.observed_waits(chosen) if chosen else None,
        table=table_of(request, tables.ObservedWaits, waits.defer("series"), plan),
    )


def _set_days_kept(request: HttpRequest, plan: models.Plan, days: int) -> HttpResponse:
    try:
        deleted = retention.keep_history_for(plan, days, confirmed=whole(request.POST.get("confirm")))
    except retention.Unconfirmed as unconfirmed:
        return show(
            request,
            plan,
            "history",
            "delete_history",
            loss=unconfirmed,
            size=history.size(plan),
            seen=seen.seal(_facts(plan)),
        )
    outcome = f"Deleted {count(deleted, 'attempt')}." if deleted else "Nothing was deleted."
    messages.info(request, f"History is kept for {count(days, 'day')}. {outcome}")
    return redirect(request.path)
