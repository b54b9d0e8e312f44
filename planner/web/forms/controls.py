"""How each kind of plan field is typed in. Controls only convert text; the plan schema validates.

A control stands for one field of the plan, and may need several form fields. `show` turns the plan's value into what
those form fields hold, and `read` turns what was submitted back into a value.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from django import forms

from planner.plan.showing import written

# A field that is left blank. It differs from None, which some fields use for "not known".
UNSET = object()
# By the name of the form field: text, a checkbox's state, or a list of choices.
FormValues = dict[str, Any]


@dataclass
class Control:
    """A line of text, and the base of the other controls."""

    name: str
    label: str
    help: str = ""
    placeholder: str = ""
    required: bool = False
    keeps_spaces: bool = False
    attrs: dict[str, str] = field(default_factory=dict)

    def fields(self) -> dict[str, forms.Field]:
        return {self.name: self.text_field(forms.TextInput(self.text_attrs()))}

    def text_attrs(self, **extra: str) -> dict[str, str]:
        return {"placeholder": self.placeholder, "autocomplete": "off"} | self.attrs | extra

    def text_field(self, widget: forms.Widget, label: str = "", help_text: str = "") -> forms.Field:
        return forms.CharField(
            required=self.required,
            strip=False,
            widget=widget,
            label=label or self.label,
            help_text=help_text or self.help,
        )

    def as_text(self, value: object) -> str:
        if value is UNSET or value is None:
            return ""
        if isinstance(value, str):
            return value
        return written(self.name, value)

    def show(self, value: object) -> FormValues:
        return {self.name: self.as_text(value)}

    def read(self, submitted: FormValues) -> object:
        text = submitted[self.name]
        if not self.keeps_spaces:
            text = text.strip()
        return text or UNSET

    def field_for(self, location: tuple[str | int, ...]) -> str:
        """The form field beside which to show a problem at this place within the value."""
        return self.name

    def rows(self) -> list[list[str]]:
        """The names of the form fields, as they are laid out."""
        return [list(self.fields())]

    def make_room(self, value: object, posted: Mapping[str, object]) -> None:
        """Only a table grows with its value."""


class Checkbox(Control):
    def fields(self) -> dict[str, forms.Field]:
        return {self.name: forms.BooleanField(required=False, label=self.label, help_text=self.help)}

    def show(self, value: object) -> FormValues:
        return {self.name: value is True}

    def read(self, submitted: FormValues) -> object:
        return submitted[self.name]


@dataclass
class Dropdown(Control):
    """Its blank choice stands for the default, which is the placeholder."""

    options: list[str] = field(default_factory=list)

    def fields(self) -> dict[str, forms.Field]:
        blank = f"{self.placeholder} (default)" if self.placeholder else "Not set"
        choices = [("", blank)]
        choices += [(option, option) for option in self.options if option != self.placeholder]
        widget = forms.Select(self.attrs, choices)
        return {self.name: forms.CharField(required=False, label=self.label, help_text=self.help, widget=widget)}

    def show(self, value: object) -> FormValues:
        text = self.as_text(value)
        return {self.name: "" if text == self.placeholder else text}


@dataclass
class CheckboxList(Control):
    options: list[str] = field(default_factory=list)

    def fields(self) -> dict[str, forms.Field]:
        checkboxes = forms.MultipleChoiceField(
            choices=[(option, option) for option in self.options],
            required=False,
            label=self.label,
            help_text=self.help,
            widget=forms.CheckboxSelectMultiple,
        )
        return {self.name: checkboxes}

    def show(self, value: object) -> FormValues:
        return {self.name: value if isinstance(value, list) else []}

    def read(self, submitted: FormValues) -> object:
        return submitted[self.name]


class CommaList(Control):
    def show(self, value: object) -> FormValues:
        if value in (UNSET, None, []):
            return {self.name: ""}
        return {self.name: written(self.name, value, quoted=False)}

    def read(self, submitted: FormValues) -> object:
        items = [item.strip() for item in submitted[self.name].split(",")]
        return [item for item in items if item] or UNSET


class QueueList(Control):
    """A worker group's queues, or a tick to say that they are not known."""

    def fields(self) -> dict[str, forms.Field]:
        queues = self.text_field(
            forms.Textarea(self.text_attrs(rows="3")),
            help_text="One on each line, or separated by commas as for -q. Case and spaces matter.",
        )
        unknown = forms.BooleanField(
            required=False,
            label="Its queues are not known",
            help_text="Tasks that may depend on this group are then reported as unknown.",
        )
        return {self.name: queues, "queues_unknown": unknown}

    def show(self, value: object) -> FormValues:
        lines = "\r\n".join(map(str, value)) if isinstance(value, list) else ""
        return {self.name: lines, "queues_unknown": value is None}

    def read(self, submitted: FormValues) -> object:
        names = []
        for line in submitted[self.name].splitlines():
            # The spaces around a name stay, because Celery keeps them too.
            names += [name for name in line.split(",") if name.strip()]
        if names:
            return names
        return None if submitted["queues_unknown"] else UNSET


class Duration(Control):
    """A fixed length of time, or a median and a p95."""

    def fields(self) -> dict[str, forms.Field]:
        median = self.text_field(forms.TextInput(self.text_attrs()), help_text="The median, such as 90s, 5m or 1h30m.")
        p95 = self.text_field(
            forms.TextInput(self.text_attrs(placeholder="the same")),
            label="Duration p95",
            help_text="Only if the duration varies.",
        )
        return {self.name: median, "duration_p95": p95}

    def show(self, value: object) -> FormValues:
        if isinstance(value, dict):
            return {self.name: self.as_text(value.get("median")), "duration_p95": self.as_text(value.get("p95"))}
        return {self.name: self.as_text(value), "duration_p95": ""}

    def read(self, submitted: FormValues) -> object:
        median = submitted[self.name].strip()
        p95 = submitted["duration_p95"].strip()
        if p95:
            return {"median": median or p95, "p95": p95}
        return median or UNSET


class TextArea(Control):
    def fields(self) -> dict[str, forms.Field]:
        attrs = self.text_attrs(rows="4") | {"class": "code"}
        return {self.name: self.text_field(forms.Textarea(attrs))}


class Password(Control):
    def fields(self) -> dict[str, forms.Field]:
        attrs = self.text_attrs(autocomplete="new-password")
        return {self.name: self.text_field(forms.PasswordInput(attrs))}
