"""Carry out a submitted form once, however often a double click, a reload or a retry sends it."""

import hashlib
from collections.abc import Callable
from datetime import timedelta
from functools import wraps

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseRedirectBase
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django_htmx.http import HttpResponseClientRedirect
from pydantic_core import to_json

from planner.store.models.access import Submission
from planner.web.views.base import View

REMEMBERED_FOR = timedelta(days=30)
# A view that succeeds without redirecting puts in this header where a repeat should go.
RESULT_HEADER = "Content-Location"


def once(view: View) -> View:
    """Run a view's POST through `do_once`. Put this above `plan_view`: a repeat may find the plan deleted."""

    @wraps(view)
    def guarded(request: HttpRequest, **kwargs: object) -> HttpResponse:
        if request.method != "POST":
            return view(request, **kwargs)
        return do_once(request, lambda: view(request, **kwargs))

    return guarded


def do_once(request: HttpRequest, action: Callable[[], HttpResponse]) -> HttpResponse:
    """Run `action` in a transaction, unless this submission has been carried out already.

    A redirect means that it succeeded. Any other answer is a refusal: its writes are undone, and the form can
    be sent again. On SQLite all other writers wait meanwhile, so do slow work, such as asking Airflow, beforehand.
    """
    digest = _digest(request)
    with transaction.atomic():
        # A concurrent twin waits here until the first commits or rolls back, and then finds its row or none.
        submission, is_first = Submission.objects.get_or_create(digest=digest)
        if not is_first:
            return _to_first_result(request, submission)
        response = action()
        submission.location = _result_of(response)
        if not submission.location:
            transaction.set_rollback(True)
            return response
        submission.save()
        Submission.objects.filter(created_at__lt=timezone.now() - REMEMBERED_FOR).delete()
    return response


def earlier_result(request: HttpRequest) -> HttpResponse | None:
    """Lets a view spare a repeat the slow work that comes before `do_once`."""
    submission = Submission.objects.filter(digest=_digest(request)).first()
    return _to_first_result(request, submission) if submission else None


def _digest(request: HttpRequest) -> str:
    # Django masks the CSRF token afresh for each page, so the fields tell a form that was opened again from one
    # that was sent again. Going back and changing a field makes a new submission too.
    parts = [request.user.pk, request.get_full_path(), sorted(request.POST.lists()), _file_digests(request)]
    # Keyed, because the fields may hold passwords.
    return salted_hmac(__name__, to_json(parts), algorithm="sha256").hexdigest()


def _file_digests(request: HttpRequest) -> list[tuple[str | None, str]]:
    digests = []
    for field in request.FILES:
        for upload in request.FILES.getlist(field):
            content = hashlib.sha256()
            for chunk in upload.chunks():
                content.update(chunk)
            upload.seek(0)
            digests.append((upload.name, content.hexdigest()))
    return digests


def _result_of(response: HttpResponse) -> str:
    if isinstance(response, HttpResponseRedirectBase):
        return response.url
    return response.get(RESULT_HEADER, "")


def _to_first_result(request: HttpRequest, submission: Submission) -> HttpResponse:
    messages.info(
        request, "That form had been sent already, so nothing was done twice. To repeat it, open the form again."
    )
    if "HX-Request" in request.headers:
        return HttpResponseClientRedirect(submission.location)
    return redirect(submission.location)
