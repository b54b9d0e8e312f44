"""Forms for the parts of a plan, laid out from the plan schema."""

from typing import NamedTuple

from django import forms
from django.http import QueryDict

from planner.plan import schema
from planner.plan.parts import KINDS, OWN_SETTINGS, Data, with_defaults
from planner.store import models
from planner.web.forms.choose_control import control_for
from planner.web.forms.field_specs import FieldSpec, field_specs
from planner.web.forms.options import BoundControl, SchemaForm
from planner.web.forms.plans import NEWEST_VERSION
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
# The folds that follow "More fields", which has all that is not listed here.
FOLDS: dict[str, dict[str, tuple[str, ...]]] = {
    "settings": {
        "Triggerers": ("triggerers", "triggerer_capacity", "triggerer_queues"),
        "Teams": ("teams",),
        "Files that do not load": ("import_errors",),
    },
    "pool": {"Resizing on a schedule": ("policies",)},
    "dag": {
        "Dates": ("start_date", "end_date", "timezone", "catchup", "phase", "data_intervals", "triggered_at"),
        "Assets": ("assets", "waits_for_assets", "batch_asset_events", "producer_teams"),
    },
    "task": {
        "Mapping and loops": (
            "map_count",
            "map_spread",
            "max_active_tis_per_dag",
            "max_active_tis_per_dagrun",
            "max_iterations",
            "iterations",
        ),
        "Waits, triggers and assets": (
            "sensor",
            "waits_for",
            "execution_delta",
            "execution_date_fn",
            "if_awaited_fails",
            "timeout",
            "triggers",
            "outlets",
        ),
        "Branches and earlier runs": ("branch", "branch_rate", "depends_on_past", "wait_for_downstream"),
        "Retries": (
            "retries",
            "retry_delay",
            "retry_backoff",
            "max_retry_delay",
            "retry_jitter",
            "retry_style",
            "retry_on",
            "failures",
        ),
    },
}

# In the forms of tasks and backfills, these suggest the names that the plan has.
SUGGESTED = ("pool", "queue", "dag_id", "executor")


class Fold(NamedTuple):
    title: str
    starts_open: bool
    controls: list[BoundControl]


def _specs(kind: str, adding: bool) -> dict[str, FieldSpec]:
    if kind == "settings":
        specs = {name: spec for name, spec in field_specs(schema.Plan).items() if name in OWN_SETTINGS}
        specs["name"] = FieldSpec(required=True)
        return specs | field_specs(schema.Airflow)
    not_offered = ("tasks", *schema.OBSERVED_FIELDS)
    specs = {name: spec for name, spec in field_specs(KINDS[kind].schema).items() if name not in not_offered}
    if kind == "task" and adding:
        return {"dag_id": FieldSpec(required=True)} | specs
    return specs


def _placeholders(kind: str, plan: models.Plan) -> dict[str, str]:
    """Defaults that the schema cannot give, mostly because they depend on the plan's settings."""
    settings = with_defaults("settings", plan.settings)
    queue = settings["default_queue"]
    executor = settings["executors"][0]
    match kind:
        case "settings":
            return {"version": NEWEST_VERSION, "executors": "CeleryExecutor"}
        case "worker" if "EdgeExecutor" in executor:
            return {"queues": "every queue", "concurrency": "8"}
        case "worker":
            return {"queues": queue, "concurrency": "16"}
        case "dag":
            return {
                "max_active_runs": str(settings["max_active_runs_per_dag"]),
                "max_active_tasks": str(settings["max_active_tasks_per_dag"]),
            }
        case "task":
            return {"queue": queue, "executor": executor, "duration": "5m assumed", "retry_delay": "5m"}
    return {}


class RevisionForm(forms.Form):
    """Carries the revision that the user saw, so that a stale change can be refused."""

    use_required_attribute = False
    base = forms.IntegerField(widget=forms.HiddenInput, min_value=0, max_value=2**31 - 1)


class PartForm(RevisionForm, SchemaForm):
    def __init__(self, posted: QueryDict | None, plan: models.Plan, kind: str, current: Data, adding: bool) -> None:
        super().__init__(posted, initial={"base": plan.revision})
        self.kind = kind
        placeholders = _placeholders(kind, plan)
        controls = {}
        for name, spec in _specs(kind, adding).items():
            controls[name] = control_for(name, spec, placeholders.get(name, ""))
        self.suggestions: dict[str, list[str]] = {}
        if kind in ("task", "backfill"):
            self.suggestions = {name: usable(plan, name) for name in SUGGESTED if name in controls}
        for name in self.suggestions:
            controls[name].attrs["list"] = f"known-{name}"
        self.add_controls(controls, current)

    def typed(self, keep_untouched: bool = False) -> Data:
        data = super().typed(keep_untouched)
        if keep_untouched:
            data |= {name: self.current[name] for name in schema.OBSERVED_FIELDS if name in self.current}
        return data

    def common(self) -> list[BoundControl]:
        return self.laid_out([name for name in COMMON[self.kind] if name in self.controls])

    def folded(self) -> list[Fold]:
        named_folds = FOLDS.get(self.kind, {})
        placed = set(COMMON[self.kind]).union(*named_folds.values())
        names_by_title = {"More fields": [name for name in self.controls if name not in placed]}
        names_by_title |= {title: list(names) for title, names in named_folds.items()}
        folds = []
        for title, names in names_by_title.items():
            if names:
                starts_open = any(self._has_value_or_error(name) for name in names)
                folds.append(Fold(title, starts_open, self.laid_out(names)))
        return folds

    def _has_value_or_error(self, name: str) -> bool:
        return any(self[field].errors or self[field].value() for field in self.controls[name].fields())
