"""Plotly figures as plain data. `charts.js` adds the page's colours, by the `tone` of each trace."""

import textwrap
from datetime import UTC, datetime
from html import escape
from typing import Any

import numpy as np

from planner.alerts.ages import levels_at
from planner.alerts.model import Alert
from planner.store import models
from planner.wording import resource_name

MOST_BARS = 8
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


def _bars(
    description: str, names: list[str], traces: list[dict[str, Any]], x_title: str, row_height: int = 34, **layout: Any
) -> Figure:
    """Horizontal bars, the first name at the top."""
    rows = list(range(len(names)))
    return figure(
        description,
        [{"type": "bar", "orientation": "h", "y": rows} | trace for trace in traces],
        xaxis={"title": {"text": x_title}, "rangemode": "tozero"},
        yaxis={
            "autorange": "reversed",
            "tickvals": rows,
            "ticktext": [label(name[:40]) for name in names],
            "zeroline": False,
        },
        height=110 + row_height * len(names),
        showlegend=True,
        **layout,
    )


def forecast_waits(waits: list[dict[str, Any]], state: str) -> Figure | None:
    own = [wait for wait in waits if wait["state"] == state and not wait["never_started"]][:MOST_BARS]
    if not own:
        return None
    unit, size = unit_for(max(wait["p95_range_s"][1] for wait in own))
    above, below = (
        [max(sign * (w["p95_range_s"][side] - w["p95_s"]), 0) / size for w in own] for side, sign in ((1, 1), (0, -1))
    )
    traces: list[dict[str, Any]] = [
        {
            "name": "forecast p95",
            "x": [w["p95_s"] / size for w in own],
            "error_x": {"array": above, "arrayminus": below, "color": "#888"},
        }
    ]
    if any(wait["observed"] for wait in own):
        traces.append(
            {
                "name": "observed p95",
                "tone": "edge",
                "x": [w["observed"] and w["observed"]["p95_s"] / size for w in own],
            }
        )
    names = [resource_name(state, wait["resource"]) for wait in own]
    return _bars(f"Waits in {state}", names, traces, f"wait in {state}, {unit}")


def side_by_side(waits: list[dict[str, Any]]) -> Figure | None:
    own = [w for w in waits if w["plan"] and w["scenario"] and not w["plan"]["never_started"]][:MOST_BARS]
    if not own:
        return None
    unit, size = unit_for(max(wait[side]["p95_s"] for wait in own for side in ("plan", "scenario")))
    traces = [
        {"name": side, "tone": tone, "x": [w[side]["p95_s"] / size for w in own]}
        for side, tone in (("plan", "edge"), ("scenario", "accent"))
    ]
    return _bars(
        "Waits in the plan and the scenario",
        [resource_name(w["state"], w["resource"]) for w in own],
        traces,
        f"p95 wait, {unit}",
    )


def use_by_hour(rows: list[dict[str, Any]], start: str) -> Figure:
    first = datetime.fromisoformat(start).timestamp()
    trace = {
        "type": "heatmap",
        "x": [moment(first + 3600 * hour + 1800) for hour in range(len(rows[0]["shares"]))],
        "y": [label(resource_name(row["state"], row["resource"])) for row in rows],
        "z": [row["shares"] for row in rows],
        "zmin": 0,
        "zmax": 1,
        "ygap": 2,
        "showscale": False,  # Plotly's colour bar sets a style attribute, which the content security policy refuses.
        "hovertemplate": "%{y}<br>%{x|%a %H}:00, %{z:.0%} in use<extra></extra>",
    }
    return figure(
        "Share of slots in use by hour",
        [trace],
        yaxis={"autorange": "reversed", "type": "category"},
        height=130 + 24 * len(rows),
    )


def timeline(run: dict[str, Any]) -> Figure:
    unit, size = unit_for(max(times[-1] for times in run["times"]))
    traces = [
        {
            "name": name,
            "tone": tone,
            "base": [t[n] / size for t in run["times"]],
            "x": [(t[n + 1] - t[n]) / size for t in run["times"]],
        }
        for n, (name, tone) in enumerate((("scheduled", "warn"), ("queued", "doubt"), ("running", "accent")))
    ]
    return _bars(
        "Timeline of one run",
        run["names"],
        traces,
        f"{unit} after it is due",
        barmode="overlay",
        row_height=22,
    )


def ages(alert: Alert, series: list[list[float]]) -> Figure:
    times, readings = series
    steps = np.arange(times[0] // 900 * 900, times[-1] + 900, 900)
    levels = levels_at(alert, steps)[:2]
    turns = np.union1d(np.flatnonzero(np.diff(levels).any(axis=0)) + 1, [0, len(steps) - 1])
    top = 1.3 * float(levels.max())
    unit, size = unit_for(top)
    traces: list[dict[str, Any]] = [
        {
            "name": "oldest wait",
            "x": list(map(moment, times)),
            "y": [age / size for age in readings],
            "fill": "tozeroy",
            "line": {"width": 1, "shape": "hv"},
        }
    ]
    for name, tone, own in zip(("warn", "page"), ("warn", "bad"), levels, strict=True):
        traces.append(
            {
                "name": name,
                "tone": tone,
                "x": list(map(moment, steps[turns])),
                "y": (own[turns] / size).tolist(),
                "line": {"shape": "hv", "width": 1.5},
            }
        )
    y_axis = {"title": {"text": f"age, {unit}"}, "range": [0, top / size]}
    return figure(
        "Age of the oldest wait, against the thresholds", [t | {"mode": "lines"} for t in traces], yaxis=y_axis
    )


def pages(result: dict[str, Any]) -> Figure:
    rows = result["comparison"]
    traces = [
        {
            "mode": "markers",
            "name": row["rules"],
            "x": [start[:19] for start in row["paged_at"]],
            "y": [n] * len(row["paged_at"]),
            "tone": "edge" if n else "accent",
        }
        for n, row in enumerate(rows)
    ]
    x_axis = {"type": "date", "range": [end[:19] for end in result["replayed"]], "title": {"text": "UTC"}}
    y_axis = {
        "range": [len(rows) - 0.5, -0.5],
        "tickvals": list(range(len(rows))),
        "ticktext": ["<br>".join(textwrap.wrap(row["rules"], 34, break_on_hyphens=False)) for row in rows],
        "zeroline": False,
    }
    return figure(
        "When each set of rules would have paged",
        traces,
        xaxis=x_axis,
        yaxis=y_axis,
        showlegend=False,
        height=80 + 36 * len(rows),
    )
