"""Controls for fields whose entries have fields of their own, such as a task's failures."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from django import forms

from planner.web.forms.controls import UNSET, Control, FormValues

BLANK_ROWS = 2
MOST_ROWS = 200


@dataclass
class TableControl(Control):
    """A row for each entry, and blank rows to add more."""

    columns: list[Control] = field(default_factory=list)
    single: bool = False  # The value is one entry, not a list.
    row_count: int = 1
    filled_rows: list[int] = field(default_factory=list)  # The row of each entry that `read` found.
    is_table = True

    def make_room(self, value: object, posted: Mapping[str, object]) -> None:
        if self.single:
            return
        needed = len(value) if isinstance(value, list) else 0
        for row in range(needed, MOST_ROWS):
            if any(posted.get(self._cell_name(row, column.name)) for column in self.columns):
                needed = row + 1
        self.row_count = needed + BLANK_ROWS

    def _cell_name(self, row: int, column_name: str) -> str:
        return f"{self.name}-{row}-{column_name}"

    def _cells(self, row: int) -> dict[str, Control]:
        cells = {}
        for column in self.columns:
            attrs = {"aria-label": f"{self.label} {row + 1}: {column.label}"}
            cells[column.name] = replace(column, name=self._cell_name(row, column.name), attrs=attrs)
        return cells

    def rows(self) -> list[list[str]]:
        return [[self._cell_name(row, column.name) for column in self.columns] for row in range(self.row_count)]

    def fields(self) -> dict[str, forms.Field]:
        fields: dict[str, forms.Field] = {}
        for row in range(self.row_count):
            for cell in self._cells(row).values():
                fields |= cell.fields()
        return fields

    def show(self, value: object) -> FormValues:
        listed = value if isinstance(value, list) else [value]
        entries = [entry for entry in listed if isinstance(entry, dict)]
        shown: FormValues = {}
        for row in range(self.row_count):
            entry = entries[row] if row < len(entries) else {}
            for name, cell in self._cells(row).items():
                shown |= cell.show(entry.get(name, UNSET))
        return shown

    def read(self, submitted: FormValues) -> object:
        entries = []
        self.filled_rows = []
        for row in range(self.row_count):
            values = {name: cell.read(submitted) for name, cell in self._cells(row).items()}
            entry = {name: value for name, value in values.items() if value is not UNSET}
            if entry:
                entries.append(entry)
                self.filled_rows.append(row)
        if not entries:
            return UNSET
        return entries[0] if self.single else entries

    def field_for(self, location: tuple[str | int, ...]) -> str:
        row = 0
        if location and isinstance(location[0], int) and self.filled_rows:
            row = self.filled_rows[location[0]]
        names = [column.name for column in self.columns]
        for step in location:
            if step in names:
                return self._cell_name(row, str(step))
        return self._cell_name(row, names[0])


class RetryConditions(TableControl):
    def fields(self) -> dict[str, forms.Field]:
        label = "Use the preset instead of these rows: retry 429 and 5xx, but not other 4xx or errors in the code"
        return super().fields() | {"retry_preset": forms.BooleanField(required=False, label=label)}

    def show(self, value: object) -> FormValues:
        return super().show(value) | {"retry_preset": False}

    def read(self, submitted: FormValues) -> object:
        if submitted["retry_preset"]:
            return "preset"
        return super().read(submitted)
