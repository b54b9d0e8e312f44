"""Forms for the parts of a plan, laid out from the plan schema."""

from functools import cache
from typing import Any

from django import forms
from pydantic import TypeAdapter

from planner.limits.versions import KNOWN
from planner.plan import schema
from planner.plan.parts import KINDS, Data, with_defaults
from planner.plan.problems import Problem
from planner.store import models
from planner.web.diffs import written
from planner.web.forms.controls import UNSET, Choice, Choices, CommaList, Control, Flag, Queues, Spread
from planner.web.suggestions import usable

# These are in view from the start; a part's other fields are folded away.
COMMON = {
    "settings": ("name", "version", "executors", "parallelism", "schedulers"),
    "pool": ("name", "slots", "include_deferred"),
    "worker": ("name", "queues", "concurrency", "replicas", "max_replicas"),
    "dag": ("dag_id", "owner", "schedule", "max_active_runs", "max_active_tasks", "paused"),
    "task": ("dag_id", "task_id", "pool", "pool_slots", "queue", "upstream", "duration"),
    "backfill": ("dag_id", "runs", "max_active_runs"),
}
LABELS = {"dag_id": "DAG id", "version": "Airflow version", "partial": "Incomplete lists"}
SPECIAL = {"queues": Queues, "duration": Spread}
SUGGESTED = ("pool", "queue", "dag_id", "executor")


@cache
def _properties(kind: str) -> dict[str, Any]:
    described = TypeAdapter(KINDS[kind].schema if kind in KINDS else schema.Airflow).json_schema()
    required = described.get("required", ())
    own = {name: spec | {"required": name in required} for name, spec in described["properties"].items()}
    if kind == "settings":
        plan = TypeAdapter(schema.Plan).json_schema()["properties"]
        return {"name": {"required": True}, **own, "partial": plan["partial"]}
    own.pop("tasks", None)
    return {"dag_id": {"type": "string", "required": True}} | own if kind == "task" else own


def _control(name: str, spec: dict[str, Any], placeholder: str | None) -> Control:
    shape = spec.get("anyOf", [spec])[0]
    default = spec.get("default")
    options: dict[str, Any] = {
        "name": name,
        "label": LABELS.get(name, name.replace("_", " ").capitalize()),
        "help": spec.get("description", ""),
        "placeholder": placeholder or ("" if default is None else written(name, default)),
        "required": spec.get("required", False),
    }
    if name in SPECIAL:
        return SPECIAL[name](**options)
    if spec.get("type") == "boolean":
        return Flag(**options)
    if "enum" in shape or shape.get("type") == "boolean":
        return Choice(**options, options=shape.get("enum", ["yes", "no"]))
    if shape.get("type") == "array":
        listed = shape["items"].get("enum")
        return Choices(**options, options=listed) if listed else CommaList(**options)
    return Control(**options, exact=name.endswith("queue"))


def _placeholders(kind: str, plan: models.Plan) -> dict[str, str]:
    """Defaults that depend on the plan's settings."""
    settings = with_defaults("settings", plan.settings)
    queue, executor = settings["default_queue"], settings["executors"][0]
    edge = "EdgeExecutor" in executor
    return {
        "settings": {"version": "{}.{}".format(*KNOWN[-1]), "executors": "CeleryExecutor"},
        "worker": {"queues": "every queue" if edge else queue, "concurrency": "8" if edge else "16"},
        "dag": {name: str(settings[f"{name}_per_dag"]) for name in ("max_active_runs", "max_active_tasks")},
        "task": {"queue": queue, "executor": executor, "duration": "5m assumed"},
    }.get(kind, {})


class RevisionForm(forms.Form):
    """Carries the revision that the user saw, so that a stale change can be refused."""

    use_required_attribute = False
    base = forms.IntegerField(widget=forms.HiddenInput, min_value=0, max_value=2**31 - 1)


class PartForm(RevisionForm):
    def __init__(self, posted: Any, plan: models.Plan, kind: str, current: Data, adding: bool) -> None:
        super().__init__(posted, initial={"base": plan.revision})
        self.kind, self.current, self.adding = kind, current, adding
        placeholders = _placeholders(kind, plan)
        self.controls = {name: _control(name, spec, placeholders.get(name)) for name, spec in _properties(kind).items()}
        if kind == "task" and not adding:
            del self.controls["dag_id"]
        self.suggestions = {
            name: usable(plan, name) for name in SUGGESTED if name in self.controls and kind in ("task", "backfill")
        }
        for name, control in self.controls.items():
            if name in self.suggestions:
                control.attrs["list"] = f"known-{name}"
            self.fields.update(control.fields())
            self.initial = {**self.initial, **control.show(current.get(name, UNSET))}

    def common(self) -> list[forms.BoundField]:
        return self._bound([name for name in COMMON[self.kind] if name in self.controls])

    def folded(self) -> list[forms.BoundField]:
        return self._bound([name for name in self.controls if name not in COMMON[self.kind]])

    def unfolded(self) -> bool:
        return any(field.errors or field.value() for field in self.folded())

    def _bound(self, names: list[str]) -> list[forms.BoundField]:
        return [self[field] for name in names for field in self.controls[name].fields()]

    def part(self) -> Data:
        """What was typed. A field that was left alone keeps its stored value, to the letter."""
        data = {name: value for name, value in self.current.items() if name in self.controls}
        for name, control in self.controls.items():
            typed = {field: self.cleaned_data[field] for field in control.fields()}
            if self.adding or typed != {field: self.initial[field] for field in typed}:
                data[name] = control.read(typed)
        return {name: value for name, value in data.items() if value is not UNSET}

    def add_problems(self, problems: list[Problem]) -> None:
        for problem in problems:
            control = self.controls.get(str(problem.location[0])) if problem.location else None
            self.add_error(control.field_for(problem.location[1:]) if control else None, problem.message)
