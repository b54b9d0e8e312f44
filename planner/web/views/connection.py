"""The form for a plan's connection to Airflow."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from planner.store import connections, models, timers
from planner.store.options import ConnectionOptions
from planner.store.roles import admin_only
from planner.web import links
from planner.web.forms.options import OptionsForm
from planner.web.views.base import plan_view, show
from planner.web.views.sources import start_sync


@admin_only
@plan_view
def connection(request: HttpRequest, plan: models.Plan) -> HttpResponse:
    current = models.Connection.objects.filter(plan=plan).first()
    if current and "disconnect" in request.POST:
        current.delete()
        messages.info(request, "Disconnected. The credentials are deleted; the plan is as it was.")
        return redirect(links.page("sources", plan))
    form = OptionsForm(ConnectionOptions, request.POST or None, connections.public(current) if current else {})
    with form.catching():
        if options := form.options():
            timers.poll_now(connections.set_connection(plan, **options))
            if "preview" in request.POST:
                return start_sync(request, plan, dry_run=True)
            return redirect(links.page("sources", plan))
    return show(request, plan, "sources", "connection", form=form, connection=current)
