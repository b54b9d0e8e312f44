"""Reading evidence with refusals that never quote it, since a log may have been pasted anywhere in it."""

from dataclasses import fields
from typing import Any

from pydantic import TypeAdapter, ValidationError

from planner.plan import text
from planner.plan.problems import BadInput, Problem
from planner.plan.read import MESSAGES, UNKNOWN_KEY, fill_defaults
from planner.wording import near_match

QUOTING_ERRORS = {kind for kind, message in MESSAGES.items() if "{input" in message}


def load_evidence(source: str) -> dict[str, Any]:
    try:
        stated = text.load(source)
    except BadInput as error:
        raise BadInput.because(
            "The evidence is not valid YAML or JSON, repeats a key, or is nested too deeply. "
            "In YAML, indent pasted lines beneath `messages: |`.",
            line=error.problems[0].line,
        ) from None
    if not isinstance(stated, dict | None):
        raise BadInput.because("The evidence must be a JSON or YAML mapping of fields to values.")
    return stated or {}


def validated(schema: type, stated: dict[str, Any]) -> dict[str, Any]:
    try:
        return fill_defaults(schema, stated)
    except BadInput as error:
        raise BadInput(_without_quotes(error.problems, schema, stated)) from None


def _without_quotes(problems: list[Problem], schema: type, stated: dict[str, Any]) -> list[Problem]:
    causes = {}
    try:
        TypeAdapter(schema).validate_python(stated)
    except ValidationError as error:
        causes = {cause["loc"]: cause for cause in error.errors()}
    for problem in problems:
        cause = causes[problem.location]
        if cause["type"] in QUOTING_ERRORS:
            problem.message = f"{cause['msg']}."
        elif cause["type"] == UNKNOWN_KEY and not _is_misspelt_field(str(problem.location[-1]), schema):
            problem.message = "One key is unknown. It is not quoted, in case it is part of a log."
            problem.location = problem.location[:-1]
    return problems


def _is_misspelt_field(key: str, schema: type) -> bool:
    near = near_match(key, [field.name for field in fields(schema)])
    return key.isidentifier() and near is not None and abs(len(key) - len(near)) <= 2
