"""From a file or a document to a valid plan, or to every problem in it at once."""

from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import lru_cache, reduce
from operator import getitem
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails
from rapidfuzz import fuzz

from planner.plan import text
from planner.plan.problems import BadInput, Location, Problem
from planner.plan.references import MAX_TASKS, Elsewhere, count_tasks, reference_problems
from planner.plan.schema import Plan
from planner.plan.values import ID_PATTERN

PLAN = TypeAdapter(Plan)
UNKNOWN_KEY = "unexpected_keyword_argument"
MESSAGES = {
    "missing": "This is required.",
    "dataclass_type": "Expected a mapping of keys to values.",
    "list_type": "Expected a list.",
    "string_type": "Expected text.",
    "string_too_short": "This cannot be empty.",
    "too_short": "This cannot be empty.",
    "int_parsing": "Expected a whole number, not {input!r:.60}.",
    "int_type": "Expected a whole number.",
    "bool_parsing": "Expected true or false, not {input!r:.60}.",
    "greater_than": "This must be above {gt:g}.",
    "greater_than_equal": "This must be at least {ge:,}, not {input}.",
    "less_than_equal": "This must be at most {le:,}.",
    "literal_error": "Expected {expected}, not {input!r:.60}.",
    "float_parsing": "Expected a number with a point for decimals, not {input!r:.60}.",
    "datetime_from_date_parsing": "Expected a time such as 2027-01-04T22:00:00Z, not {input!r:.60}.",
    "date_from_datetime_parsing": "Expected a date such as 2027-06-30, not {input!r:.60}.",
    "value_error": "{error}",
}


def read_plan(content: bytes | str) -> Plan:
    source = content if isinstance(content, str) else text.decode(content)
    return validate_text(text.load(source), source)


def validate_text(document: Any, source: str, elsewhere: Elsewhere = ()) -> Plan:
    """Validate a document, and give each problem its line in the text that it came from."""
    try:
        return validate(document, elsewhere)
    except BadInput as error:
        lines = text.find_lines(source, [problem.location for problem in error.problems])
        for problem, line in zip(error.problems, lines, strict=True):
            problem.line = line
        error.problems.sort(key=lambda problem: problem.line or 0)
        raise


def validate(document: Any, elsewhere: Elsewhere = ()) -> Plan:
    if not isinstance(document, dict) or not document:
        found = "is empty" if not document else "is not a mapping"
        raise BadInput.because(f"The plan {found}. It should have keys such as pools, workers and dags.")
    tasks = count_tasks(document)
    if tasks > MAX_TASKS:
        raise BadInput.because(f"The plan has {tasks:,} tasks; the limit is {MAX_TASKS:,}.")
    problems = reference_problems(document, elsewhere)
    try:
        plan = _validate_ignoring_blanks(PLAN, document)
    except ValidationError as error:
        raise BadInput([*map(_problem, error.errors(include_url=False)), *problems]) from None
    if problems:
        raise BadInput(problems)
    return plan


@lru_cache
def _adapter(part: type) -> TypeAdapter[Any]:
    return TypeAdapter(part)


def fill_defaults(part: type, data: dict[str, Any]) -> dict[str, Any]:
    """Validate one part by itself, and write out all its fields."""
    try:
        return _adapter(part).dump_python(_validate_ignoring_blanks(_adapter(part), data), mode="json")
    except ValidationError as error:
        raise BadInput([_problem(found, part) for found in error.errors(include_url=False)]) from None


def _validate_ignoring_blanks(adapter: TypeAdapter[Any], document: dict[str, Any]) -> Any:
    """A key with no value counts as absent. Finding those by their errors keeps clean plans fast."""
    try:
        return adapter.validate_python(document)
    except ValidationError as error:
        blanks = [
            found["loc"]
            for found in error.errors(include_url=False)
            if found["input"] is None and found["type"] != UNKNOWN_KEY and isinstance(found["loc"][-1], str)
        ]
        if not blanks:
            raise
    for *parents, key in blanks:
        with suppress(KeyError):  # An alias can lead to the same mapping twice.
            del reduce(getitem, parents, document)[key]  # type: ignore[arg-type]
    return adapter.validate_python(document)


def _problem(error: ErrorDetails, root: type = Plan) -> Problem:
    kind, location, context = error["type"], error["loc"], error.get("ctx", {})
    if kind == UNKNOWN_KEY:
        shape = tuple(step for step in location[:-1] if isinstance(step, str))
        message = f"Unknown key. The nearest known key is {_nearest_key(str(location[-1]), root, shape)!r}."
    elif kind == "string_pattern_mismatch":
        slash = "a slash or " if context["pattern"] == ID_PATTERN else ""
        message = f"This cannot hold {slash}a control character."
    elif kind in MESSAGES:
        message = MESSAGES[kind].format(input=error["input"], **context)
    else:
        message = error["msg"] + "."
    return Problem(message, location)


@lru_cache(maxsize=1024)
def _nearest_key(key: str, part: Any, shape: Location) -> str:
    for step in shape:
        part = part_within(next(field.type for field in fields(part) if field.name == step))
    known = [field.name for field in fields(part)]
    return max(known, key=lambda name: _likeness(key.lower(), name))


def _likeness(key: str, name: str) -> float:
    likeness = fuzz.ratio(key, name)
    if key in name:  # People shorten keys, as in `slots` for `pool_slots`.
        likeness += 30
    return likeness


def part_within(annotation: Any) -> Any:
    """The dataclass that a field holds, through any list or union around it."""
    if isinstance(annotation, type) and is_dataclass(annotation):
        return annotation
    for inner in get_args(annotation):
        if part := part_within(inner):
            return part
    return None
