"""When a DAG's timetable makes runs, and with which logical dates. Times are seconds since the epoch."""

from dataclasses import dataclass
from datetime import UTC, datetime
from math import inf, nextafter

import numpy as np

from planner.limits.arrivals import Arrivals, Origin
from planner.limits.ticks import Times, ticks_between

NO_TIMES: Times = np.empty(0)


@dataclass(frozen=True)
class ScheduledRuns:
    due: Times
    logical_dates: Times


NO_RUNS = ScheduledRuns(NO_TIMES, NO_TIMES)


def runs_between(arrivals: Arrivals, start: float, end: float) -> ScheduledRuns:
    """Those that are due at or after `start` and before `end`, by a timetable or @once. Extra runs are not among them.

    An interval with no phase and no start date has a tick at `start`.
    """
    if arrivals.origin is Origin.ONCE:
        return _single_run(arrivals, start, end)
    if arrivals.origin is not Origin.TIMETABLE:
        return NO_RUNS
    phase = _phase(arrivals, start)
    first, after_last = _dates(arrivals)
    if not arrivals.has_data_intervals:
        due = _ticks(arrivals, max(start, first), min(end, after_last), phase)
        return ScheduledRuns(due, _less_the_lag(arrivals, due))
    due = _ticks(arrivals, max(start, first), end, phase)
    if not len(due):
        return NO_RUNS
    logical_dates = np.concatenate([[_tick_before(arrivals, due[0], phase)], due[:-1]])
    is_in_range = (logical_dates >= first) & (logical_dates < after_last)
    return ScheduledRuns(due[is_in_range], logical_dates[is_in_range])


def next_run(arrivals: Arrivals, after: float) -> float | None:
    """When the first run at or after this time is due, counting extra runs too."""
    coming = [moment.timestamp() for moment in arrivals.extra_runs if moment.timestamp() >= after]
    if arrivals.origin is Origin.ONCE:
        coming += _single_run(arrivals, after, inf).due.tolist()
    elif arrivals.cadence:
        start = max(after, _dates(arrivals)[0])
        # A run with a data interval comes one tick after its date, so the second tick may be the first run.
        second_tick = _tick_after(arrivals, _tick_after(arrivals, start, start), start)
        coming += runs_between(arrivals, start, second_tick + 1).due.tolist()
    return min(coming, default=None)


def backfill_ticks(arrivals: Arrivals, first: float, last: float) -> tuple[Times, Times]:
    """The ticks from `first` to `last` that lie within the DAG's dates, and when the run for each is due.

    Airflow holds a backfill's dates against these ticks, even where a run's logical date lags behind its tick.
    """
    earliest, after_last = _dates(arrivals)
    phase = _phase(arrivals, first)
    ticks = _ticks(arrivals, max(first, earliest), min(last + 1, after_last), phase)
    if not arrivals.has_data_intervals or not len(ticks):
        return ticks, ticks
    return ticks, np.append(ticks[1:], _tick_after(arrivals, ticks[-1], first))


def _single_run(arrivals: Arrivals, start: float, end: float) -> ScheduledRuns:
    first, after_last = _dates(arrivals)
    logical_date = first if arrivals.start_date else start
    due = max(logical_date, start)  # If it is overdue, it starts at once.
    if arrivals.has_run or due >= end or logical_date >= after_last:
        return NO_RUNS
    return ScheduledRuns(np.array([due]), np.array([logical_date]))


def _dates(arrivals: Arrivals) -> tuple[float, float]:
    """The DAG's start, and the instant after its end."""
    first = arrivals.start_date.timestamp() if arrivals.start_date else -inf
    last = arrivals.end_date.timestamp() if arrivals.end_date else inf
    return first, nextafter(last, inf)


def _phase(arrivals: Arrivals, otherwise: float) -> float | None:
    if arrivals.crons:
        return None  # So that DAGs with the same cron share their cached ticks.
    moment = arrivals.phase or arrivals.start_date
    return moment.timestamp() if moment else otherwise


def _ticks(arrivals: Arrivals, start: float, end: float, phase: float | None) -> Times:
    assert arrivals.schedule
    if start >= end:
        return NO_TIMES
    return ticks_between(arrivals.schedule, arrivals.timezone, start, end, phase)


def _tick_before(arrivals: Arrivals, tick: float, phase: float | None) -> float:
    assert arrivals.cadence
    reach = 1.5 * arrivals.cadence.mean_gap
    while not len(earlier := _ticks(arrivals, tick - reach, tick, phase)):
        reach *= 2
    return float(earlier[-1])


def _tick_after(arrivals: Arrivals, time: float, phase_otherwise: float) -> float:
    assert arrivals.cadence
    phase = _phase(arrivals, phase_otherwise)
    reach = 1.5 * arrivals.cadence.mean_gap
    while not len(later := _ticks(arrivals, nextafter(time, inf), time + reach, phase)):
        reach *= 2
    return float(later[0])


def _less_the_lag(arrivals: Arrivals, due: Times) -> Times:
    lag = arrivals.logical_date_lag
    if lag is None:
        return due
    if not lag.months:
        return due - lag.seconds
    return np.array([lag.before(datetime.fromtimestamp(time, UTC)).timestamp() for time in due])
