"""Every refusal has one shape: a list of errors, each with a message and, if it has one, a place."""

from dataclasses import dataclass
from typing import Any, Self

from django.core.exceptions import ObjectDoesNotExist
from django.http import Http404
from rest_framework.exceptions import ValidationError
from rest_framework.response import Response
from rest_framework.views import exception_handler

from planner.plan.problems import BadInput, Problem
from planner.serializing import Json, as_json
from planner.store.edits import Conflict
from planner.store.plans import Missing

MOST_LISTED = 1000
NO_SUCH_ENDPOINT = "There is no such endpoint. Paths end with a slash; /api/v1/docs/ lists them."


@dataclass
class Error:
    message: str
    path: str
    line: int | None
    file: str

    @classmethod
    def of(cls, problem: Problem) -> Self:
        return cls(_printable(problem.message), problem.path, problem.line, _printable(problem.file))


@dataclass
class Errors:
    errors: list[Error]
    error_count: int


def refusal(problems: list[Problem]) -> Json:
    return as_json(Errors([Error.of(problem) for problem in problems[:MOST_LISTED]], len(problems)))


def _printable(message: str) -> str:
    return message.encode(errors="backslashreplace").decode()


def handle(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, BadInput):
        return Response(refusal(error.problems), 400)
    if isinstance(error, Missing):
        return Response(refusal([Problem(str(error))]), 404)
    if isinstance(error, Conflict):
        return Response(refusal([Problem(str(error))]), 412)
    if isinstance(error, ObjectDoesNotExist):
        error = Http404()
    response = exception_handler(error, context)
    if response is None:  # The site's own handlers answer, as they do for a failure outside a view.
        return None
    if isinstance(error, ValidationError):
        problems = [Problem(str(text), (name,)) for name, texts in response.data.items() for text in texts]
    else:
        problems = [Problem(str(response.data["detail"]))]
    response.data = refusal(problems)
    return response
