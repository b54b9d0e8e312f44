"""How requests are read and answers are written."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import IO, Any

from pydantic_core import to_json
from rest_framework import negotiation, pagination, parsers, renderers
from rest_framework.exceptions import NotAcceptable
from rest_framework.request import Request
from rest_framework.response import Response

from planner.plan import text
from planner.plan.problems import BadInput
from planner.plan.read import fill_defaults
from planner.plan.write import to_yaml


class JSONBody(parsers.BaseParser):
    """Gives the body as text. The plan reader parses it, since it has to name lines in its errors."""

    media_type = "application/json"

    def parse(self, stream: IO[Any], media_type: str | None = None, parser_context: Any = None) -> Any:
        return {"text": text.decode(stream.read(text.MAX_BYTES + 1))}


class YAMLBody(JSONBody):
    media_type = "application/yaml"


class AnyBodyNegotiation(negotiation.DefaultContentNegotiation):
    def select_parser(self, request: Request, parsers: Iterable[Any]) -> Any:
        # `curl --data-binary` labels every body as a form, so the label is not worth refusing over.
        available = list(parsers)
        return super().select_parser(request, available) or available[0]

    def select_renderer(self, request: Request, renderers: Iterable[Any], format_suffix: str | None = None) -> Any:
        # Endpoints that give a file answer in its own type, whatever is asked for.
        available = list(renderers)
        try:
            return super().select_renderer(request, available, format_suffix)
        except NotAcceptable:
            return available[0], available[0].media_type


def body_text(request: Request) -> str:
    return dict(request.data).get("text", "")


def body_mapping(request: Request) -> dict[str, Any]:
    document = text.load(body_text(request))
    if not isinstance(document, dict):
        raise BadInput.because("The body must be a JSON or YAML mapping of fields to values.")
    return document


def body_of(request: Request, options: type) -> dict[str, Any]:
    """The body checked against a schema, with its defaults. An empty body takes them all."""
    stated = body_mapping(request) if body_text(request).strip() else {}
    problems = list(text.unusable_text(stated))
    if problems:
        raise BadInput(problems)
    return fill_defaults(options, stated)


class JSONRenderer(renderers.BaseRenderer):
    """Writes a dataclass field by field. One whose fields have aliases must go through `as_json` first."""

    media_type = "application/json"
    format = "json"
    charset = None

    def render(self, data: Any, accepted_media_type: Any = None, renderer_context: Any = None) -> bytes:
        return b"" if data is None else to_json(data)


class YAMLRenderer(renderers.BaseRenderer):
    media_type = "application/yaml"
    format = "yaml"

    def render(
        self, data: Any, accepted_media_type: Any = None, renderer_context: Mapping[str, Any] | None = None
    ) -> str:
        return to_yaml(data)


@dataclass
class Page:
    count: int
    next: str | None
    previous: str | None
    results: list[Any]


class Pages(pagination.PageNumberPagination):
    page_size = 100
    page_size_query_param = "page_size"
    max_page_size = 1000

    def get_paginated_response(self, data: Any) -> Response:
        assert self.page is not None
        return Response(Page(self.page.paginator.count, self.get_next_link(), self.get_previous_link(), data))
