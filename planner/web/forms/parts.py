"""Forms for the parts of a plan, laid out from the plan schema."""

from typing import Any

from django import forms

from planner.limits.versions import KNOWN
from planner.plan import schema
from planner.plan.parts import KINDS, OWN_SETTINGS, Data, with_defaults
from planner.store import models
from planner.web.forms.controls import control_for
from planner.web.forms.options import Laid, SchemaForm, properties_of
from planner.web.suggestions import usable

# These are in view from the start; a part's other fields are folded away.
COMMON = {
    "settings": ("name", "version", "executors", "parallelism", "schedulers", "false_pages_per_week"),
    "pool": ("name", "slots", "include_deferred"),
    "worker": ("name", "queues", "concurrency", "replicas", "max_replicas"),
    "dag": ("dag_id", "owner", "schedule", "max_active_runs", "max_active_tasks", "paused"),
    "task": ("dag_id", "task_id", "pool", "pool_slots", "queue", "upstream", "duration"),
    "backfill": ("dag_id", "runs", "max_active_runs", "start"),
    "dependency": ("name", "max_concurrency", "rate_limit"),
    "alert_override": ("state", "resource", "warn_after", "page_after", "no_progress_after", "at_all_times", "reason"),
    "incident": ("name", "start", "end"),
    "waiver": ("rule", "resource", "reason", "until"),
}
SUGGESTED = ("pool", "queue", "dag_id", "executor")


def _properties(kind: str) -> dict[str, Any]:
    if kind == "settings":
        own = {name: spec for name, spec in properties_of(schema.Plan).items() if name in OWN_SETTINGS}
        return own | {"name": {"required": True}} | properties_of(schema.Airflow)
    own = {name: spec for name, spec in properties_of(KINDS[kind].schema).items() if name != "tasks"}
    return {"dag_id": {"required": True}} | own if kind == "task" else own


def _placeholders(kind: str, plan: models.Plan) -> dict[str, str]:
    """Defaults that depend on the plan's settings."""
    settings = with_defaults("settings", plan.settings)
    queue, executor = settings["default_queue"], settings["executors"][0]
    edge = "EdgeExecutor" in executor
    return {
        "settings": {"version": "{}.{}".format(*KNOWN[-1]), "executors": "CeleryExecutor"},
        "worker": {"queues": "every queue" if edge else queue, "concurrency": "8" if edge else "16"},
        "dag": {name: str(settings[f"{name}_per_dag"]) for name in ("max_active_runs", "max_active_tasks")},
        "task": {"queue": queue, "executor": executor, "duration": "5m assumed", "retry_delay": "5m"},
    }.get(kind, {})


class RevisionForm(forms.Form):
    """Carries the revision that the user saw, so that a stale change can be refused."""

    use_required_attribute = False
    base = forms.IntegerField(widget=forms.HiddenInput, min_value=0, max_value=2**31 - 1)


class PartForm(RevisionForm, SchemaForm):
    def __init__(self, posted: Any, plan: models.Plan, kind: str, current: Data, adding: bool) -> None:
        super().__init__(posted, initial={"base": plan.revision})
        self.kind = kind
        placeholders = _placeholders(kind, plan)
        self.controls = {
            name: control_for(name, spec, placeholders.get(name)) for name, spec in _properties(kind).items()
        }
        if kind == "task" and not adding:
            del self.controls["dag_id"]
        self.suggestions = {
            name: usable(plan, name) for name in SUGGESTED if name in self.controls and kind in ("task", "backfill")
        }
        for name, control in self.controls.items():
            if name in self.suggestions:
                control.attrs["list"] = f"known-{name}"
        self.lay_out(self.controls, current)

    def common(self) -> list[Laid]:
        return self.laid_out([name for name in COMMON[self.kind] if name in self.controls])

    def folded(self) -> list[tuple[str, bool, list[Laid]]]:
        """Each fold's title, whether it starts open, and its fields."""
        rest = [name for name in self.controls if name not in COMMON[self.kind]]
        retries = [name for name in rest if "retr" in name or name == "failures"]
        folds = {"More fields": [name for name in rest if name not in retries], "Retries": retries}
        return [(title, self._in_use(names), self.laid_out(names)) for title, names in folds.items() if names]

    def _in_use(self, names: list[str]) -> bool:
        return any(
            self[field].errors or self[field].value() for name in names for field in self.controls[name].fields()
        )
