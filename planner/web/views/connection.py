"""The form for a plan's connection to Airflow."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from planner.store import connections, models, timers
from planner.store.options import ConnectionOptions
from planner.store.plans import locked
from planner.store.roles import admin_only
from planner.web import links, seen
from planner.web.forms.options import OptionsForm
from planner.web.once import once
from planner.web.views.base import plan_view, show
from planner.web.views.sources import start_sync


def _connection_facts(current: models.Connection | None) -> list[seen.Fact]:
    url = current.url if current else "not connected"
    credentials = current.credentials if current else ""
    sync_every = current.sync_every if current else 0
    return [
        seen.Fact("URL", url),
        seen.Fact("Credentials", "stored" if credentials else "none", credentials),
        seen.Fact("Minutes between syncs", str(sync_every)),
        seen.Fact("Polling", "on" if current and current.poll else "off"),
    ]


@admin_only
@once
@plan_view
def connection(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    stored = models.Connection.objects.filter(plan=plan)
    is_post = request.method == "POST"
    conflict = None
    with locked(plan, unless=not is_post):
        current = stored.select_for_update().first() if is_post else stored.first()
        values = connections.public(current) if current else {}
        form = OptionsForm(ConnectionOptions, request.POST or None, values)
        facts = _connection_facts(current)
        seen.add_to(form, facts)
        if is_post:
            try:
                seen.refuse_if_changed(request, facts)
                with form.catching():
                    response = _save_or_disconnect(request, plan, form)
                    if response:
                        return response
            except seen.Stale as stale:
                conflict = stale
    return show(request, plan, "sources", "connection", form=form, connection=current, conflict=conflict)


def _save_or_disconnect(request: HttpRequest, plan: models.Plan, form: OptionsForm) -> HttpResponse | None:
    """None if the form has errors."""
    if "disconnect" in request.POST:
        connections.connection_of(plan).delete()
        messages.info(request, "Disconnected. The credentials were deleted. The plan was not changed.")
        return redirect(links.page("sources", plan))
    options = form.options()
    if options is None:
        return None
    timers.poll_now(connections.set_connection(plan, **options))
    if "preview" in request.POST:
        return start_sync(request, plan, dry_run=True)
    return redirect(links.page("sources", plan))
