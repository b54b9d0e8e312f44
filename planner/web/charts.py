"""Plotly figures as plain data. `charts.js` adds the page's colours, by the `tone` of each trace."""

import textwrap
from datetime import UTC, datetime
from html import escape
from typing import Any, NamedTuple, TypedDict

import numpy as np

from planner.alerts.ages import levels_at
from planner.alerts.model import Alert
from planner.store import models
from planner.wording import resource_name

MOST_BARS = 8
HOUR = 3600
QUARTER_HOUR = 900

Trace = dict[str, object]
# Part of a job's result, as it is stored.
Stored = dict[str, Any]


class Figure(TypedDict):
    description: str  # For screen readers.
    data: list[Trace]
    layout: dict[str, object]


class Unit(NamedTuple):
    name: str
    seconds: int


def _unit_for(longest: float) -> Unit:
    if longest > 4 * HOUR:
        return Unit("hours", HOUR)
    if longest > 4 * 60:
        return Unit("minutes", 60)
    return Unit("seconds", 1)


def _label(name: str) -> str:
    """Plotly reads some HTML in labels, and takes %{ for the start of a template."""
    return escape(name, quote=False).replace("%{", "%\u200b{")


def _date(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).strftime("%Y-%m-%d %H:%M:%S")


def _without_zone(iso_time: str) -> str:
    return iso_time[: len("2000-01-01T00:00:00")]


def _figure(description: str, traces: list[Trace], y_title: str = "", **layout: object) -> Figure:
    """Its x axis is time, unless the layout says otherwise."""
    axes = {
        "xaxis": {"type": "date", "title": {"text": "UTC"}},
        "yaxis": {"title": {"text": y_title}, "rangemode": "tozero"},
    }
    return Figure(description=description, data=traces, layout={**axes, **layout})


def _bars(
    description: str, names: list[str], traces: list[Trace], x_title: str, row_height: int = 34, **layout: str
) -> Figure:
    """Horizontal bars, the first name at the top."""
    rows = list(range(len(names)))
    return _figure(
        description,
        [{"type": "bar", "orientation": "h", "y": rows, **trace} for trace in traces],
        xaxis={"title": {"text": x_title}, "rangemode": "tozero"},
        yaxis={
            "autorange": "reversed",
            "tickvals": rows,
            "ticktext": [_label(name[:40]) for name in names],
            "zeroline": False,
        },
        height=110 + row_height * len(names),
        showlegend=True,
        **layout,
    )


def observed_waits(waits: models.ObservedWait) -> Figure:
    unit = _unit_for(waits.longest)
    times = [_date(point[0]) for point in waits.series]
    bar_width_ms = waits.step * 900  # Nine tenths of a step.

    def bars(name: str, column: int, tone: str) -> Trace:
        heights = [round(point[column] / unit.seconds, 2) for point in waits.series]
        return {"name": name, "tone": tone, "x": times, "y": heights, "type": "bar", "width": bar_width_ms}

    # The tallest come first, so that the others are drawn over them.
    traces = [bars("longest", 3, "edge"), bars("p95", 2, "warn"), bars("median", 1, "accent")]
    return _figure(
        f"Waits in {waits.state} over time", traces, f"wait, {unit.name}", barmode="overlay", hovermode="x unified"
    )


def forecast_waits(waits: list[Stored], state: str) -> Figure | None:
    drawn = [wait for wait in waits if wait["state"] == state and not wait["never_started"]][:MOST_BARS]
    if not drawn:
        return None
    unit = _unit_for(max(wait["p95_range_s"][1] for wait in drawn))
    forecast: list[float] = []
    above: list[float] = []
    below: list[float] = []
    observed: list[float | None] = []
    for wait in drawn:
        low, high = wait["p95_range_s"]
        forecast.append(wait["p95_s"] / unit.seconds)
        above.append(max(high - wait["p95_s"], 0) / unit.seconds)
        below.append(max(wait["p95_s"] - low, 0) / unit.seconds)
        observed.append(wait["observed"]["p95_s"] / unit.seconds if wait["observed"] else None)
    error_bars = {"array": above, "arrayminus": below, "color": "#888"}
    traces: list[Trace] = [{"name": "forecast p95", "x": forecast, "error_x": error_bars}]
    if any(p95 is not None for p95 in observed):
        traces.append({"name": "observed p95", "tone": "edge", "x": observed})
    names = [resource_name(state, wait["resource"]) for wait in drawn]
    return _bars(f"Waits in {state}", names, traces, f"wait in {state}, {unit.name}")


