"""Thresholds learnt from history, within a budget of false pages for the whole deployment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

import numpy as np
import polars as pl

from planner.alerts.ages import STEP, Waits, local_minutes, polls, waits_by_resource
from planner.alerts.model import LEAST_PAGE, LEAST_STALL, LEAST_WARN, WARN_CEILING, Alert, Levels, Window
from planner.alerts.windows import SLOT_MINUTES, SLOTS, busy_windows, segment_of_slots
from planner.history import attempts
from planner.plan.schema import Plan
from planner.wording import count, span

Basis = Literal["history", "forecast"]
TAIL_DAYS = 7
LEAST_MARGIN, MARGIN_ON_LITTLE, FORECAST_MARGIN = 1.1, 2, 1.5
FEW_SAMPLES, FEW_DAYS = 100, 7
# A day whose worst wait is this many times that of any other day is taken for an incident.
OUTLIER = 3
FITTED_DAYS, CHART_POINTS = 91, 700


@dataclass
class Fit:
    alert: Alert
    series: list[list[float]]  # Times, and the greatest age from each to the next.


@dataclass
class _Resource:
    waits: Waits
    timezone: str
    first_weekday: int
    ages: Any  # The greatest in each quarter hour of each local day.
    stalls: Any
    series: list[list[float]]
    left_out: list[str]
    windows: list[Window] = field(default_factory=list)


def fit(history: pl.DataFrame, plan: Plan, zones: Mapping[Any, str], basis: Basis = "history") -> list[Fit]:
    first, last = attempts.earliest_time(history), attempts.latest_time(history)
    if first is None or last is None:
        return []
    times = polls(max(first, last - FITTED_DAYS * 86400), last)
    incidents = [(i.start.timestamp(), i.end.timestamp()) for i in plan.incidents] if basis == "history" else []
    every = [own for waits in waits_by_resource(history) if len((own := waits.only(waits.end >= times[0])).end)]
    days = (times[-1] - times[0]) / 86400
    suspects = _unmarked_incidents(every, incidents, int(plan.false_pages_per_week * days / 14))
    resources = [
        _observe(waits, times, zones.get((waits.state, waits.resource), "UTC"), incidents, suspects) for waits in every
    ]
    resources = [resource for resource in resources if len(resource.waits.end)]
    for resource in resources:
        resource.windows = busy_windows(resource.ages, resource.first_weekday)
    # Each busy window, and the rest of the day, has an age rule and a no-progress rule that can page.
    # Rules often fire together and many rest on a floor, so an equal share for each leaves most weeks within budget.
    rules = sum(2 * (len(own.windows) + 1) for own in resources if np.nanmax(own.ages) > LEAST_STALL / 2)
    each = plan.false_pages_per_week / max(rules, 1)
    return [
        Fit(_alert(resource, each, days, basis, plan.false_pages_per_week), resource.series) for resource in resources
    ]


def _outside(waits: Waits, incidents: list[tuple[float, float]]) -> Any:
    kept = np.ones(len(waits.end), bool)
    for start, end in incidents:
        kept &= (waits.end < start) | (waits.begin > end)
    return kept


def _unmarked_incidents(every: list[Waits], marked: list[tuple[float, float]], most: int) -> list[tuple[float, float]]:
    """Days that stand far above all others. As each would be a false page, the budget limits how many are left out."""
    suspects: list[tuple[float, float]] = []
    while len(suspects) < min(most, 10):
        worst = (float(OUTLIER), 0.0, 0.0)
        for waits in every:
            own = waits.only(waits.served & _outside(waits, marked + suspects))
            lengths = own.end - own.begin
            if len(lengths) and lengths.max() > LEAST_PAGE:
                near = abs(own.begin - own.begin[lengths.argmax()]) < 43200
                usual = max(lengths[~near].max(initial=0), LEAST_PAGE / OUTLIER)
                unusual = near & (lengths > usual)
                if unusual.any():
                    worst = max(worst, (lengths.max() / usual, own.begin[unusual].min(), own.end[unusual].max()))
        if worst[0] <= OUTLIER:
            break
        suspects.append(worst[1:])
    return suspects


def _observe(
    waits: Waits, times: Any, timezone: str, marked: list[tuple[float, float]], suspects: list[tuple[float, float]]
) -> _Resource:
    every = -(-len(times) // CHART_POINTS)
    series = [
        times[::every].tolist(),
        np.maximum.reduceat(waits.gauges(times)[0], np.arange(0, len(times), every)).round().tolist(),
    ]
    in_incident, in_suspect = ~_outside(waits, marked), ~_outside(waits, suspects)
    notes = {
        "that never started": ~waits.served,
        "in marked incidents": in_incident,
        "in what looks like an incident on "
        + ", ".join(f"{datetime.fromtimestamp(s[0], UTC):%d %b}" for s in suspects): in_suspect,
    }
    normal = waits.only(waits.served & ~in_incident & ~in_suspect)
    # Ages are read as each wait ends too, so that a peak between two polls is not missed.
    moments = np.append(times, (normal.end - 1e-3)[normal.end - normal.begin > STEP / 10]).clip(times[0])
    slots = local_minutes(moments, timezone) // SLOT_MINUTES
    first_day = slots.min() // SLOTS
    peaks = np.full((2, (slots.max() // SLOTS - first_day + 1) * SLOTS), np.nan)
    for row, readings in zip(peaks, normal.gauges(moments), strict=True):
        np.fmax.at(row, slots - first_day * SLOTS, readings)
    left_out = [f"{count(which.sum(), 'wait')} {why}" for why, which in notes.items() if which.any()]
    return _Resource(
        normal, timezone, int(first_day % 7), peaks[0].reshape(-1, SLOTS), peaks[1].reshape(-1, SLOTS), series, left_out
    )


def beyond_the_worst(daily: Any, days_a_week: int, pages_a_week: float) -> float:
    """The level that daily peaks like these pass that rarely, if their tail is exponential."""
    peaks = np.sort(daily)[::-1]
    if len(peaks) < 4:
        return MARGIN_ON_LITTLE * peaks.max(initial=0)
    tail = min(TAIL_DAYS, len(peaks) - 1)
    scale = (peaks[:tail] - peaks[tail]).mean()
    rarity = days_a_week * (tail + 1) / (len(peaks) + 1) / pages_a_week
    # This form, in place of a logarithm, allows for the scale being an estimate itself.
    return max(peaks[tail] + scale * tail * (max(rarity, 1) ** (1 / tail) - 1), LEAST_MARGIN * peaks[0])


def _levels(resource: _Resource, inside: Any, days_a_week: int, pages: float, margin: float) -> dict[str, Any]:
    def daily(peaks: Any) -> Any:
        own = np.where(inside & ~np.isnan(peaks), peaks, -1).max(axis=1)
        return own[own >= 0]

    ages, stalls = daily(resource.ages), daily(resource.stalls)
    page = max(margin * beyond_the_worst(ages, days_a_week, pages), LEAST_PAGE)
    least = LEAST_STALL * (MARGIN_ON_LITTLE if margin > 1 or len(resource.ages) < FEW_DAYS else 1)
    stall = max(margin * beyond_the_worst(stalls, days_a_week, pages), least)
    worst = float(ages.max(initial=0))
    return {
        "warn_after_s": round(max(min(margin * LEAST_MARGIN * worst, max(WARN_CEILING * page, worst)), LEAST_WARN)),
        "page_after_s": round(page),
        "no_progress_after_s": round(stall) if stall < page else None,
        "normal_wait_s": round(worst, 1),
    }


def _alert(resource: _Resource, pages: float, days: float, basis: Basis, budget: float) -> Alert:
    segments = segment_of_slots(resource.windows, len(resource.ages), resource.first_weekday)
    margin, waits = FORECAST_MARGIN if basis == "forecast" else 1, resource.waits
    alert = Alert(
        state=waits.state,
        resource=waits.resource,
        basis=basis,
        samples=len(waits.end),
        few_samples=bool(len(waits.end) < FEW_SAMPLES or days < FEW_DAYS - 1),
        timezone=resource.timezone,
        windows=resource.windows,
        reason="",
        **_levels(resource, segments == 0, 7, pages, margin),
    )
    for number, window in enumerate(alert.windows, 1):
        vars(window).update(_levels(resource, segments == number, len(window.days), pages, margin))
    alert.reason = " ".join(_reasons(alert, resource, days, budget))
    return alert


def _reasons(alert: Alert, resource: _Resource, days: float, budget: float) -> list[str]:
    source = "of history" if alert.basis == "history" else f"of a forecast, with {FORECAST_MARGIN} times the margin"
    outside = " outside the busy windows" if alert.windows else ""
    reasons = [
        f"In {count(alert.samples, 'wait')} over {span(days * 86400, 1)} {source}, the longest{outside} was "
        f"{span(alert.normal_wait_s)}."
    ]
    reasons += [f"It was {span(window.normal_wait_s)} {window} ({alert.timezone})." for window in alert.windows]
    reasons.append(
        f"Paging starts where the daily peaks make a false page rare enough for a budget of {budget:g} a week in all."
    )
    if _is_throttle(alert, resource.waits):
        reasons.append("Long waits are usual here while work keeps moving, so rely on the no-progress rule.")
    if resource.left_out:
        reasons.append(f"Left out: {'; '.join(resource.left_out)}.")
    return reasons + ["These samples are few, so expect to revise it."] * alert.few_samples


def _is_throttle(alert: Alert, waits: Waits) -> bool:
    busiest: Levels = max([alert, *alert.windows], key=lambda level: level.page_after_s)
    return bool(
        busiest.no_progress_after_s
        and np.median(waits.end - waits.begin) > max(busiest.no_progress_after_s, LEAST_PAGE)
    )
