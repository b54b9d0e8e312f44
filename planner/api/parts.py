"""The parts of a plan, one pair of endpoints for each kind."""

from collections.abc import Callable
from typing import Any

from django.urls import URLPattern, path
from drf_spectacular.utils import extend_schema_view
from rest_framework.request import Request
from rest_framework.response import Response

from planner.api.base import Endpoint
from planner.api.formats import body_mapping
from planner.api.openapi import Schema, changes_plan, documented, lists, record, ref, title
from planner.plan.parts import KINDS, Data, with_defaults
from planner.plan.problems import BadInput
from planner.store import models
from planner.store.filters import DagFilter, PartFilter, TaskFilter
from planner.store.plans import stored_part


class PartEndpoint(Endpoint):
    kind: str

    def part_json(self, key: str, data: Data) -> Data:
        dag = {"dag_id": key.partition("/")[0]} if self.kind == "task" else {}
        return dag | with_defaults(self.kind, data)

    def save(self, key: str | None, merge: Callable[[Data, Data], Data], is_patch: bool = False) -> Response:
        sent = body_mapping(self.request)
        dag_id = self._take_dag(key, sent) if self.kind == "task" else ""
        outcome = self.edit.put(self.kind, key, lambda current: merge(current, sent), dag_id, sent if is_patch else ())
        assert outcome.part
        answer = self.part_json(*outcome.part) | {"outcome": self.outcome_json(outcome)}
        return Response(answer, 201 if key is None and outcome.revision else 200)

    def _take_dag(self, key: str | None, sent: Data) -> str:
        own = key and key.partition("/")[0]
        dag_id = sent.pop("dag_id", own)
        if dag_id is None or (own and dag_id != own):
            raise BadInput.because("A task cannot move to another DAG." if own else "This is required.", ("dag_id",))
        return str(dag_id)


class PartList(PartEndpoint):
    def get(self, request: Request, plan_id: int) -> Response:
        rows = self.get_queryset().filter(plan=self.plan).order_by("key")
        return self.paged(rows, lambda row: self.part_json(row.key, row.data))

    def post(self, request: Request, plan_id: int) -> Response:
        return self.save(None, lambda _, sent: sent)


class Editable(PartEndpoint):
    def get(self, request: Request, plan_id: int, key: str = "") -> Response:
        return Response(self.part_json(key, stored_part(self.plan, self.kind, key)))

    def put(self, request: Request, plan_id: int, key: str = "") -> Response:
        """Replace every field. One that is left out goes back to its default."""
        return self.save(key, self._replacement)

    def _replacement(self, current: Data, sent: Data) -> Data:
        names = KINDS[self.kind].key_fields if self.kind in KINDS else ("name",)
        # A GET writes every default out, and sending those back does not state them.
        defaults = {name: value for name, value in with_defaults(self.kind, current).items() if name not in current}
        stated = {name: value for name, value in sent.items() if name not in defaults or value != defaults[name]}
        return {name: current[name] for name in names if name in current} | stated

    def patch(self, request: Request, plan_id: int, key: str = "") -> Response:
        """Change the fields that are sent. Null puts one back to its default."""
        return self.save(key, lambda current, sent: current | sent, is_patch=True)


class OnePart(Editable):
    def delete(self, request: Request, plan_id: int, key: str) -> Response:
        """Delete it, with whatever cannot exist without it."""
        return Response(self.outcome_json(self.edit.remove((self.kind, key))))


def _saved(kind: str) -> Schema:
    return {"allOf": [ref(f"{title(kind)}Part"), record(outcome=ref("Outcome"))]}


def _view(base: type[PartEndpoint], kind: str, docs: dict[str, Any], **attributes: Any) -> Any:
    view: Any = type(f"{kind.title()}{base.__name__}", (base,), {"kind": kind, **attributes})
    return extend_schema_view(**docs)(view).as_view()


def _editing_docs(kind: str) -> dict[str, Any]:
    part = ref(f"{title(kind)}Part")
    return {
        "get": documented(f"get_{kind}", part),
        "put": changes_plan(f"replace_{kind}", _saved(kind), body=part),
        "patch": changes_plan(f"change_{kind}", _saved(kind), body=ref(f"{title(kind)}Patch")),
    }


def part_urls() -> list[URLPattern]:
    urls = [path("settings/", _view(Editable, "settings", _editing_docs("settings")))]
    for name, kind in KINDS.items():
        part = ref(f"{title(name)}Part")
        list_docs = {
            "get": lists(f"list_{kind.plural}", part, filters=True),
            "post": changes_plan(f"add_{name}", _saved(name), body=part, statuses=(200, 201)),
        }
        one_docs = _editing_docs(name) | {"delete": changes_plan(f"delete_{name}", ref("Outcome"))}
        rows = {
            "queryset": models.PART_MODELS[name].objects.all(),
            "filterset_class": {"task": TaskFilter, "dag": DagFilter}.get(name, PartFilter),
        }
        urls.append(path(f"{kind.plural}/", _view(PartList, name, list_docs, **rows)))
        urls.append(path(f"{kind.plural}/<path:key>/", _view(OnePart, name, one_docs)))
    return urls
