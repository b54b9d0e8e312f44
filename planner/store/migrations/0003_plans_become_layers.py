"""Give each plan the layers that come to what it holds.

Version 0.1 did not record which source gave a value, so all count as typed and hold until a source states them. The
exceptions are what it did record: learnt values, and the backfills that Airflow reported.
"""

import json
from collections import defaultdict
from typing import Any

from django.db import migrations

PART_MODELS = {
    "pool": "Pool",
    "worker": "WorkerGroup",
    "dag": "Dag",
    "task": "Task",
    "backfill": "Backfill",
    "dependency": "Dependency",
    "waiver": "Waiver",
    "alert_override": "AlertOverride",
    "incident": "Incident",
}
SETTINGS = ("settings", "")
GIVE_CONFIG = ["airflow.cfg", "Environment", "Docker Compose", "Official Helm values", "Community Helm values"]

Ref = tuple[str, str]
Parts = dict[Ref, dict[str, Any]]


class Pieces:
    def __init__(self) -> None:
        self.data: dict[tuple[str, str], dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))

    def add(self, layer: Any, name: str, ref: Ref, *values: Any) -> None:
        dag_id = ref[1].partition("/")[0] if ref[0] in ("dag", "task", "backfill") else ""
        self.data[str(layer), dag_id][name].append([*ref, *values])


def make_layers(apps: Any, schema_editor: Any) -> None:
    piece_model = apps.get_model("store", "LayerPiece")
    for plan in apps.get_model("store", "Plan").objects.all():
        parts, pieces = _parts(apps, plan), Pieces()
        authors = _typed_by_hand(apps, plan, parts)
        sources = list(plan.sources.order_by("read_at", "id"))
        for position, source in enumerate(sources):
            source.position = position
            source.questions = [_question(what, how) for what, how in source.unknown.items()]
            source.claims = {"memo": {"gave_all": len(sources) == 1}} if source.kind == "Plan file" else {}
            source.save()
        newest = {source.kind: source for source in sources}
        if "History" in newest:
            _move_learnt_values(newest["History"], parts, pieces)
        if "Airflow" in newest:
            _move_reported_backfills(newest["Airflow"], parts, pieces)
        for ref, data in parts.items():
            pieces.add("held", "parts", ref, data)
            if own := {name: author for name, author in authors.get(ref, {}).items() if name in data}:
                pieces.add("held", "authors", ref, own)
        rows = [
            piece_model(plan=plan, layer=layer, dag_id=dag_id, stamp=0, data=json.dumps(data))
            for (layer, dag_id), data in pieces.data.items()
        ]
        piece_model.objects.bulk_create(rows, batch_size=100)


def _parts(apps: Any, plan: Any) -> Parts:
    parts: Parts = {SETTINGS: dict(plan.settings)}
    for kind, model in PART_MODELS.items():
        stored = apps.get_model("store", model).objects.filter(plan=plan).order_by("id")
        for key, data in stored.values_list("key", "data"):
            if kind == "worker" and data.get("queues", ()) is None:
                data["queues"] = "unknown"
            parts[kind, key] = data
    partial = parts[SETTINGS].pop("partial", ())
    for plural in ("pools", "workers"):
        if plural not in partial:
            parts[SETTINGS][f"all_{plural}"] = True
    return parts


def _typed_by_hand(apps: Any, plan: Any, parts: Parts) -> dict[Ref, dict[str, str]]:
    """Who set each field to the value that it still has, in a revision that was no import."""
    changes = apps.get_model("store", "Change").objects.filter(revision__plan=plan, revision__number__gt=1)
    by_hand = changes.exclude(revision__summary__startswith="Imported ").order_by("id")
    authors: dict[Ref, dict[str, str]] = defaultdict(dict)
    for kind, key, before, after, author in by_hand.values_list("kind", "key", "before", "after", "revision__author"):
        for name, value in (after or {}).items():
            if value != (before or {}).get(name) and value == parts.get((kind, key), {}).get(name):
                authors[kind, key][name] = author
    return authors


def _move_learnt_values(source: Any, parts: Parts, pieces: Pieces) -> None:
    for key, remembered in source.learnt.items():
        task = parts.get(("task", key), {})
        learnt = {name: task.pop(name) for name, value in remembered.items() if value and task.get(name) == value}
        if learnt:
            pieces.add(source.pk, "learnt", ("task", key), learnt)


def _move_reported_backfills(source: Any, parts: Parts, pieces: Pieces) -> None:
    for dag_id in source.learnt.get("backfills", ()):
        ref = "backfill", dag_id
        if ref in parts:
            reported = {name: parts[ref].pop(name) for name in ("dag_id", "max_active_runs") if name in parts[ref]}
            pieces.add(source.pk, "parts", ref, reported)
            pieces.add("held", "unlisted", ref)


def _question(what: str, how: str) -> dict[str, Any]:
    places, answered_by = [], []
    if what.startswith("airflow."):
        places = [[*SETTINGS, what.removeprefix("airflow.")]]
    elif what.startswith(("workers.", "pools.")):
        plural, _, rest = what.partition(".")
        key, _, name = rest.rpartition(".")
        places = [[plural.removesuffix("s"), key, name]]
    elif what in ("Workers", "Whether these are all the workers"):
        places = [[*SETTINGS, "all_workers"]]
    elif what == "Whether these are all the pools":
        places = [[*SETTINGS, "all_pools"]]
    elif "serialized_dag rows" in how:
        answered_by = ["Serialized DAGs"]
    elif "hides its config" in how:
        answered_by = GIVE_CONFIG
    return {"what": what, "how": how, "places": places, "answered_by": answered_by, "names_its_parts": False}


class Migration(migrations.Migration):
    dependencies = [("store", "0002_layers")]

    operations = [migrations.RunPython(make_layers)]
