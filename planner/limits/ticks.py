"""When a schedule fires, across time zones and clock changes. Times are seconds since the epoch."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from math import ceil

import numpy as np
from croniter import croniter
from numpy.typing import NDArray

from planner.plan.intervals import Interval, interval_of
from planner.plan.schedule import DAY, crons_of, day_fields, times_of_day
from planner.plan.zones import zone_named

Times = NDArray[np.float64]


@lru_cache(maxsize=8192)
def ticks_between(schedule: str, timezone: str, start: float, end: float, phase: float | None = None) -> Times:
    """The ticks at or after `start` and before `end`. An interval has a tick at `phase`, or else at `start`."""
    crons = crons_of(schedule)
    if crons:
        zone = zone_named(timezone)
        found = np.unique(np.concatenate([_cron_ticks(cron, zone, start, end) for cron in crons]))
    else:
        found = _interval_ticks(interval_of(schedule), start, end, start if phase is None else phase)
    return found[(found >= start) & (found < end)]


def _interval_ticks(interval: Interval, start: float, end: float, phase: float) -> Times:
    if not interval.months:
        first = (start - phase) // interval.seconds
        last = ceil((end - phase) / interval.seconds)
        return phase + np.arange(first, last + 1) * interval.seconds
    # Each step starts from the last, so a run on the 31st moves to the 28th in February and stays there.
    earlier = [datetime.fromtimestamp(phase, UTC)]
    while earlier[-1].timestamp() > start:
        earlier.append(interval.before(earlier[-1]))
    moments = earlier[::-1]
    while moments[-1].timestamp() < end:
        moments.append(interval.after(moments[-1]))
    return np.array([moment.timestamp() for moment in moments])


def _cron_ticks(cron: str, zone: tzinfo, start: float, end: float) -> Times:
    times = times_of_day(cron)
    offsets = np.array(times, dtype=float)
    found = [np.empty(0)]
    # The margins allow for the time zone.
    for day in _days(day_fields(cron), int(start // DAY) - 1, int(end // DAY) + 2):
        midnight = datetime.combine(day, time(), zone)
        if (midnight - timedelta(hours=3)).utcoffset() == (midnight + timedelta(hours=27)).utcoffset():
            found.append(midnight.timestamp() + offsets)
        else:
            found.append(np.array(_as_the_clocks_change(midnight, times)))
    return np.concatenate(found)


@lru_cache(maxsize=1024)
def _days(fields: str, first: int, last: int) -> list[date]:
    """`first` and `last` count days since the epoch."""
    midnights = croniter(f"0 0 {fields}", datetime.fromtimestamp(first * DAY - 1, UTC))
    days: list[date] = []
    while True:
        midnight = midnights.get_next(float)
        if midnight > last * DAY:
            return days
        days.append(datetime.fromtimestamp(midnight, UTC).date())


def _as_the_clocks_change(midnight: datetime, times: tuple[float, ...]) -> list[float]:
    is_every_hour = len({seconds // 3600 for seconds in times}) == 24
    found: list[float] = []
    latest = midnight - timedelta(days=1)
    for seconds in times:
        local = midnight + timedelta(seconds=seconds)
        first = local.timestamp()
        second = local.replace(fold=1).timestamp()
        if is_every_hour:
            if first <= second:  # It keeps its pace: a time that repeats fires twice, and a skipped one never.
                found += [first, second]
        elif local > latest:  # Within one zone, this compares what the clock shows.
            # Airflow moves a skipped time forward, and takes the second of one that repeats.
            # It looks for the next tick from there, so it passes over any in between.
            found.append(max(first, second))
            latest = datetime.fromtimestamp(found[-1], midnight.tzinfo)
    return found
