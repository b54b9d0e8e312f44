"""A typed result is a dataclass. Its JSON, and its schema in the API, come from its fields."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import TypeAdapter, WithJsonSchema

Result = TypeVar("Result")
Json = dict[str, Any]
# A whole number stays whole. As a plain float, 120 would be written as 120.0.
Number = Annotated[int | float, WithJsonSchema({"type": "number"})]


adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def as_json(result: object) -> Json:
    return adapter(type(result)).dump_python(result, mode="json", by_alias=True)


def from_json(kind: type[Result], stored: Json) -> Result:
    return adapter(kind).validate_python(stored)
