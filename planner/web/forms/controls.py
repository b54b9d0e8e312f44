"""How each kind of plan field is typed in. Controls only convert text; the plan schema validates."""

from dataclasses import dataclass, field
from typing import Any

from django import forms

from planner.plan.showing import written

UNSET: Any = object()
Typed = dict[str, Any]
LABELS = {
    "dag_id": "DAG id",
    "version": "Airflow version",
    "partial": "Incomplete lists",
    "url": "URL",
    "retry_on": "Retry conditions",
}
BLANK_ROWS, MOST_ROWS = 2, 200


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

    def rows(self) -> list[list[str]]:
        return [list(self.fields())]

    def size_for(self, value: Any, posted: Any) -> None:
        """Only a table has a size."""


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
        widget = forms.Select(self.attrs, choices)
        return {self.name: forms.CharField(required=False, label=self.label, help_text=self.help, widget=widget)}

    def show(self, value: Any) -> Typed:
        shown = super().show(value)
        return {self.name: ""} if shown[self.name] == self.placeholder else shown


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
        return {self.name: written(self.name, value, quoted=False) if value not in (UNSET, None, []) else ""}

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


class Paragraphs(Control):
    def fields(self) -> dict[str, forms.Field]:
        return {self.name: self.text_field(lambda attrs: forms.Textarea(attrs | {"rows": "4", "class": "code"}))}


class Password(Control):
    def fields(self) -> dict[str, forms.Field]:
        return {self.name: self.text_field(lambda attrs: forms.PasswordInput(attrs | {"autocomplete": "new-password"}))}


@dataclass
class Table(Control):
    """A list of entries, a row each, with blank rows to add more. `single` is for one entry and no list."""

    columns: dict[str, Any] = field(default_factory=dict)
    single: bool = False
    size: int = 1
    filled: list[int] = field(default_factory=list)
    is_table = True

    def size_for(self, value: Any, posted: Any) -> None:
        stored = len(value) if isinstance(value, list) else 0
        typed = (row + 1 for row in range(MOST_ROWS) if any(posted.get(f"{self.name}-{row}-{c}") for c in self.columns))
        self.size = 1 if self.single else max([stored, *typed]) + BLANK_ROWS

    def _cells(self, row: int) -> dict[str, Control]:
        cells = {name: control_for(name, spec | {"required": False}, cell=True) for name, spec in self.columns.items()}
        for name, cell in cells.items():
            cell.name = f"{self.name}-{row}-{name}"
            cell.attrs["aria-label"] = f"{self.label} {row + 1}: {cell.label}"
        return cells

    def rows(self) -> list[list[str]]:
        return [[cell.name for cell in self._cells(row).values()] for row in range(self.size)]

    def fields(self) -> dict[str, forms.Field]:
        return {
            n: f for row in range(self.size) for cell in self._cells(row).values() for n, f in cell.fields().items()
        }

    def show(self, value: Any) -> Typed:
        entries = [entry for entry in (value if isinstance(value, list) else [value]) if isinstance(entry, dict)]
        typed: Typed = {}
        for row, entry in enumerate(entries + [{}] * (self.size - len(entries))):
            for name, cell in self._cells(row).items():
                typed |= cell.show(entry.get(name, UNSET))
        return typed

    def read(self, typed: Typed) -> Any:
        rows = [{name: cell.read(typed) for name, cell in self._cells(row).items()} for row in range(self.size)]
        stated = [{name: value for name, value in row.items() if value is not UNSET} for row in rows]
        self.filled = [row for row, entry in enumerate(stated) if entry]
        entries = [entry for entry in stated if entry]
        return UNSET if not entries else entries[0] if self.single else entries

    def field_for(self, location: tuple[str | int, ...]) -> str:
        row = self.filled[location[0]] if location and isinstance(location[0], int) and self.filled else 0
        return (
            f"{self.name}-{row}-{next((step for step in location if step in self.columns), next(iter(self.columns)))}"
        )


class RetryConditions(Table):
    def fields(self) -> dict[str, forms.Field]:
        label = "Use the preset in place of these rows: retry 429 and 5xx, but not other 4xx or errors in the code"
        return super().fields() | {"retry_preset": forms.BooleanField(required=False, label=label)}

    def show(self, value: Any) -> Typed:
        return super().show(value) | {"retry_preset": False}

    def read(self, typed: Typed) -> Any:
        return "preset" if typed["retry_preset"] else super().read(typed)


def control_for(name: str, spec: dict[str, Any], placeholder: str | None = None, cell: bool = False) -> Control:
    """The control for a field, from its JSON schema."""
    shape = spec.get("anyOf", [spec])[0]
    item = shape.get("items", {})
    item = item.get("anyOf", [item])[0]
    default = spec.get("default")
    options: dict[str, Any] = {
        "name": name,
        "label": LABELS.get(name, name.replace("_", " ").capitalize()),
        "help": "" if cell else spec.get("description", ""),
        "placeholder": placeholder or ("" if default in (None, "") else written(name, default)),
        "required": spec.get("required", False),
    }
    if special := {"queues": Queues, "duration": Spread}.get(name):
        return special(**options)
    if columns := shape.get("properties") or item.get("properties"):
        return (RetryConditions if name == "retry_on" else Table)(
            **options, columns=columns, single="properties" in shape
        )
    if spec.get("type") == "boolean" and not cell and not default:
        return Flag(**options)
    if "enum" in shape or shape.get("type") == "boolean":
        return Choice(**options, options=shape.get("enum", ["yes", "no"]))
    if shape.get("type") == "array":
        return Choices(**options, options=item["enum"]) if "enum" in item else CommaList(**options)
    kind = {"password": Password, "textarea": Paragraphs}.get(shape.get("format"), Control)
    return kind(**options, exact=name.endswith(("queue", "resource", "password")))