def side_by_side(waits: list[Stored]) -> Figure | None:
    in_both = [wait for wait in waits if wait["plan"] and wait["scenario"]]
    drawn = [wait for wait in in_both if not wait["plan"]["never_started"]][:MOST_BARS]
    if not drawn:
        return None
    in_plan = [wait["plan"]["p95_s"] for wait in drawn]
    in_scenario = [wait["scenario"]["p95_s"] for wait in drawn]
    unit = _unit_for(max(in_plan + in_scenario))
    traces: list[Trace] = [
        {"name": "plan", "tone": "edge", "x": [p95 / unit.seconds for p95 in in_plan]},
        {"name": "scenario", "tone": "accent", "x": [p95 / unit.seconds for p95 in in_scenario]},
    ]
    names = [resource_name(wait["state"], wait["resource"]) for wait in drawn]
    return _bars("Waits in the plan and the scenario", names, traces, f"p95 wait, {unit.name}")


def use_by_hour(rows: list[Stored], start: str) -> Figure:
    middle_of_first_hour = datetime.fromisoformat(start).timestamp() + HOUR / 2
    hours = len(rows[0]["shares"])
    trace: Trace = {
        "type": "heatmap",
        "x": [_date(middle_of_first_hour + hour * HOUR) for hour in range(hours)],
        "y": [_label(resource_name(row["state"], row["resource"])) for row in rows],
        "z": [row["shares"] for row in rows],
        "zmin": 0,
        "zmax": 1,
        "ygap": 2,
        "showscale": False,  # Plotly's colour bar sets a style attribute, which the content security policy refuses.
        "hovertemplate": "%{y}<br>%{x|%a %H}:00, %{z:.0%} in use<extra></extra>",
    }
    return _figure(
        "Share of slots in use by hour",
        [trace],
        yaxis={"autorange": "reversed", "type": "category"},
        height=130 + 24 * len(rows),
    )


def timeline(run: Stored) -> Figure:
    """Each task of the run has four times: when it was scheduled, queued, started and finished."""
    unit = _unit_for(max(times[-1] for times in run["times"]))

    def bars(state: str, column: int, tone: str) -> Trace:
        starts = [times[column] / unit.seconds for times in run["times"]]
        lengths = [(times[column + 1] - times[column]) / unit.seconds for times in run["times"]]
        return {"name": state, "tone": tone, "base": starts, "x": lengths}

    traces = [bars("scheduled", 0, "warn"), bars("queued", 1, "doubt"), bars("running", 2, "accent")]
    x_title = f"{unit.name} after it is due"
    return _bars("Timeline of one run", run["names"], traces, x_title, row_height=22, barmode="overlay")


def ages(alert: Alert, series: list[list[float]]) -> Figure:
    times, oldest_waits = series
    steps = np.arange(times[0] // QUARTER_HOUR * QUARTER_HOUR, times[-1] + QUARTER_HOUR, QUARTER_HOUR)
    thresholds = levels_at(alert, steps)[:2]
    warn, page = thresholds
    # A threshold only changes at the edge of a busy window, so its line needs a point there and at each end.
    changes = np.flatnonzero(np.diff(thresholds).any(axis=0)) + 1
    corners = np.union1d(changes, [0, len(steps) - 1])
    top = 1.3 * float(thresholds.max())
    unit = _unit_for(top)

    def threshold_line(name: str, seconds: np.ndarray, tone: str) -> Trace:
        return {
            "name": name,
            "tone": tone,
            "x": [_date(step) for step in steps[corners]],
            "y": (seconds[corners] / unit.seconds).tolist(),
            "line": {"shape": "hv", "width": 1.5},
            "mode": "lines",
        }

    waits: Trace = {
        "name": "oldest wait",
        "x": [_date(time) for time in times],
        "y": [age / unit.seconds for age in oldest_waits],
        "fill": "tozeroy",
        "line": {"width": 1, "shape": "hv"},
        "mode": "lines",
    }
    return _figure(
        "Age of the oldest wait, against the thresholds",
        [waits, threshold_line("warn", warn, "warn"), threshold_line("page", page, "bad")],
        yaxis={"title": {"text": f"age, {unit.name}"}, "range": [0, top / unit.seconds]},
    )


def pages(replay: Stored) -> Figure:
    """A row of dots for each set of rules. The first is the suggested set."""
    rule_sets = replay["comparison"]
    traces: list[Trace] = []
    labels = []
    for row, rule_set in enumerate(rule_sets):
        times = [_without_zone(time) for time in rule_set["paged_at"]]
        tone = "accent" if row == 0 else "edge"
        traces.append({"mode": "markers", "name": rule_set["rules"], "x": times, "y": [row] * len(times), "tone": tone})
        labels.append("<br>".join(textwrap.wrap(rule_set["rules"], 34, break_on_hyphens=False)))
    period = [_without_zone(time) for time in replay["replayed"]]
    return _figure(
        "When each set of rules would have paged",
        traces,
        xaxis={"type": "date", "range": period, "title": {"text": "UTC"}},
        yaxis={
            "range": [len(rule_sets) - 0.5, -0.5],
            "tickvals": list(range(len(rule_sets))),
            "ticktext": labels,
            "zeroline": False,
        },
        showlegend=False,
        height=80 + 36 * len(rule_sets),
    )
