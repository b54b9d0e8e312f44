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
    cron, times_of_day = cron_of(schedule), cadence(schedule)
    if cron is None or times_of_day is None:
        return np.arange(start, end, interval_of(schedule))
    offsets, zone = np.array(times_of_day.times, dtype=float), ZoneInfo(timezone)
    every_hour = len({offset // 3600 for offset in times_of_day.times}) == 24
    days = _days(" ".join(cron.split()[2:5]), int(start // DAY) - 1, int(end // DAY) + 2)
    found = np.unique(np.concatenate([[], *(_on_day(day, offsets, zone, every_hour) for day in days)]))
    return found[(found >= start) & (found < end)]


@lru_cache(maxsize=1024)
def _days(day_fields: str, first: int, last: int) -> list[date]:
    ticks, days = croniter(f"0 0 {day_fields}", datetime.fromtimestamp(first * DAY - 1, UTC)), []
    while (midnight := ticks.get_next(float)) <= last * DAY:
        days.append(datetime.fromtimestamp(midnight, UTC).date())
    return days


def _on_day(day: date, offsets: Times, zone: ZoneInfo, every_hour: bool) -> Times:
    midnight = datetime.combine(day, time(), zone)
    if (midnight - timedelta(hours=3)).utcoffset() == (midnight + timedelta(hours=27)).utcoffset():
        return midnight.timestamp() + offsets
    found = []
    for offset in offsets:
        local = midnight + timedelta(seconds=offset)
        first, second = local.timestamp(), local.replace(fold=1).timestamp()
        # Airflow moves a time that is skipped forward, and takes the second of one that repeats.
        # A schedule for every hour just keeps its pace.
        found += [first, second] if every_hour and second > first else [max(first, second)]
    return np.array(found)
