"""What a form needs to know about each field of a dataclass, read from its JSON schema."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

from pydantic import TypeAdapter

JsonSchema = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class FieldSpec:
    description: str = ""
    default: object = None
    required: bool = False
    json_type: str = ""  # Of the first alternative, if the field has several.
    has_alternatives: bool = False  # As an optional field has: its type, or null.
    format: str = ""
    choices: list[str] = field(default_factory=list)  # For the value or, if it is a list, for each item.
    columns: dict[str, "FieldSpec"] = field(default_factory=dict)  # Of the object, or of each object in the list.


@cache
def field_specs(kind: type) -> dict[str, FieldSpec]:
    schema = TypeAdapter(kind).json_schema()
    definitions = schema.get("$defs", {})
    required = schema.get("required", ())
    return {name: _spec(member, definitions, name in required) for name, member in schema["properties"].items()}


def _spec(schema: JsonSchema, definitions: JsonSchema, required: bool) -> FieldSpec:
    shape = _first_alternative(schema, definitions)
    entry = shape
    if "items" in shape:
        entry = _first_alternative(shape["items"], definitions)
    columns = {}
    for name, member in entry.get("properties", {}).items():
        # No cell is required, since a whole row may be left blank.
        columns[name] = _spec(member, definitions, required=False)
    return FieldSpec(
        description=schema.get("description", ""),
        default=schema.get("default"),
        required=required,
        json_type=shape.get("type", ""),
        has_alternatives="anyOf" in schema,
        format=shape.get("format", ""),
        choices=entry.get("enum", []),
        columns=columns,
    )


def _first_alternative(schema: JsonSchema, definitions: JsonSchema) -> JsonSchema:
    if "anyOf" in schema:
        schema = schema["anyOf"][0]
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return definitions[name]
    return schema
