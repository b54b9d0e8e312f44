"""Changes as people read them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from planner.plan.parts import Change, describe
from planner.store import models
from planner.wording import shown, span

IN_SECONDS = ("duration", "median", "p95", "startup", "deadline", "_timeout", "_delay", "_lifetime", "_after", "_goal")
ABSENT = object()


@dataclass
class ReadableChange:
    action: str
    what: str
    fields: list[tuple[str, str, str]]


def written(field: str, value: Any, quoted: bool = True) -> str:
    if value is ABSENT:
        return "default"
    if isinstance(value, list):
        return ", ".join(written(field, item, quoted) for item in value) or "none"
    if isinstance(value, dict):
        return "(" + ", ".join(f"{key} {written(key, item)}" for key, item in value.items()) + ")"
    if value is None or isinstance(value, bool):
        return {None: "not known", True: "yes", False: "no"}[value]
    if isinstance(value, str):
        return shown(value) if quoted else value
    return span(value, units=4) if field.endswith(IN_SECONDS) else str(value)


def readable(changes: Iterable[Change | models.Change | dict[str, Any]]) -> Iterator[ReadableChange]:
    for listed in changes:
        change = (
            Change(*(listed[f] for f in ("kind", "key", "before", "after"))) if isinstance(listed, dict) else listed
        )
        before, after = change.before or {}, change.after or {}
        pairs = {field: (before.get(field, ABSENT), after.get(field, ABSENT)) for field in before | after}
        naming = () if change.kind == "settings" else ("name", "dag_id", "task_id")
        fields = [
            (field, written(field, old), written(field, new))
            for field, (old, new) in pairs.items()
            if old != new and field not in naming
        ]
        yield ReadableChange(change.action, describe((change.kind, change.key)), fields)
