from django.contrib.auth.decorators import login_not_required, login_required
from django.http import HttpRequest, JsonResponse
from django.urls import include, path, re_path
from django.views.decorators.csrf import csrf_exempt
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView

from planner.api import alerts, connection, history, jobs, plans, results, sources, triage
from planner.api.errors import NO_SUCH_ENDPOINT, refusal
from planner.api.parts import part_urls
from planner.plan.problems import Problem


@csrf_exempt
@login_not_required
def no_such_endpoint(request: HttpRequest) -> JsonResponse:
    return JsonResponse(refusal([Problem(NO_SUCH_ENDPOINT)]), status=404)


within_plan = [
    path("", plans.OnePlan.as_view()),
    path("export/", plans.Export.as_view()),
    path("findings/", results.Findings.as_view()),
    path("verdicts/", results.Verdicts.as_view()),
    path("alerts/", alerts.Alerts.as_view()),
    path("revisions/", plans.Revisions.as_view()),
    path("revisions/<int:number>/", plans.Changes.as_view()),
    path("revisions/<int:number>/restore/", plans.Restore.as_view()),
    path("export/pools/", sources.AirflowPools.as_view()),
    path("sources/", sources.Sources.as_view()),
    path("sources/<int:source_id>/", sources.OneSource.as_view()),
    path("connection/", connection.Connection.as_view()),
    path("sync/", jobs.Sync.as_view()),
    path("history/", history.History.as_view()),
    path("history/waits/", history.ObservedWaits.as_view()),
    path("jobs/", jobs.Jobs.as_view()),
    path("jobs/<int:job_id>/", jobs.OneJob.as_view()),
    path("verdicts/<path:key>/", results.OneVerdict.as_view()),
    path("dependency-peaks/", results.DependencyPeaks.as_view()),
    *jobs.start_urls(),
    path("jobs/<int:job_id>/apply/", jobs.Apply.as_view()),
    path("jobs/<int:job_id>/changes/", jobs.SyncChanges.as_view()),
    path("jobs/<int:job_id>/dags/", jobs.DagForecasts.as_view()),
    path("alerts/<form>/", alerts.AlertExport.as_view()),
    path("metrics/", alerts.Metrics.as_view()),
    path("waiting/", alerts.WaitingNow.as_view()),
    path("cases/", triage.Cases.as_view()),
    path("cases/<int:case_id>/", triage.OneCase.as_view()),
    path("cases/<int:case_id>/markdown/", triage.CaseMarkdown.as_view()),
    *part_urls(),
]

urlpatterns = [
    path("schema/", SpectacularAPIView.as_view(), name="api-schema"),
    path("docs/", login_required(SpectacularSwaggerSplitView.as_view(url_name="api-schema")), name="api-docs"),
    path("check/", plans.Check.as_view()),
    path("plans/", plans.Plans.as_view()),
    path("plans/import/", plans.Import.as_view()),
    path("plans/<int:plan_id>/", include(within_plan)),
    re_path("", no_such_endpoint),
]
