"""When a schedule fires, across time zones and clock changes."""

from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
from croniter import croniter
from numpy.typing import NDArray

from planner.plan.schedule import DAY, cadence, cron_of, interval_of

Times = NDArray[np.float64]


@lru_cache(maxsize=8192)
def ticks_between(schedule: str, timezone: str, start: float, end: float) -> Times:
    """The ticks at or after `start` and before `end`, in seconds since the epoch. An interval begins at `start`."""
    cron = cron_of(schedule)
    times_of_day = cadence(schedule)
    if cron is None or times_of_day is None:
        return np.arange(start, end, interval_of(schedule))
    offsets = np.array(times_of_day.times, dtype=float)
    zone = ZoneInfo(timezone)
    every_hour = len({offset // 3600 for offset in times_of_day.times}) == 24
    day_fields = " ".join(cron.split()[2:5])
    # The margins allow for the time zone.
    days = _days(day_fields, int(start // DAY) - 1, int(end // DAY) + 2)
    by_day = [_on_day(day, offsets, zone, every_hour) for day in days]
    ticks = np.unique(np.concatenate([np.empty(0), *by_day]))
    return ticks[(ticks >= start) & (ticks < end)]


@lru_cache(maxsize=1024)
def _days(day_fields: str, first: int, last: int) -> list[date]:
    """`first` and `last` count days since the epoch."""
    midnights = croniter(f"0 0 {day_fields}", datetime.fromtimestamp(first * DAY - 1, UTC))
    days: list[date] = []
    while True:
        midnight = midnights.get_next(float)
        if midnight > last * DAY:
            return days
        days.append(datetime.fromtimestamp(midnight, UTC).date())


def _on_day(day: date, offsets: Times, zone: ZoneInfo, every_hour: bool) -> Times:
    midnight = datetime.combine(day, time(), zone)
    clocks_change = (midnight - timedelta(hours=3)).utcoffset() != (midnight + timedelta(hours=27)).utcoffset()
    if not clocks_change:
        return midnight.timestamp() + offsets
    ticks = []
    for offset in offsets:
        local = midnight + timedelta(seconds=offset)
        first = local.timestamp()
        second = local.replace(fold=1).timestamp()
        if every_hour and second > first:  # A schedule for every hour just keeps its pace.
            ticks += [first, second]
        else:  # Airflow moves a time that is skipped forward, and takes the second of one that repeats.
            ticks.append(max(first, second))
    return np.array(ticks)
