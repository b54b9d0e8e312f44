"""Every refusal has one shape: a list of errors, each with a message and, if it has one, a place."""

from typing import Any

from django.core.exceptions import ObjectDoesNotExist
from django.http import Http404
from rest_framework.exceptions import ValidationError
from rest_framework.response import Response
from rest_framework.views import exception_handler

from planner.plan.problems import BadInput, Problem
from planner.store.plans import Conflict, Missing

MOST_LISTED = 1000
NO_SUCH_ENDPOINT = "There is no such endpoint. Paths end with a slash; /api/v1/docs/ lists them."


def refusal(problems: list[Problem]) -> dict[str, Any]:
    errors = [
        {"message": _printable(p.message), "path": p.path, "line": p.line, "file": _printable(p.file)}
        for p in problems[:MOST_LISTED]
    ]
    return {"errors": errors, "error_count": len(problems)}


def _printable(message: str) -> str:
    return message.encode(errors="backslashreplace").decode()


def handle(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, BadInput):
        return Response(refusal(error.problems), 400)
    if isinstance(error, Conflict | Missing):
        return Response(refusal([Problem(str(error))]), 412 if isinstance(error, Conflict) else 404)
    response = exception_handler(Http404() if isinstance(error, ObjectDoesNotExist) else error, context)
    if response is None:  # The site's own handlers answer, as they do for a failure outside a view.
        return None
    if isinstance(error, ValidationError):
        problems = [Problem(str(text), (name,)) for name, texts in response.data.items() for text in texts]
    else:
        problems = [Problem(str(response.data["detail"]))]
    response.data = refusal(problems)
    return response
