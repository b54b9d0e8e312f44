"""When a DAG's timetable makes runs, and with which logical dates. Times are seconds since the epoch."""

from dataclasses import dataclass
from math import inf

import numpy as np

from planner.limits.arrivals import Arrivals
from planner.limits.ticks import Times, ticks_between


@dataclass(frozen=True)
class ScheduledRuns:
    due: Times
    logical_dates: Times


def runs_between(arrivals: Arrivals, start: float, end: float) -> ScheduledRuns:
    """Those that are due at or after `start` and before `end`. The origin must be a timetable."""
    assert arrivals.schedule
    assert arrivals.cadence
    due = ticks_between(arrivals.schedule, arrivals.timezone, start, end)
    logical_dates = due
    if arrivals.has_data_intervals and len(due):
        logical_dates = np.concatenate([[_tick_before(arrivals, due[0])], due[:-1]])
    first = arrivals.start_date.timestamp() if arrivals.start_date else -inf
    last = arrivals.end_date.timestamp() if arrivals.end_date else inf
    is_in_range = (logical_dates >= first) & (logical_dates <= last)
    return ScheduledRuns(due[is_in_range], logical_dates[is_in_range])


def _tick_before(arrivals: Arrivals, tick: float) -> float:
    assert arrivals.schedule
    assert arrivals.cadence
    reach = arrivals.cadence.mean_gap
    while not len(earlier := ticks_between(arrivals.schedule, arrivals.timezone, tick - reach, tick)):
        reach *= 4
    return float(earlier[-1])
