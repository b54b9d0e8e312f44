"""Plotly figures as plain data. `charts.js` adds the page's colours, by the `tone` of each trace."""

from datetime import UTC, datetime
from html import escape
from typing import Any

from planner.store import models

Figure = dict[str, Any]


def label(name: str) -> str:
    """Plotly reads some HTML in labels."""
    return escape(name, quote=False).replace("%{", "%\u200b{")


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S")


def unit_for(longest: float) -> tuple[str, int]:
    return ("hours", 3600) if longest > 4 * 3600 else ("minutes", 60) if longest > 240 else ("seconds", 1)


def figure(description: str, traces: list[dict[str, Any]], y_title: str = "", **layout: Any) -> Figure:
    axes = {
        "xaxis": {"type": "date", "title": {"text": "UTC"}},
        "yaxis": {"title": {"text": y_title}, "rangemode": "tozero"},
    }
    return {"description": description, "data": traces, "layout": axes | layout}


def observed_waits(waits: models.ObservedWait) -> Figure:
    unit, size = unit_for(waits.longest)
    times = [moment(point[0]) for point in waits.series]
    traces: list[dict[str, Any]] = [
        {
            "name": name,
            "tone": tone,
            "x": times,
            "y": [round(point[column] / size, 2) for point in waits.series],
            "type": "bar",
        }
        for name, column, tone in (("longest", 3, "edge"), ("p95", 2, "warn"), ("median", 1, "accent"))
    ]
    for trace in traces:
        trace["width"] = waits.step * 900
    return figure(
        f"Waits in {waits.state} over time", traces, f"wait, {unit}", barmode="overlay", hovermode="x unified"
    )
