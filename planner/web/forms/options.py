"""Forms laid out from a schema, which is also their only validator."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from django import forms
from pydantic import TypeAdapter

from planner.plan.parts import Data
from planner.plan.problems import BadInput
from planner.plan.read import fill_defaults
from planner.web.forms.controls import UNSET, Control, control_for


@cache
def properties_of(part: type) -> dict[str, Any]:
    """Each field's JSON schema, with references followed and `required` added."""
    described = TypeAdapter(part).json_schema()

    def resolved(spec: Any) -> Any:
        if isinstance(spec, dict) and "$ref" in spec:
            return resolved(described["$defs"][spec["$ref"].rpartition("/")[2]])
        if isinstance(spec, dict):
            return {key: resolved(value) for key, value in spec.items()}
        return list(map(resolved, spec)) if isinstance(spec, list) else spec

    required = described.get("required", ())
    return {name: resolved(spec) | {"required": name in required} for name, spec in described["properties"].items()}


class Laid(NamedTuple):
    control: Control
    rows: list[list[forms.BoundField]]


class SchemaForm(forms.Form):
    use_required_attribute = False

    def lay_out(self, controls: dict[str, Control], current: Data) -> None:
        self.controls, self.current = controls, current
        for name, control in controls.items():
            control.size_for(current.get(name), self.data)
            self.fields.update(control.fields())
            self.initial = {**self.initial, **control.show(current.get(name, UNSET))}

    def laid_out(self, names: list[str] | None = None) -> list[Laid]:
        controls = [self.controls[name] for name in names or self.controls]
        return [Laid(control, [[self[field] for field in row] for row in control.rows()]) for control in controls]

    def typed(self, keep_untouched: bool = False) -> Data:
        data = {name: value for name, value in self.current.items() if name in self.controls}
        for name, control in self.controls.items():
            typed = {field: self.cleaned_data[field] for field in control.fields()}
            if not keep_untouched or typed != {field: self.initial.get(field, "") for field in typed}:
                data[name] = control.read(typed)
        return {name: value for name, value in data.items() if value is not UNSET}

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Put the problems of bad input beside their fields."""
        try:
            yield
        except BadInput as error:
            for problem in error.problems:
                control = self.controls.get(str(problem.location[0])) if problem.location else None
                self.add_error(control.field_for(problem.location[1:]) if control else None, problem.message)


class OptionsForm(SchemaForm):
    def __init__(self, options: type, posted: Any, current: Data) -> None:
        super().__init__(posted)
        self.schema = options
        self.lay_out({name: control_for(name, spec) for name, spec in properties_of(options).items()}, current)

    def options(self) -> Data | None:
        """The valid options with their defaults, or None."""
        with self.catching():
            return fill_defaults(self.schema, self.typed()) if self.is_valid() else None
        return None
