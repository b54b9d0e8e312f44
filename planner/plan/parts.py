"""A plan taken apart into named parts, which is how it is stored, compared and edited."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from planner.plan import schema
from planner.plan.read import fill_defaults
from planner.plan.write import MAYBE_PARTIAL, to_document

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


def describe(ref: Ref) -> str:
    return "settings" if ref == SETTINGS else f"{KINDS[ref[0]].label} {ref[1]}"


def with_defaults(kind: str, data: Data) -> Data:
    """A part with every field written out."""
    if kind == "settings":
        own = fill_defaults(schema.Plan, {key: data[key] for key in OWN_SETTINGS if key in data})
        airflow = fill_defaults(schema.Airflow, {key: value for key, value in data.items() if key not in OWN_SETTINGS})
        return {key: own[key] for key in OWN_SETTINGS} | airflow
    return {key: value for key, value in fill_defaults(KINDS[kind].schema, dict(data)).items() if key != "tasks"}


def split(plan: schema.Plan) -> Parts:
    document = to_document(plan)
    settings = {key: document[key] for key in OWN_SETTINGS if key in document} | document.get("airflow", {})
    if partial := [key for key in MAYBE_PARTIAL if not plan.is_complete(key)]:
        settings["partial"] = partial
    parts = {SETTINGS: settings}
    for kind in TOP_LEVEL:
        for data in document.get(kind.plural, ()):
            key = kind.key(data)
            parts[kind.name, key] = data
            for task in data.pop("tasks", ()):
                parts["task", f"{key}/{task['task_id']}"] = task
    return parts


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

    @property
    def ref(self) -> Ref:
        return self.kind, self.key

    @property
    def action(self) -> str:
        return action(self.before, self.after)


def action(before: Data | None, after: Data | None) -> str:
    return "added" if before is None else "removed" if after is None else "changed"


def change_json(change: Any) -> Data:
    return {field: getattr(change, field) for field in ("kind", "key", "action", "before", "after")}


def diff(old: Parts, new: Parts) -> list[Change]:
    changes = [Change(*ref, old.get(ref), data) for ref, data in new.items() if old.get(ref) != data]
    return changes + [Change(*ref, data, None) for ref, data in old.items() if ref not in new]
