"""How each kind of plan field is typed in. Controls only convert text; the plan schema validates."""

from dataclasses import dataclass, field
from typing import Any

from django import forms

from planner.web.diffs import written

UNSET: Any = object()
Typed = dict[str, Any]


@dataclass
class Control:
    """A line of text, and the base of the other controls."""

    name: str
    label: str
    help: str = ""
    placeholder: str = ""
    required: bool = False
    exact: bool = False  # Spaces at the ends are kept.
    attrs: dict[str, str] = field(default_factory=dict)

    def fields(self) -> dict[str, forms.Field]:
        return {self.name: self.text_field(forms.TextInput)}

    def text_field(self, widget: Any, **overrides: str) -> forms.Field:
        attrs = {
            "placeholder": overrides.pop("placeholder", self.placeholder),
            "autocomplete": "off",
        } | self.attrs
        options: dict[str, Any] = {"label": self.label, "help_text": self.help} | overrides
        return forms.CharField(required=self.required, strip=False, widget=widget(attrs), **options)

    def show(self, value: Any) -> Typed:
        if value is UNSET or value is None:
            return {self.name: ""}
        return {self.name: value if isinstance(value, str) else written(self.name, value)}

    def read(self, typed: Typed) -> Any:
        return (typed[self.name] if self.exact else typed[self.name].strip()) or UNSET

    def field_for(self, location: tuple[str | int, ...]) -> str:
        return self.name


class Flag(Control):
    def fields(self) -> dict[str, forms.Field]:
        return {self.name: forms.BooleanField(required=False, label=self.label, help_text=self.help)}

    def show(self, value: Any) -> Typed:
        return {self.name: value is True}

    def read(self, typed: Typed) -> Any:
        return typed[self.name]


@dataclass
class Choice(Control):
    options: list[str] = field(default_factory=list)

    def fields(self) -> dict[str, forms.Field]:
        blank = f"{self.placeholder} (default)" if self.placeholder else "Not set"
        choices = [("", blank), *((option, option) for option in self.options if option != self.placeholder)]
        widget = forms.Select(choices=choices)
        return {self.name: forms.CharField(required=False, label=self.label, help_text=self.help, widget=widget)}

    def show(self, value: Any) -> Typed:
        return super().show(UNSET if value == self.placeholder else value)


class Choices(Choice):
    def fields(self) -> dict[str, forms.Field]:
        choices = [(option, option) for option in self.options]
        return {
            self.name: forms.MultipleChoiceField(
                choices=choices,
                required=False,
                label=self.label,
                help_text=self.help,
                widget=forms.CheckboxSelectMultiple,
            )
        }

    def show(self, value: Any) -> Typed:
        return {self.name: value if isinstance(value, list) else []}

    def read(self, typed: Typed) -> Any:
        return typed[self.name]


class CommaList(Control):
    def show(self, value: Any) -> Typed:
        return {self.name: ", ".join(map(str, value)) if isinstance(value, list) else ""}

    def read(self, typed: Typed) -> Any:
        return [item.strip() for item in typed[self.name].split(",") if item.strip()] or UNSET


class Queues(Control):
    def fields(self) -> dict[str, forms.Field]:
        help_text = "One on each line, or with commas as for -q. Case and spaces count."
        return {
            self.name: self.text_field(lambda attrs: forms.Textarea(attrs | {"rows": "3"}), help_text=help_text),
            "queues_unknown": forms.BooleanField(
                required=False,
                label="Its queues are not known",
                help_text="Tasks that need it are then unknown.",
            ),
        }

    def show(self, value: Any) -> Typed:
        lines = "\r\n".join(map(str, value)) if isinstance(value, list) else ""
        return {self.name: lines, "queues_unknown": value is None}

    def read(self, typed: Typed) -> Any:
        names = [name for line in typed[self.name].splitlines() for name in line.split(",") if name.strip()]
        return names or (None if typed["queues_unknown"] else UNSET)


class Spread(Control):
    def fields(self) -> dict[str, forms.Field]:
        return {
            self.name: self.text_field(forms.TextInput, help_text="The median, such as 90s, 5m or 1h30m."),
            "duration_p95": self.text_field(
                forms.TextInput, label="Duration p95", help_text="If it varies.", placeholder="the same"
            ),
        }

    def show(self, value: Any) -> Typed:
        if isinstance(value, dict):
            return super().show(value.get("median")) | {"duration_p95": super().show(value.get("p95"))[self.name]}
        return super().show(value) | {"duration_p95": ""}

    def read(self, typed: Typed) -> Any:
        median, p95 = typed[self.name].strip(), typed["duration_p95"].strip()
        return {"median": median or p95, "p95": p95} if p95 else median or UNSET
