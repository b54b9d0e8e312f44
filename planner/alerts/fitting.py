"""Thresholds learnt from history, within a budget of false pages for the whole deployment."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from math import ceil

import numpy as np
import polars as pl

from planner.alerts.ages import STEP, Floats, Ints, Mask, Waits, local_minutes, polls, waits_by_resource
from planner.alerts.incidents import Period, touching, unmarked_incidents
from planner.alerts.model import LEAST_PAGE, LEAST_STALL, LEAST_WARN, WARN_CEILING, Alert, Basis, Key, Levels, Window
from planner.alerts.windows import SLOT_MINUTES, SLOTS, busy_windows, segment_of_slots
from planner.history import attempts
from planner.plan.schema import Plan
from planner.wording import count, span

DAY = 86400
FITTED_DAYS = 91
TAIL_DAYS = 7  # How many of the highest daily peaks give the shape of the tail.
# Factors on the worst wait seen: always, with too little to fit a tail to, and for simulated waits.
LEAST_MARGIN = 1.1
MARGIN_ON_LITTLE = 2
FORECAST_MARGIN = 1.5
FEW_SAMPLES = 100
FEW_DAYS = 7
CHART_POINTS = 700


@dataclass
class Fit:
    alert: Alert
    series: list[list[float]]  # Times, and the greatest age from each to the next.


@dataclass
class _Observed:
    """What the gauges of one pool or queue read, incidents aside."""

    waits: Waits
    timezone: str
    first_weekday: int
    ages: Floats  # The greatest in each quarter hour (column) of each local day (row), or NaN.
    stalls: Floats  # The same, for the time with work waiting and no start.
    windows: list[Window]
    series: list[list[float]]
    left_out: list[str]  # For the reason: the waits that were not used, and why.


@dataclass
class _Terms:
    """What the fits of all pools and queues share."""

    basis: Basis
    days: float
    budget: float  # False pages a week, for the whole deployment.
    pages_for_each_rule: float

    @property
    def margin(self) -> float:
        return FORECAST_MARGIN if self.basis == "forecast" else 1


def fit(history: pl.DataFrame, plan: Plan, zones: Mapping[Key, str], basis: Basis = "history") -> list[Fit]:
    first = attempts.earliest_time(history)
    last = attempts.latest_time(history)
    if first is None or last is None:
        return []
    times = polls(max(first, last - FITTED_DAYS * DAY), last)
    days = (times[-1] - times[0]) / DAY
    budget = plan.false_pages_per_week
    recent = _waits_since(history, times[0])
    marked = []
    if basis == "history":
        marked = [Period(incident.start.timestamp(), incident.end.timestamp()) for incident in plan.incidents]
    # Each day that is wrongly left out would be a false page, so they may use up only half of the budget.
    suspected = unmarked_incidents(recent, marked, most=int(budget * days / 14))

    resources = []
    for waits in recent:
        observed = _observe(waits, times, zones.get(waits.key, "UTC"), marked, suspected)
        if observed:
            resources.append(observed)
    # Rules often fire together and many rest on a floor, so an equal share for each leaves most weeks within budget.
    rules = sum(_rules_that_can_page(observed) for observed in resources)
    terms = _Terms(basis, days, budget, pages_for_each_rule=budget / max(rules, 1))
    return [Fit(_alert(observed, terms), observed.series) for observed in resources]


def _waits_since(history: pl.DataFrame, start: float) -> list[Waits]:
    found = []
    for waits in waits_by_resource(history):
        recent = waits.only(waits.end >= start)
        if recent.count:
            found.append(recent)
    return found


def _rules_that_can_page(observed: _Observed) -> int:
    """Each busy window, and the rest of the day, has an age rule and a no-progress rule."""
    if np.nanmax(observed.ages) <= LEAST_STALL / 2:
        return 0
    return 2 * (len(observed.windows) + 1)


def _observe(
    waits: Waits, times: Floats, timezone: str, marked: list[Period], suspected: list[Period]
) -> _Observed | None:
    """None if no normal wait is left to learn from."""
    in_marked = touching(waits, marked)
    in_suspected = touching(waits, suspected)
    normal = waits.only(waits.served & ~in_marked & ~in_suspected)
    if not normal.count:
        return None
    left_out = []
    if not waits.served.all():
        left_out.append(f"{count((~waits.served).sum(), 'wait')} that never ended in a start")
    if in_marked.any():
        left_out.append(f"{count(in_marked.sum(), 'wait')} in marked incidents")
    if in_suspected.any():
        dates = ", ".join(f"{datetime.fromtimestamp(period.start, UTC):%d %b}" for period in suspected)
        left_out.append(f"{count(in_suspected.sum(), 'wait')} in what looks like an incident on {dates}")

    # Ages are read as each wait ends too, so that a peak between two polls is not missed.
    endings = normal.end[normal.lengths > STEP / 10] - 1e-3
    moments = np.append(times, endings).clip(times[0])
    slots = local_minutes(moments, timezone) // SLOT_MINUTES
    first_day = int(slots.min() // SLOTS)
    slots -= first_day * SLOTS
    ages, stalls = normal.gauges(moments)
    peak_ages = _peaks_by_day(slots, ages)
    return _Observed(
        waits=normal,
        timezone=timezone,
        first_weekday=first_day % 7,
        ages=peak_ages,
        stalls=_peaks_by_day(slots, stalls),
        windows=busy_windows(peak_ages, first_day % 7),
        series=_chart_series(waits, times),
        left_out=left_out,
    )


def _peaks_by_day(slots: Ints, readings: Floats) -> Floats:
    days = slots.max() // SLOTS + 1
    peaks = np.full(days * SLOTS, np.nan)
    np.fmax.at(peaks, slots, readings)
    return peaks.reshape(days, SLOTS)


def _chart_series(waits: Waits, times: Floats) -> list[list[float]]:
    firsts = np.arange(0, len(times), ceil(len(times) / CHART_POINTS))
    ages, _ = waits.gauges(times)
    return [times[firsts].tolist(), np.maximum.reduceat(ages, firsts).round().tolist()]


def beyond_the_worst(daily: Floats, days_a_week: int, pages_a_week: float) -> float:
    """The level that daily peaks like these pass that rarely, if their tail is exponential."""
    peaks = np.sort(daily)[::-1]
    if len(peaks) < 4:
        return MARGIN_ON_LITTLE * peaks.max(initial=0)
    tail = min(TAIL_DAYS, len(peaks) - 1)
    scale = (peaks[:tail] - peaks[tail]).mean()
    rarity = days_a_week * (tail + 1) / (len(peaks) + 1) / pages_a_week
    # This form, in place of a logarithm, allows for the scale being an estimate itself.
    level = peaks[tail] + scale * tail * (max(rarity, 1) ** (1 / tail) - 1)
    return max(level, LEAST_MARGIN * peaks[0])


def _daily_peaks(peaks: Floats, inside: Mask) -> Floats:
    """The greatest of each day within these quarter hours. A day with no reading in them is left out."""
    daily = np.where(inside & ~np.isnan(peaks), peaks, -1).max(axis=1)
    return daily[daily >= 0]


def _levels(observed: _Observed, inside: Mask, days_a_week: int, terms: _Terms) -> Levels:
    ages = _daily_peaks(observed.ages, inside)
    stalls = _daily_peaks(observed.stalls, inside)
    page = max(terms.margin * beyond_the_worst(ages, days_a_week, terms.pages_for_each_rule), LEAST_PAGE)
    least_stall = LEAST_STALL
    if terms.basis == "forecast" or len(observed.ages) < FEW_DAYS:
        least_stall *= MARGIN_ON_LITTLE
    stall = max(terms.margin * beyond_the_worst(stalls, days_a_week, terms.pages_for_each_rule), least_stall)
    worst = float(ages.max(initial=0))
    # A warning comes well before the page, but never for a wait that was seen to be normal.
    latest_warn = max(WARN_CEILING * page, worst)
    warn = max(min(terms.margin * LEAST_MARGIN * worst, latest_warn), LEAST_WARN)
    return Levels(
        warn_after_s=round(warn),
        page_after_s=round(page),
        no_progress_after_s=round(stall) if stall < page else None,
        normal_wait_s=round(worst, 1),
    )


def _alert(observed: _Observed, terms: _Terms) -> Alert:
    segments = segment_of_slots(observed.windows, len(observed.ages), observed.first_weekday)
    windows = []
    for number, window in enumerate(observed.windows, 1):
        levels = _levels(observed, segments == number, len(window.days), terms)
        windows.append(replace(window, **vars(levels)))
    at_other_times = _levels(observed, segments == 0, 7, terms)
    waits = observed.waits
    alert = Alert(
        state=waits.state,
        resource=waits.resource,
        basis=terms.basis,
        samples=waits.count,
        few_samples=bool(waits.count < FEW_SAMPLES or terms.days < FEW_DAYS - 1),
        timezone=observed.timezone,
        windows=windows,
        reason="",
        **vars(at_other_times),
    )
    alert.reason = _reason(alert, observed, terms)
    return alert


def _reason(alert: Alert, observed: _Observed, terms: _Terms) -> str:
    source = "a forecast" if terms.basis == "forecast" else "history"
    outside = " outside the busy windows" if alert.windows else ""
    sentences = [
        f"In {count(alert.samples, 'wait')} over {span(terms.days * DAY, 1)} of {source}, the longest{outside} was "
        f"{span(alert.normal_wait_s)}."
    ]
    for window in alert.windows:
        sentences.append(f"It was {span(window.normal_wait_s)} {window} ({alert.timezone}).")
    sentences.append(f"The page is set high enough to keep false pages to {terms.budget:g} a week over all alerts.")
    if terms.basis == "forecast":
        sentences.append(f"The waits are simulated, so the thresholds are multiplied by {FORECAST_MARGIN}.")
    if _is_throttle(alert, observed.waits):
        sentences.append("Long waits are usual here while work keeps moving, so rely on the no-progress rule.")
    if observed.left_out:
        sentences.append(f"Left out: {'; '.join(observed.left_out)}.")
    if alert.few_samples:
        sentences.append("There are few samples, so expect these thresholds to change.")
    return " ".join(sentences)


def _is_throttle(alert: Alert, waits: Waits) -> bool:
    busiest = max(alert.all_levels, key=lambda level: level.page_after_s)
    if not busiest.no_progress_after_s:
        return False
    return bool(np.median(waits.lengths) > max(busiest.no_progress_after_s, LEAST_PAGE))
