"""A plan taken apart into named parts, which is how it is stored, compared and edited."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, Literal, NamedTuple, Self

from planner.plan import schema
from planner.plan.problems import BadInput, Problem
from planner.plan.read import fill_defaults
from planner.plan.write import MAYBE_PARTIAL, to_document
from planner.serializing import as_json

Data = dict[str, Any]
Ref = tuple[str, str]
Parts = dict[Ref, Data]
SETTINGS: Ref = ("settings", "")
# The settings part holds these keys of the plan, and everything under `airflow`.
OWN_SETTINGS = ("name", "partial", "false_pages_per_week")


class Kind(NamedTuple):
    name: str
    plural: str  # Its list in a plan file, and its segment in URLs.
    label: str
    schema: type
    key_fields: tuple[str, ...]

    def key(self, data: Data) -> str:
        return "/".join(str(data[field]) for field in self.key_fields if data.get(field) is not None)


KINDS = {
    kind.name: kind
    for kind in (
        Kind("pool", "pools", "pool", schema.Pool, ("name",)),
        Kind("worker", "workers", "worker group", schema.WorkerGroup, ("name",)),
        Kind("dag", "dags", "DAG", schema.Dag, ("dag_id",)),
        Kind("task", "tasks", "task", schema.Task, ("task_id",)),
        Kind("backfill", "backfills", "backfill", schema.Backfill, ("dag_id",)),
        Kind("dependency", "dependencies", "dependency", schema.Dependency, ("name",)),
        Kind("waiver", "waivers", "waiver", schema.Waiver, ("rule", "resource")),
        Kind("alert_override", "alert_overrides", "alert override", schema.AlertOverride, ("state", "resource")),
        Kind("incident", "incidents", "incident", schema.Incident, ("name",)),
    )
}
TOP_LEVEL = [kind for kind in KINDS.values() if kind.name != "task"]
# These take the place of required fields, so that the others can be validated without them.
STAND_INS: dict[str, Data] = {
    "pool": {"name": "any", "slots": 0},
    "worker": {"name": "any", "replicas": 0},
    "dag": {"dag_id": "any"},
    "task": {"task_id": "any"},
}


def describe(ref: Ref) -> str:
    return "settings" if ref == SETTINGS else f"{KINDS[ref[0]].label} {ref[1]}"


def with_defaults(kind: str, data: Data) -> Data:
    """A part with every field written out."""
    if kind == "settings":
        own = fill_defaults(schema.Plan, {key: data[key] for key in OWN_SETTINGS if key in data})
        airflow = fill_defaults(schema.Airflow, {key: value for key, value in data.items() if key not in OWN_SETTINGS})
        return {key: own[key] for key in OWN_SETTINGS} | airflow
    return {key: value for key, value in fill_defaults(KINDS[kind].schema, dict(data)).items() if key != "tasks"}


def checked(kind: str, stated: Data) -> Data:
    """Some of a part's fields, validated and written in their one form. A None stays."""
    full = with_defaults(
        kind, STAND_INS.get(kind, {}) | {name: value for name, value in stated.items() if value is not None}
    )
    return {name: None if value is None else full[name] for name, value in stated.items()}


def checked_part(ref: Ref, stated: Data) -> Data:
    """As `checked`, with the part's name in each problem."""
    try:
        return checked(ref[0], stated)
    except BadInput as error:
        raise BadInput([Problem(p.message, (describe(ref), *p.location)) for p in error.problems]) from None


def split(plan: schema.Plan) -> Parts:
    document = to_document(plan)
    settings = {key: document[key] for key in OWN_SETTINGS if key in document} | document.get("airflow", {})
    partial = [key for key in MAYBE_PARTIAL if not plan.is_complete(key)]
    if "dags" in plan.partial:
        partial.append("dags")
    if partial:
        settings["partial"] = partial
    parts = {SETTINGS: settings}
    for kind in TOP_LEVEL:
        for data in document.get(kind.plural, ()):
            key = kind.key(data)
            parts[kind.name, key] = data
            for task in data.pop("tasks", ()):
                parts["task", f"{key}/{task['task_id']}"] = task
    return parts


def with_stated_defaults(parts: Parts, plan: schema.Plan, document: Data) -> Parts:
    """The plan's parts, with each value that its document states although it equals the default."""
    parts = dict(parts)
    own_settings = {key: document[key] for key in OWN_SETTINGS if key in document}
    _add_stated_defaults(parts, SETTINGS, own_settings | (document.get("airflow") or {}))
    for kind in TOP_LEVEL:
        for entry, part in zip(document.get(kind.plural) or (), getattr(plan, kind.plural) or (), strict=True):
            key = kind.key({name: getattr(part, name) for name in kind.key_fields})
            _add_stated_defaults(parts, (kind.name, key), entry)
            for task_entry, task in zip(entry.get("tasks") or (), getattr(part, "tasks", ()), strict=True):
                _add_stated_defaults(parts, ("task", f"{key}/{task.task_id}"), task_entry)
    return parts


def _add_stated_defaults(parts: Parts, ref: Ref, entry: Data) -> None:
    for name in entry.keys() - parts[ref].keys():
        default = plain_defaults(ref[0]).get(name)
        if default is not None and entry[name] is not None:
            parts[ref] = parts[ref] | {name: default}


@cache
def plain_defaults(kind: str) -> Data:
    """The defaults that can be written out."""
    if kind == "settings":
        return with_defaults(kind, {})
    defaults: Data = {}
    for field in fields(KINDS[kind].schema):
        if isinstance(field.default, int | float | str):
            defaults[field.name] = field.default
    if kind == "task":
        defaults["upstream"] = []
    return defaults


def join(parts: Parts) -> Data:
    airflow = dict(parts[SETTINGS])
    document: Data = {key: airflow.pop(key) for key in OWN_SETTINGS if key in airflow}
    document |= {"airflow": airflow} | {kind.plural: [] for kind in TOP_LEVEL}
    tasks: dict[str, list[Data]] = {}
    for (kind, key), data in parts.items():
        if kind == "task":
            tasks.setdefault(key.partition("/")[0], []).append(data)
        elif kind == "dag":
            document["dags"].append(data | {"tasks": tasks.setdefault(key, [])})
        elif kind in KINDS:
            document[KINDS[kind].plural].append(data)
    return document


@dataclass(slots=True)
class Change:
    kind: str
    key: str
    before: Data | None
    after: Data | None
    restated: Sequence[str] = ()  # Fields that are written differently, and mean the same.
    is_quiet: bool = False  # No other field differs.

    @property
    def ref(self) -> Ref:
        return self.kind, self.key

    @property
    def action(self) -> str:
        return action(self.before, self.after)


def action(before: Data | None, after: Data | None) -> str:
    if before is None:
        return "added"
    if after is None:
        return "removed"
    return "changed"


@dataclass
class ChangeReport:
    kind: str
    key: str
    action: Literal["added", "changed", "removed"]
    before: Data | None
    after: Data | None

    @classmethod
    def of(cls, change: Any) -> Self:
        """From a `Change`, or from the row that stores one."""
        return cls(change.kind, change.key, change.action, change.before, change.after)


def change_json(change: Any) -> Data:
    return as_json(ChangeReport.of(change))


def diff(old: Parts, new: Parts) -> list[Change]:
    changes = [Change(*ref, old.get(ref), data) for ref, data in new.items() if old.get(ref) != data]
    return changes + [Change(*ref, data, None) for ref, data in old.items() if ref not in new]
