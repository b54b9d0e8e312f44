from django.contrib.auth.views import LogoutView, PasswordChangeView
from django.urls import include, path, reverse_lazy

from planner.web.views import (
    accounts,
    capacity,
    editing,
    findings,
    forecasts,
    jobs,
    manual,
    plans,
    revisions,
    sources,
    tasks,
)

within_plan = [
    path("", findings.overview, name="overview"),
    path("findings.csv", findings.findings_csv, name="findings-csv"),
    path("tasks/", tasks.tasks, name="tasks"),
    path("task/", tasks.task, name="task"),
    path("dags/", tasks.dags, name="dags"),
    path("dag/", tasks.dag, name="dag"),
    path("backfills/", tasks.backfills, name="backfills"),
    path("pools/", capacity.pools, name="pools"),
    path("routing/", capacity.routing, name="routing"),
    path("dependencies/", capacity.dependencies, name="dependencies"),
    path("waivers/", findings.waivers, name="waivers"),
    path("start/<kind>/", jobs.start, name="start"),
    path("forecast/", forecasts.latest, name="forecast"),
    path("alerts/", capacity.alerts, name="alerts"),
    path("sources/", sources.source_list, name="sources"),
    path("connection/", sources.connection, name="connection"),
    path("sync/", sources.sync, name="sync"),
    path("history/", sources.observed, name="history"),
    path("pools.json", sources.airflow_pools, name="airflow-pools"),
    path("jobs/<int:job_id>/", jobs.job, name="job"),
    path("revisions/", revisions.revisions, name="revisions"),
    path("revisions/<int:number>/", revisions.revision, name="revision"),
    path("revisions/<int:number>/restore/", editing.restore, name="restore"),
    path("add/<kind>/", editing.add_part, name="add"),
    path("edit/<kind>/", editing.edit_part, name="edit"),
    path("delete/<kind>/", editing.delete_part, name="delete"),
    path("export.yaml", plans.export, {"form": "yaml"}, name="export-yaml"),
    path("export.json", plans.export, {"form": "json"}, name="export-json"),
    path("delete/", plans.delete_plan, name="delete-plan"),
]

change_password = PasswordChangeView.as_view(template_name="accounts/password.html", success_url=reverse_lazy("plans"))

urlpatterns = [
    path("", plans.plan_list, name="plans"),
    path("plans/new/", plans.new_plan, name="new-plan"),
    path("plans/import/", sources.import_files, name="import"),
    path("plans/<int:plan_id>/", include(within_plan)),
    path("docs/<name>", manual.page, name="manual"),
    path("login/", accounts.Login.as_view(), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("password/", change_password, name="password"),
    path("setup/<code>/", accounts.setup, name="setup"),
    path("tokens/", accounts.tokens, name="tokens"),
    path("tokens/<int:token_id>/revoke/", accounts.revoke_token, name="revoke-token"),
]
