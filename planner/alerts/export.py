"""Alerts in each format that they can be exported in."""

import csv
import io

from pydantic_core import to_json

from planner.alerts import prometheus, sql
from planner.alerts.model import Levels, Suggestions
from planner.limits.versions import behaviour_of
from planner.wording import spreadsheet_text

# Each format's media type and file ending.
FORMATS = {
    "prometheus": ("application/yaml", ".rules.yaml"),
    "sql": ("application/sql", ".sql"),
    "json": ("application/json", ".json"),
    "csv": ("text/csv", ".csv"),
}


def export(suggestions: Suggestions, form: str, plan: str, version: str | None, waiting_url: str = "") -> str:
    if form == "prometheus":
        return prometheus.rules_file(suggestions, plan, waiting_url)
    if form == "sql":
        return sql.query(suggestions, behaviour_of(version)[0])
    return to_json(suggestions.as_json(), indent=2).decode() if form == "json" else _table(suggestions)


def _table(suggestions: Suggestions) -> str:
    levels = ("warn_after_s", "page_after_s", "no_progress_after_s")
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(["state", "resource", "window", "timezone", *levels, "basis", "samples", "reason"])
    for alert in suggestions.alerts:
        rows: list[tuple[str, Levels]] = [("", alert), *((str(window), window) for window in alert.windows)]
        for window, own in rows:
            row = [alert.state, alert.resource, window, alert.timezone, *(getattr(own, name) for name in levels)]
            writer.writerow(map(spreadsheet_text, [*row, alert.basis, alert.samples, alert.reason]))
    return out.getvalue()
