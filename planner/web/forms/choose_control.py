"""Which control each field gets."""

from collections.abc import Callable
from functools import partial

from planner.plan.showing import written
from planner.web.forms import controls
from planner.web.forms.controls import Control
from planner.web.forms.field_specs import FieldSpec
from planner.web.forms.table_controls import RetryConditions, TableControl

# Any other field is labelled with its name.
LABELS = {
    "dag_id": "DAG id",
    "version": "Airflow version",
    "partial": "Incomplete lists",
    "sla": "SLA",
    "execution_date_fn": "A function picks the run",
    "url": "URL",
    "retry_on": "Retry conditions",
}
BY_NAME: dict[str, type[Control]] = {"queues": controls.QueueList, "duration": controls.Duration}
BY_FORMAT: dict[str, type[Control]] = {"password": controls.Password, "textarea": controls.TextArea}
# A space at either end is part of the value, in a field whose name ends like this.
KEEPING_SPACES = ("queue", "resource", "password")


def control_for(name: str, spec: FieldSpec, placeholder: str = "", in_table: bool = False) -> Control:
    if not placeholder and spec.default not in (None, ""):
        placeholder = written(name, spec.default)
    make = _constructor(name, spec, in_table)
    return make(
        name=name,
        label=LABELS.get(name, name.replace("_", " ").capitalize()),
        help="" if in_table else spec.description,
        placeholder=placeholder,
        required=spec.required,
    )


def _constructor(name: str, spec: FieldSpec, in_table: bool) -> Callable[..., Control]:
    if name in BY_NAME:
        return BY_NAME[name]
    if spec.columns:
        return _table(name, spec)
    if spec.json_type == "boolean":
        return _yes_or_no(spec, in_table)
    if spec.json_type == "array":
        return partial(controls.CheckboxList, options=spec.choices) if spec.choices else controls.CommaList
    if spec.choices:
        return partial(controls.Dropdown, options=spec.choices)
    return partial(BY_FORMAT.get(spec.format, Control), keeps_spaces=name.endswith(KEEPING_SPACES))


def _table(name: str, spec: FieldSpec) -> Callable[..., Control]:
    columns = [control_for(column, column_spec, in_table=True) for column, column_spec in spec.columns.items()]
    table = RetryConditions if name == "retry_on" else TableControl
    return partial(table, columns=columns, single=spec.json_type == "object")


def _yes_or_no(spec: FieldSpec, in_table: bool) -> Callable[..., Control]:
    # A checkbox cannot be left blank, so it only suits a field for which blank and "no" mean the same.
    if spec.has_alternatives or spec.default or in_table:
        return partial(controls.Dropdown, options=["yes", "no"])
    return controls.Checkbox
