"""The OpenAPI description of each endpoint. The schemas of bodies and answers come from their dataclasses."""

from collections.abc import Iterator, Sequence
from typing import Any

from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode

from planner.api.errors import Errors
from planner.api.formats import Page
from planner.plan.parts import KINDS, OWN_SETTINGS
from planner.plan.schema import Airflow, Plan
from planner.serializing import adapter

Schema = dict[str, Any]
Use = tuple[type, JsonSchemaMode]
COMPONENTS = "#/components/schemas/"
BODY_TYPES = ("application/json", "application/yaml")
TEXT: Schema = {"type": "string"}

DRY_RUN = OpenApiParameter("dry_run", bool, description="Show what would change, and save nothing.")
IF_MATCH = OpenApiParameter(
    "If-Match",
    str,
    OpenApiParameter.HEADER,
    description="The revision (ETag) that you read. The change is refused if it would overwrite a later one.",
)
PAGING = [OpenApiParameter("page", int), OpenApiParameter("page_size", int)]

# The dataclass that each placeholder from `schema_of` stands for.
_placeholders: dict[str, type] = {}


def schema_of(kind: type) -> Schema:
    """A reference to a dataclass's schema: as it is read in a request's body, and as it is written in an answer.

    It is a placeholder until `add_schemas` has seen them all, since two dataclasses can have one name.
    """
    placeholder = f"{kind.__module__}.{kind.__qualname__}"
    _placeholders[placeholder] = kind
    return {"$ref": placeholder}


def ref(name: str) -> Schema:
    return {"$ref": COMPONENTS + name}


def part_schema(kind: str) -> Schema:
    return ref(_component_name(kind, "Part"))


def patch_schema(kind: str) -> Schema:
    return ref(_component_name(kind, "Patch"))


def _component_name(kind: str, ending: str) -> str:
    return kind.title().replace("_", "") + ending


def documented(
    name: str,
    answer: Schema | None,
    *,
    body: Schema | None = None,
    statuses: tuple[int, ...] = (200,),
    files: Sequence[str] = (),
    **extra: Any,
) -> Any:
    """Describe an endpoint. One that answers with a file gives the media types as `files`."""
    if "request" not in extra:
        extra["request"] = dict.fromkeys(BODY_TYPES, body) if body else None
    responses: dict[Any, Schema | None] = {}
    if files:
        for media_type in files:
            responses[200, media_type] = {"type": "object"} if media_type in BODY_TYPES else TEXT
    else:
        for status in statuses:
            responses[status] = answer
    responses["4XX"] = schema_of(Errors)
    responses["5XX"] = schema_of(Errors)
    return extend_schema(operation_id=name, responses=responses, **extra)


def lists(name: str, item: Schema, **extra: Any) -> Any:
    page = adapter(Page).json_schema()
    page["properties"]["results"]["items"] = item
    del page["title"]  # Each list has a page of its own kind.
    return documented(name, page, parameters=PAGING, **extra)


def changes_plan(name: str, answer: Schema, **extra: Any) -> Any:
    return documented(name, answer, parameters=[DRY_RUN, IF_MATCH], **extra)


class _Generator(GenerateJsonSchema):
    def normalize_name(self, name: str) -> str:
        """To a client, a `FindingReport` is simply a `Finding`."""
        return super().normalize_name(name).removesuffix("Report") or name

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # It would only repeat the field's name.


def add_schemas(result: Schema, **_: Any) -> Schema:
    """The last step in making the OpenAPI document: add each dataclass's schema, and point the placeholders at it."""
    found = list(_placeholders_in(result["paths"], "serialization"))
    uses = [use for _, use in found]
    for kind in (Plan, Airflow, *(part.schema for part in KINDS.values())):
        uses.append((kind, "validation"))
    references, described = TypeAdapter.json_schemas(
        [(kind, mode, adapter(kind)) for kind, mode in dict.fromkeys(uses)],
        ref_template=COMPONENTS + "{model}",
        schema_generator=_Generator,
    )
    components = described["$defs"]
    for placeholder, use in found:
        placeholder.update(references[use])

    def component_of(kind: type) -> Schema:
        return components[references[kind, "validation"]["$ref"].removeprefix(COMPONENTS)]

    parts = {name: component_of(kind.schema) for name, kind in KINDS.items()}
    parts["settings"] = _settings_part(component_of(Plan), component_of(Airflow))
    result["components"].setdefault("schemas", {}).update(components | _part_components(parts))
    return result


def _placeholders_in(node: Schema | list[Any], mode: JsonSchemaMode) -> Iterator[tuple[Schema, Use]]:
    """Each is replaced by a copy, since endpoints share them and a document may be made many times."""
    children: Any = node
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        if not isinstance(children[key], dict | list):
            continue
        child = children[key].copy()
        children[key] = child
        child_mode: JsonSchemaMode = "validation" if key == "requestBody" else mode
        if isinstance(child, dict) and child.get("$ref") in _placeholders:
            kind = _placeholders[child["$ref"]]
            if kind is Plan:  # It is exported as it was stated, without its defaults.
                child_mode = "validation"
            yield child, (kind, child_mode)
        else:
            yield from _placeholders_in(child, child_mode)


def _settings_part(plan: Schema, airflow: Schema) -> Schema:
    properties = {name: plan["properties"][name] for name in OWN_SETTINGS}
    return {"properties": properties | airflow["properties"], "required": ["name"]}


def _part_components(parts: dict[str, Schema]) -> dict[str, Schema]:
    """As endpoints give them, a DAG does not hold its tasks, and a task names its DAG."""
    components = {}
    for kind, schema in parts.items():
        properties = dict(schema["properties"])
        required = list(schema["required"])
        if kind == "dag":
            del properties["tasks"]
        if kind == "task":
            properties["dag_id"] = parts["dag"]["properties"]["dag_id"]
            required.append("dag_id")
        components[_component_name(kind, "Patch")] = {"type": "object", "properties": properties}
        components[_component_name(kind, "Part")] = {"type": "object", "properties": properties, "required": required}
    return components
