"""Changes as people read them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from planner.plan.parts import Change, describe
from planner.plan.showing import ABSENT, written
from planner.store import models

CHANGES_PER_PAGE = 2000


@dataclass
class ReadableChange:
    action: str
    what: str
    fields: list[tuple[str, str, str]]


def readable(changes: Iterable[Change | models.PartChange | dict[str, Any]]) -> Iterator[ReadableChange]:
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
            if old != new and field not in naming and field not in (change.restated or ())
        ]
        yield ReadableChange(change.action, describe((change.kind, change.key)), fields)
