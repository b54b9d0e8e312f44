"""A plan's layers in the database. Each is kept in pieces, one for each DAG, so that an edit reads only its own."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import asdict
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone
from pydantic_core import from_json, to_json

from planner.layers.drafts import Scope
from planner.layers.kinds import SourceKind
from planner.layers.layer import ALL_OF, Layer, Place, Question, Stack, Typed, dag_of
from planner.plan.parts import KINDS, SETTINGS
from planner.store import models, rows
from planner.wording import count

HELD, OVERRULED = "held", "overruled"
CHANGE_TIMES = "changed"
# A piece holds lists of [kind, key, values] under the first names, and of [kind, key] under the second.
VALUES = {
    Layer: ("parts", "guesses", "observed", "learnt", "learnt_before", "measured", "echoed", "evidence", "blockages"),
    Typed: ("parts", "authors"),
}
MARKS = {Layer: ("unlisted",), Typed: ("unlisted", "removed")}
MOST_IN_A_QUERY = 500
MOST_NOTES = 200

Piece = dict[str, Any]


def load(plan: models.Plan, scope: Scope = None) -> Stack:
    """What belongs to no DAG is always loaded."""
    stack = Stack()
    if not plan.pk:
        return stack
    stack.sources = [_layer_of(source) for source in plan.sources.order_by("position")]
    by_name = _by_name(stack)
    for name, dag_id, data in _stored(plan, scope).order_by("id").values_list("layer", "dag_id", "data"):
        if name in by_name and (scope is None or dag_id in scope or not dag_id):
            _unpack(from_json(data), dag_id, by_name[name])
    return stack


def _stored(plan: models.Plan, scope: Scope) -> QuerySet[models.LayerPiece]:
    pieces = models.LayerPiece.objects.filter(plan=plan)
    return pieces if scope is None or len(scope) > MOST_IN_A_QUERY else pieces.filter(dag_id__in={"", *scope})


def _by_name(stack: Stack) -> dict[str, Layer | Typed]:
    return _changed_by_edits(stack) | {str(layer.stored_as): layer for layer in stack.sources}


def _changed_by_edits(stack: Stack) -> dict[str, Layer | Typed]:
    layers: dict[str, Layer | Typed] = {HELD: stack.held, OVERRULED: stack.overruled, CHANGE_TIMES: stack.change_times}
    if history := stack.latest(SourceKind.HISTORY):
        layers[str(history.stored_as)] = history
    return layers


def _layer_of(source: models.Source) -> Layer:
    claims = source.claims
    return Layer(
        SourceKind(source.kind),
        source.name,
        complete=set(claims.get("complete", ())),
        may_exist={(kind, key) for kind, key in claims.get("spared", ())},
        executors_in_use=claims.get("executors_in_use", []),
        memo=claims.get("memo", {}),
        notes=source.notes,
        left_unread=source.left_unread,
        questions=[_question_of(stored) for stored in source.questions],
        stored_as=source.pk,
    )


def _question_of(stored: dict[str, Any]) -> Question:
    places, kinds = [Place(*place) for place in stored["places"]], [SourceKind(kind) for kind in stored["answered_by"]]
    return Question(stored["what"], stored["how"], places, kinds, stored["names_its_parts"])


def _unpack(piece: Piece, dag_id: str, layer: Layer | Typed) -> None:
    form = Layer if isinstance(layer, Layer) else Typed
    for name in VALUES[form]:
        getattr(layer, name).update({(kind, key): values for kind, key, values in piece.get(name, ())})
    for name in MARKS[form]:
        getattr(layer, name).update((kind, key) for kind, key in piece.get(name, ()))
    if isinstance(layer, Layer) and piece.get("has_every_task"):
        layer.complete_dags.add(dag_id)


def _pieces(layer: Layer | Typed) -> dict[str, Piece]:
    form = Layer if isinstance(layer, Layer) else Typed
    pieces: dict[str, Piece] = defaultdict(lambda: defaultdict(list))
    for name in VALUES[form]:
        for ref, values in getattr(layer, name).items():
            if values or name == "parts":
                pieces[dag_of(ref)][name].append((*ref, values))
    for name in MARKS[form]:
        for ref in sorted(getattr(layer, name)):
            pieces[dag_of(ref)][name].append(ref)
    if isinstance(layer, Layer):
        for dag_id in layer.complete_dags:
            pieces[dag_id]["has_every_task"] = True
    return pieces


def save(plan: models.Plan, stack: Stack, scope: Scope) -> None:
    """With a scope, only what people typed, and what history means for that, can have changed."""
    if scope is None:
        _save_sources(plan, stack)
    layers = _by_name(stack) if scope is None else _changed_by_edits(stack)
    stored = {}
    for pk, name, dag_id, stamp in _stored(plan, scope).values_list("pk", "layer", "dag_id", "stamp"):
        if scope is None or (name in layers and dag_id in scope):
            stored[name, dag_id] = pk, stamp
    new = []
    for name, layer in layers.items():
        for dag_id, piece in _pieces(layer).items():
            data = to_json(piece).decode()
            stamp = rows.stamp(data)
            if (name, dag_id) in stored and stored[name, dag_id][1] == stamp:
                del stored[name, dag_id]
            else:
                new.append((plan.pk, name, dag_id, stamp, data))
    rows.delete(models.LayerPiece, "id", [pk for pk, _ in stored.values()])
    rows.insert(models.LayerPiece, ["plan_id", "layer", "dag_id", "stamp", "data"], new)


def _save_sources(plan: models.Plan, stack: Stack) -> None:
    now = timezone.now()
    plan.sources.exclude(pk__in=[layer.stored_as for layer in stack.sources if layer.stored_as]).delete()
    for position, layer in enumerate(stack.sources):
        columns = {
            "kind": layer.kind,
            "name": layer.name,
            "position": position,
            "claims": {
                "complete": sorted(layer.complete),
                "spared": sorted(layer.may_exist),
                "executors_in_use": layer.executors_in_use,
                "memo": layer.memo,
            },
            "questions": [asdict(question) for question in layer.questions[:MOST_NOTES]],
        }
        if layer.is_new:
            columns |= {"read_at": now, "summary": summary(layer), "notes": layer.notes[:MOST_NOTES]}
            columns["left_unread"] = layer.left_unread[:MOST_NOTES]
        if layer.stored_as is None:
            layer.stored_as = plan.sources.create(**columns).pk
        else:
            plan.sources.filter(pk=layer.stored_as).update(**columns)


def summary(layer: Layer) -> str:
    if layer.kind is SourceKind.PLAN_FILE:
        return "everything"
    settings = layer.parts.get(SETTINGS, {}).keys() - ALL_OF.values()
    listed: Collection[tuple[str, str]] = (layer.parts.keys() - layer.unlisted) | layer.learnt.keys()
    counts = Counter(kind for kind, _ in listed)
    said = [count(len(settings), "setting")] if settings else []
    said += [count(counts[kind], KINDS[kind].label) for kind in KINDS if counts[kind]]
    return ", ".join(said)
