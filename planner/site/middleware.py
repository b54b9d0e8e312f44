"""Keeping the site answering when a request or the database is in a bad way."""

import logging
import threading
from collections.abc import Callable, Iterator

from django.conf import settings
from django.contrib.sessions.middleware import SessionMiddleware
from django.db import connection
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

from planner.plan.problems import BadInput
from planner.plan.text import unusable_character
from planner.site import refusals
from planner.store.database import waiting_briefly
from planner.store.outages import TooManyWaiting, outage_of
from planner.store.roles import READING

log = logging.getLogger(__name__)
WEB_THREADS = 16
MOST_WAITING_FOR_LOCKS = WEB_THREADS - 4
SECONDS_FOR_A_PLACE = 2
WRITING = ("BEGIN", "INSERT", "UPDATE", "DELETE")


class ClearAnswers(MiddlewareMixin):
    """Refuses text that no name can hold before anything looks it up, and explains what a view could not do.

    Bodies are left to the forms and the API's readers, which can name the field and keep what was typed.
    """

    def process_request(self, request: HttpRequest) -> HttpResponse | None:
        for place, text in _address_and_headers(request):
            cause = unusable_character(text)
            if cause:
                return refusals.refuse(request, BadInput.because(f"This {cause}", (place,)))
        return None

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        response = refusals.explain(request, error)
        if response and not isinstance(error, BadInput):
            log.warning("%s %r: %s", request.method, request.path, error)
        return response


def _address_and_headers(request: HttpRequest) -> Iterator[tuple[str, str]]:
    yield "path", request.path_info
    for name, values in request.GET.lists():
        for text in (name, *values):
            yield name, text
    yield from request.headers.items()
    yield "Cookie", request.COOKIES.get(settings.SESSION_COOKIE_NAME, "")  # It can be written with escapes.


def _takes_a_lock(sql: str) -> bool:
    return sql.startswith(WRITING) or sql.endswith("FOR UPDATE")


class RoomForReaders:
    """Keeps some of the server's threads for readers, however many changes are waiting for a locked database."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response
        self.places = threading.Semaphore(MOST_WAITING_FOR_LOCKS)

    def __call__(self, request: HttpRequest) -> HttpResponse:
        has_written = False

        def take_turn(execute: Callable[..., object], sql: str, *arguments: object) -> object:
            nonlocal has_written
            # A request that has the lock must not wait behind those that want it.
            if has_written or not _takes_a_lock(sql):
                return execute(sql, *arguments)
            if not self.places.acquire(timeout=SECONDS_FOR_A_PLACE):
                raise TooManyWaiting("Too many requests are waiting for a lock.")
            try:
                has_written = True
                return execute(sql, *arguments)
            finally:
                self.places.release()

        with connection.execute_wrapper(take_turn):
            return self.get_response(request)


class Sessions(SessionMiddleware):
    """The view's answer stands even if the session cannot be saved: its page was read, or its change was made."""

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        only_reading = request.method in READING and request.session.modified
        try:
            if only_reading:
                with waiting_briefly():
                    return super().process_response(request, response)
            return super().process_response(request, response)
        except Exception as error:
            outage = outage_of(error)
            if outage is None:
                raise
            log.warning("A session was not saved. %s.", outage.cause)
            return response
