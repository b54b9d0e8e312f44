from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, JsonResponse
from django.urls import include, path

from planner.site import refusals
from planner.store.models import Plan


@login_not_required
def health(request: HttpRequest) -> JsonResponse:
    """It only reads. A server whose database is locked or full still shows pages, and a restart would not help it."""
    Plan.objects.exists()
    return JsonResponse({"status": "ok"})


urlpatterns = [
    path("healthz", health),
    path("api/v1/", include("planner.api.urls")),
    path("", include("planner.web.urls")),
]

handler400 = refusals.bad_request
handler404 = refusals.not_found
handler500 = refusals.server_error
