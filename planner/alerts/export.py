"""Alerts in each format that they can be exported in."""

import csv
import io
from typing import NamedTuple

from pydantic_core import to_json

from planner.alerts import prometheus, sql
from planner.alerts.model import Alert, Levels, Suggestions
from planner.limits.database import task_instance_table
from planner.serializing import as_json
from planner.wording import spreadsheet_text


class Format(NamedTuple):
    media_type: str
    file_ending: str


FORMATS = {
    "prometheus": Format("application/yaml", ".rules.yaml"),
    "sql": Format("application/sql", ".sql"),
    "json": Format("application/json", ".json"),
    "csv": Format("text/csv", ".csv"),
}
LEVEL_COLUMNS = ("warn_after_s", "page_after_s", "no_progress_after_s")
CSV_HEADER = ("state", "resource", "window", "timezone", *LEVEL_COLUMNS, "basis", "samples", "reason")


def export(suggestions: Suggestions, form: str, plan: str, version: str | None, waiting_url: str = "") -> str:
    if form == "prometheus":
        return prometheus.rules_file(suggestions, plan, waiting_url)
    if form == "sql":
        return sql.query(suggestions, task_instance_table(version))
    if form == "json":
        return to_json(as_json(suggestions), indent=2).decode()
    return _csv(suggestions)


def _csv(suggestions: Suggestions) -> str:
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(CSV_HEADER)
    for alert in suggestions.alerts:
        writer.writerow(_csv_row(alert, "", alert))
        for window in alert.windows:
            writer.writerow(_csv_row(alert, str(window), window))
    return out.getvalue()


def _csv_row(alert: Alert, window: str, levels: Levels) -> list[object]:
    thresholds = (levels.warn_after_s, levels.page_after_s, levels.no_progress_after_s)
    cells = (alert.state, alert.resource, window, alert.timezone, *thresholds, alert.basis, alert.samples, alert.reason)
    return [spreadsheet_text(cell) for cell in cells]
