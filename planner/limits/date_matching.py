"""Holds the logical dates that one timetable asks for against those that another has."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from planner.limits.arrivals import Arrivals
from planner.limits.awaited_dates import DateMatch, Found, has_known_ticks
from planner.limits.ticks import Times
from planner.limits.timetable import ScheduledRuns, runs_between
from planner.plan.schedule import DAY

TWO_WEEKS = 14 * DAY
OVER_A_YEAR = 380 * DAY  # It has every change of the clocks.
OVER_FOUR_YEARS = 1500 * DAY  # For a timetable that fires a few times a year.
MOST_TICKS = 600_000
SAME_DATE = 0.5  # Seconds.


def compare(
    waiting: Arrivals, awaited: Arrivals, delta: float, extra_runs: tuple[datetime, ...], today: float
) -> DateMatch:
    """`extra_runs` are those of the awaited DAG."""
    if not has_known_ticks(waiting):  # It waits for its own DAG, so any phase will do.
        waiting = awaited = replace(waiting, phase=datetime.fromtimestamp(today, UTC))
    start = today
    if waiting.start_date:
        start = max(start, waiting.start_date.timestamp())
    match = _compare_from(start, waiting, awaited, delta, extra_runs)
    if match.found is Found.NEVER and awaited.start_date and awaited.start_date.timestamp() + delta > start:
        later = _compare_from(awaited.start_date.timestamp() + delta, waiting, awaited, delta, extra_runs)
        if later.found in (Found.ALWAYS, Found.SOMETIMES):
            return DateMatch(Found.SOMETIMES, match.missed_date)
    return match


def _compare_from(
    start: float, waiting: Arrivals, awaited: Arrivals, delta: float, extra_runs: tuple[datetime, ...]
) -> DateMatch:
    needed = _period(waiting, awaited, start)
    period = min(needed, MOST_TICKS * min(_gap(waiting), _gap(awaited)))
    ours = runs_between(waiting, start, start + period)
    if not len(ours.due):
        return DateMatch(Found.NO_DATE if period == needed else Found.NO_TIMETABLE)
    wanted = ours.logical_dates - delta
    theirs = _runs_around(awaited, wanted)
    indexes, is_scheduled = _look_up(wanted, theirs.logical_dates)
    if is_scheduled.all():
        lead = float((theirs.due[indexes] - ours.due).min())
        is_one_for_one = bool((np.diff(indexes) == 1).all()) and _gap(waiting) == _gap(awaited)
        return DateMatch(Found.ALWAYS, lead=lead, awaits_every_run=is_one_for_one)
    is_found = is_scheduled | _look_up(wanted, np.sort([moment.timestamp() for moment in extra_runs]))[1]
    if is_found.all():
        return DateMatch(Found.ALWAYS)
    missed_date = float(wanted[~is_found][0])
    better_delta = _better_delta(ours.logical_dates, theirs.logical_dates, delta, missed_date)
    # If there were too many ticks to look at the whole period, a later run may yet find one.
    found = Found.SOMETIMES if is_found.any() or period < needed else Found.NEVER
    return DateMatch(found, missed_date, better_delta)


def _gap(arrivals: Arrivals) -> float:
    assert arrivals.cadence
    return arrivals.cadence.mean_gap


def _period(waiting: Arrivals, awaited: Arrivals, start: float) -> float:
    """Long enough to see every way in which the two line up."""
    if _repeats_weekly(waiting, start) and _repeats_weekly(awaited, start):
        return TWO_WEEKS
    longest_gap = max(_gap(waiting), _gap(awaited))
    if longest_gap > 25 * DAY:
        return max(OVER_FOUR_YEARS, 2 * longest_gap)
    return OVER_A_YEAR


def _repeats_weekly(arrivals: Arrivals, start: float) -> bool:
    if arrivals.timezone != "UTC" or arrivals.end_date:
        return False
    if arrivals.start_date and arrivals.start_date.timestamp() > start:
        return False
    if arrivals.cron is None:
        return not arrivals.crons and DAY % _gap(arrivals) == 0
    day, month, weekday = arrivals.cron.split()[2:5]
    return day == month == "*" and "#" not in weekday and "l" not in weekday.lower()


def _runs_around(arrivals: Arrivals, dates: Times) -> ScheduledRuns:
    """Those with any of these dates, and some on either side. Whole days let more of the ticks come from a cache."""
    assert arrivals.cadence
    reach = 2 * float(np.diff(arrivals.cadence.periods).max()) + DAY
    start = (dates[0] - reach) // DAY * DAY
    if arrivals.logical_date_lag:
        reach += 1.1 * arrivals.logical_date_lag.mean_seconds  # Months differ in length.
    end = (dates[-1] + reach) // DAY * DAY + DAY
    return runs_between(arrivals, start, end)


def _look_up(wanted: Times, dates: Times) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Where each wanted date is among these sorted ones, and whether it is there at all."""
    indexes = np.searchsorted(dates, wanted - SAME_DATE)
    return indexes, abs(np.append(dates, np.inf)[indexes] - wanted) <= SAME_DATE


def _better_delta(ours: Times, theirs: Times, delta: float, missed_date: float) -> float | None:
    """Tries the runs on either side of a date that is missed, the nearer one first."""
    after = int(np.searchsorted(theirs, missed_date))
    neighbours = theirs[max(after - 1, 0) : after + 1].tolist()
    for date in sorted(neighbours, key=lambda date: abs(date - missed_date)):
        candidate = delta + missed_date - date
        if _look_up(ours - candidate, theirs)[1].all():
            return float(candidate)
    return None
