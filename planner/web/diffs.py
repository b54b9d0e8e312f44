"""Changes as people read them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from planner.plan.parts import Change, ChangeReport, describe
from planner.plan.showing import ABSENT, written
from planner.store import models

CHANGES_PER_PAGE = 2000
# The heading of a change already gives these.
NAMING_FIELDS = ("name", "dag_id", "task_id")
# From a preview, from a revision, or from a job's result.
AnyChange = Change | models.PartChange | ChangeReport | dict[str, Any]


class ChangedField(NamedTuple):
    name: str
    before: str
    after: str


@dataclass
class ReadableChange:
    action: str
    what: str
    fields: list[ChangedField]


def readable(change: AnyChange) -> ReadableChange:
    if isinstance(change, dict):
        change = Change(change["kind"], change["key"], change["before"], change["after"])
    if isinstance(change, ChangeReport):
        change = Change(change.kind, change.key, change.before, change.after)
    before = change.before or {}
    after = change.after or {}
    left_out = set(change.restated or ())
    if change.kind != "settings":
        left_out.update(NAMING_FIELDS)
    fields = []
    for name in before | after:
        old = before.get(name, ABSENT)
        new = after.get(name, ABSENT)
        if old != new and name not in left_out:
            fields.append(ChangedField(name, written(name, old), written(name, new)))
    return ReadableChange(change.action, describe((change.kind, change.key)), fields)
