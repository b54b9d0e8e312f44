"""Forms laid out from a schema, which is also their only validator."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from django import forms
from django.http import QueryDict

from planner.plan.parts import Data
from planner.plan.problems import BadInput, Problem
from planner.plan.read import fill_defaults
from planner.web.forms.choose_control import control_for
from planner.web.forms.controls import UNSET, Control
from planner.web.forms.field_specs import field_specs


class BoundControl(NamedTuple):
    control: Control
    rows: list[list[forms.BoundField]]


class SchemaForm(forms.Form):
    use_required_attribute = False

    def add_controls(self, controls: dict[str, Control], current: Data) -> None:
        self.controls = controls
        self.current = current
        for name, control in controls.items():
            value = current.get(name, UNSET)
            control.make_room(value, self.data)
            self.fields.update(control.fields())
            self.initial = {**self.initial, **control.show(value)}

    def laid_out(self, names: list[str] | None = None) -> list[BoundControl]:
        bound = []
        for name in names or self.controls:
            control = self.controls[name]
            rows = [[self[field] for field in row] for row in control.rows()]
            bound.append(BoundControl(control, rows))
        return bound

    def typed(self, keep_untouched: bool = False) -> Data:
        """The values that were typed. With `keep_untouched`, a field that nobody edited keeps its stored value."""
        data = {name: value for name, value in self.current.items() if name in self.controls}
        for name, control in self.controls.items():
            submitted = {field: self.cleaned_data[field] for field in control.fields()}
            shown = {field: self.initial.get(field, "") for field in submitted}
            if keep_untouched and submitted == shown:
                continue
            data[name] = control.read(submitted)
        return {name: value for name, value in data.items() if value is not UNSET}

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Put the problems of bad input beside their fields."""
        try:
            yield
        except BadInput as error:
            for problem in error.problems:
                self.add_error(self._field_with(problem), problem.message)

    def _field_with(self, problem: Problem) -> str | None:
        """None if the problem belongs to the whole form."""
        if not problem.location:
            return None
        control = self.controls.get(str(problem.location[0]))
        return control.field_for(problem.location[1:]) if control else None


class OptionsForm(SchemaForm):
    def __init__(self, options: type, posted: QueryDict | None, current: Data) -> None:
        super().__init__(posted)
        self.schema = options
        controls = {name: control_for(name, spec) for name, spec in field_specs(options).items()}
        self.add_controls(controls, current)

    def options(self) -> Data | None:
        """The valid options with their defaults, or None."""
        with self.catching():
            return fill_defaults(self.schema, self.typed()) if self.is_valid() else None
        return None
