"""Answers for requests that no view could answer: JSON for programs, and a page for people.

None of them reads the database, which may be what failed. So the pages are rendered without the request and its user.
"""

import sys

from django.core.exceptions import DisallowedHost, RequestDataTooBig, TooManyFieldsSent, TooManyFilesSent
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.http.multipartparser import MultiPartParserError
from django.template.loader import render_to_string
from django.views import defaults

from planner.api.errors import NO_SUCH_ENDPOINT, refusal
from planner.plan.problems import BadInput, Problem
from planner.store.outages import Outage, outage_of
from planner.store.unstorable import refusal_for

FAILED = (
    "Slotwise failed. If you were saving a change, either all of it was saved or none of it. "
    "The server's log has the cause."
)


def _wants_json(request: HttpRequest) -> bool:
    return request.path_info.startswith("/api/") or request.path_info == "/healthz"


def refuse(request: HttpRequest, error: BadInput) -> HttpResponse:
    if _wants_json(request):
        return JsonResponse(refusal(error.problems), status=400)
    return HttpResponse(render_to_string("400.html", {"problems": error.problems}), status=400)


def _unavailable(request: HttpRequest, outage: Outage) -> HttpResponse:
    headers = {"Cache-Control": "no-store"}
    if outage.retry_after:
        headers["Retry-After"] = str(outage.retry_after)
    if _wants_json(request):
        return JsonResponse(refusal([Problem(str(outage))]), status=outage.status, headers=headers)
    page = render_to_string("503.html", {"outage": outage, "was_a_change": request.method == "POST"})
    return HttpResponse(page, status=outage.status, headers=headers)


def explain(request: HttpRequest, error: BaseException | None) -> HttpResponse | None:
    """None if the error is a fault in Slotwise."""
    outage = outage_of(error)
    if outage:
        return _unavailable(request, outage)
    if isinstance(error, BadInput):
        return refuse(request, error)
    bad_input = refusal_for(error)
    if bad_input:
        return refuse(request, bad_input)
    return None


def server_error(request: HttpRequest) -> HttpResponse:
    """Django calls this while it handles the exception, whether a view or a middleware raised it."""
    response = explain(request, sys.exception())
    if response:
        return response
    if _wants_json(request):
        return JsonResponse(refusal([Problem(FAILED)]), status=500)
    return defaults.server_error(request)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    match exception:
        case DisallowedHost():
            message = "The request used a host name that is not listed in SLOTWISE_HOSTS."
        case RequestDataTooBig():
            message = "The request is too large. Send large content as a file."
        case TooManyFieldsSent() | TooManyFilesSent():
            message = "The request has too many fields or files."
        case MultiPartParserError():
            message = "The uploaded form could not be read."
        case _:
            message = "The request could not be read."
    return explain(request, exception) or refuse(request, BadInput.because(message))


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if _wants_json(request):
        return JsonResponse(refusal([Problem(NO_SUCH_ENDPOINT)]), status=404)
    return defaults.page_not_found(request, exception)
