"""What a DAG's schedule means: a cron expression, a preset or an interval."""

from bisect import bisect_left
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from math import ceil

import pytimeparse2
from croniter import croniter

from planner.wording import span

DAY = 86400
PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
}
ONCE = "@once"
CONTINUOUS = "@continuous"
ASSETS = "Asset"  # Runs start when assets are updated.
UNKNOWN = "unknown"  # The DAG has a timetable, but not one that a plan can express.
# The clock does not say when these run. A DAG with no schedule at all runs only when it is triggered.
WITHOUT_TICKS = (ONCE, CONTINUOUS, ASSETS, UNKNOWN)
# By what people write, in lower case. Airflow 2 calls an asset a dataset.
NAMED = {name.lower(): name for name in (*PRESETS, *WITHOUT_TICKS)} | {"dataset": ASSETS}
SAMPLED_DAYS = 64


def check_schedule(text: str, seconds: float | None) -> str:
    """Return the schedule as it is stored. `seconds` is its value if it reads as a duration."""
    if seconds is not None:
        if not 1 <= seconds <= 3650 * DAY:
            raise ValueError("An interval must lie between 1 second and 10 years.")
        return span(seconds, units=4)
    if text.lower() in NAMED:
        return NAMED[text.lower()]
    try:
        _cron_cadence(text)
    except (ValueError, IndexError):
        raise ValueError(
            f"{text!r:.60} is not a schedule that ever fires. Use five cron fields (0 6 * * *), "
            "a preset (@daily), a duration (30m), Asset or unknown."
        ) from None
    return text


@dataclass(frozen=True)
class Cadence:
    """Ticks at the same `times` in each period; `periods` samples when those periods start."""

    times: tuple[float, ...]
    periods: tuple[float, ...]

    def shortest_span(self, gaps: int) -> float:
        """The least time between a tick and the one `gaps` later."""
        per_period = len(self.times)
        whole, rest = divmod(gaps, per_period)
        starts = (self._periods_apart(whole), self._periods_apart(whole + 1))
        return min(
            starts[index + rest >= per_period] + self.times[(index + rest) % per_period] - time
            for index, time in enumerate(self.times)
        )

    def _periods_apart(self, gaps: int) -> float:
        if gaps < len(self.periods):
            return min(late - early for early, late in zip(self.periods, self.periods[gaps:], strict=False))
        return gaps * self.mean_gap * len(self.times)

    @property
    def mean_gap(self) -> float:
        return (self.periods[-1] - self.periods[0]) / (len(self.periods) - 1) / len(self.times)


@lru_cache(maxsize=65536)
def most_ticks_within(schedule: str | None, seconds: float) -> int:
    """How many runs can be open together if each lasts `seconds`."""
    ticks = cadence(schedule)
    if ticks is None or seconds <= ticks.shortest_span(1):
        return 1
    enough = len(ticks.times) * (ceil(seconds / (ticks.periods[1] - ticks.periods[0])) + SAMPLED_DAYS)
    return bisect_left(range(enough), seconds, key=ticks.shortest_span)


@lru_cache(maxsize=65536)
def cadence(schedule: str | None) -> Cadence | None:
    if schedule is None or schedule in WITHOUT_TICKS:
        return None
    if cron := cron_of(schedule):
        return _cron_cadence(cron)
    return Cadence((0,), (0, interval_of(schedule)))


def cron_of(schedule: str) -> str | None:
    return schedule if " " in schedule else PRESETS.get(schedule)


def interval_of(schedule: str) -> float:
    return float(pytimeparse2.parse(schedule))


@lru_cache(maxsize=65536)
def _cron_cadence(cron: str) -> Cadence:
    # Stepping through ticks is slow, so times of day and days are expanded apart and shared.
    minute, hour, day, month, weekday, *seconds = cron.split()
    if len(seconds) > 1:
        raise ValueError(cron)
    times = [h * 3600 + m * 60 for h in _expand(hour, 1, 24) for m in _expand(minute, 0, 60)]
    offsets = _expand(seconds[0], 0, 60) if seconds else [0]
    return Cadence(tuple(time + offset for time in times for offset in offsets), _days(day, month, weekday))


@lru_cache(maxsize=4096)
def _expand(field: str, position: int, size: int) -> list[int]:
    fields = ["*"] * 5
    fields[position] = field
    values = croniter.expand(" ".join(fields))[0][position]
    return list(range(size)) if values == ["*"] else sorted(map(int, values))


@lru_cache(maxsize=4096)
def _days(day: str, month: str, weekday: str) -> tuple[float, ...]:
    if day == month == weekday == "*":
        return (0, DAY)
    ticks = croniter(f"0 0 {day} {month} {weekday}", datetime(2001, 1, 1, tzinfo=UTC))
    return tuple(ticks.get_next(float) for _ in range(SAMPLED_DAYS))
