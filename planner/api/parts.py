"""The parts of a plan, one pair of endpoints for each kind."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.urls import URLPattern, path
from drf_spectacular.utils import extend_schema_view
from rest_framework.request import Request
from rest_framework.response import Response

from planner.api.base import Endpoint
from planner.api.formats import body_mapping
from planner.api.openapi import Schema, changes_plan, documented, lists, part_schema, patch_schema, schema_of
from planner.api.outcomes import OutcomeReport
from planner.plan.parts import KINDS, Data, with_defaults
from planner.plan.problems import BadInput
from planner.store import models
from planner.store.filters import DagFilter, PartFilter, TaskFilter
from planner.store.plans import stored_part

FILTERS = {"task": TaskFilter, "dag": DagFilter}


@dataclass
class SavedPart:
    """What the answer to a change has beside the part's own fields."""

    outcome: OutcomeReport


class PartEndpoint(Endpoint):
    kind: str

    def part_json(self, key: str, data: Data) -> Data:
        fields = with_defaults(self.kind, data)
        if self.kind == "task":
            return {"dag_id": _dag_of(key)} | fields
        return fields

    def save(self, key: str | None, merge: Callable[[Data, Data], Data], is_patch: bool = False) -> Response:
        """Without a key, the part is new. `merge` makes the part from what is stored and what was sent."""
        sent = body_mapping(self.request)
        dag_id = _take_dag_id(key, sent) if self.kind == "task" else ""
        stating = sent if is_patch else ()
        outcome = self.edit.put(self.kind, key, lambda current: merge(current, sent), dag_id, stating)
        assert outcome.part
        answer = self.part_json(*outcome.part) | vars(SavedPart(self.outcome_json(outcome)))
        is_new = key is None and outcome.revision is not None
        return Response(answer, 201 if is_new else 200)


def _dag_of(task_key: str) -> str:
    return task_key.partition("/")[0]


def _take_dag_id(task_key: str | None, sent: Data) -> str:
    """Remove `dag_id` from what was sent: it is part of a task's key, not one of its fields."""
    if task_key is None:
        dag_id = sent.pop("dag_id", None)
        if dag_id is None:
            raise BadInput.because("This is required.", ("dag_id",))
        return str(dag_id)
    current = _dag_of(task_key)
    if sent.pop("dag_id", current) != current:
        raise BadInput.because("A task cannot move to another DAG.", ("dag_id",))
    return current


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
        """Delete it, and whatever depends on it."""
        return Response(self.outcome_json(self.edit.remove((self.kind, key))))


def _saved(kind: str) -> Schema:
    return {"allOf": [part_schema(kind), schema_of(SavedPart)]}


def _view(base: type[PartEndpoint], kind: str, docs: dict[str, Any], **attributes: Any) -> Any:
    view: Any = type(f"{kind.title()}{base.__name__}", (base,), {"kind": kind, **attributes})
    return extend_schema_view(**docs)(view).as_view()


def _editing_docs(kind: str) -> dict[str, Any]:
    part = part_schema(kind)
    return {
        "get": documented(f"get_{kind}", part),
        "put": changes_plan(f"replace_{kind}", _saved(kind), body=part),
        "patch": changes_plan(f"change_{kind}", _saved(kind), body=patch_schema(kind)),
    }


def part_urls() -> list[URLPattern]:
    urls = [path("settings/", _view(Editable, "settings", _editing_docs("settings")))]
    for name, kind in KINDS.items():
        part = part_schema(name)
        list_docs = {
            "get": lists(f"list_{kind.plural}", part, filters=True),
            "post": changes_plan(f"add_{name}", _saved(name), body=part, statuses=(200, 201)),
        }
        one_docs = _editing_docs(name) | {"delete": changes_plan(f"delete_{name}", schema_of(OutcomeReport))}
        rows = {
            "queryset": models.PART_MODELS[name].objects.all(),
            "filterset_class": FILTERS.get(name, PartFilter),
        }
        urls.append(path(f"{kind.plural}/", _view(PartList, name, list_docs, **rows)))
        urls.append(path(f"{kind.plural}/<path:key>/", _view(OnePart, name, one_docs)))
    return urls
