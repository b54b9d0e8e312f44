"""What a DAG's schedule means: cron expressions, a preset or an interval."""

import re
from bisect import bisect_left
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from itertools import pairwise
from math import ceil

from croniter import croniter

from planner.plan.intervals import Interval, interval_of

DAY = 86400
PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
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
SAMPLE_START = datetime(2001, 1, 1, tzinfo=UTC)
FOUR_YEARS = 1461  # In days.
MOST_LISTED_TICKS = 11_000  # Enough for each minute of a week.
LONGEST_INTERVAL = 3653 * DAY
# croniter draws a new value for R each time that Airflow asks for the next run.
RANDOM_FIELD = re.compile(r"(^|[ ,])R\b", re.IGNORECASE)


def check_schedule(text: str, interval: Interval | None) -> str:
    """Return the schedule as it is stored. `interval` is its value if it reads as one."""
    if interval is not None:
        if interval.seconds < 0 or not 1 <= interval.mean_seconds <= LONGEST_INTERVAL:
            raise ValueError("An interval must lie between 1 second and 10 years.")
        return str(interval)
    if text.lower() in NAMED:
        return NAMED[text.lower()]
    crons = [_checked_cron(part.strip()) for part in text.split(";")]
    return "; ".join(dict.fromkeys(crons))


def _checked_cron(text: str) -> str:
    if text.lower() in PRESETS:
        return text.lower()
    if RANDOM_FIELD.search(text):
        raise ValueError(f"{text!r:.60} fires at random times. Write a time that is typical of it, or unknown.")
    try:
        _cron_cadence(text)
    except (ValueError, IndexError):
        raise ValueError(
            f"{text!r:.60} is not a schedule that ever fires. Use five cron fields (0 6 * * *), several of those "
            "separated by semicolons, a preset (@daily), an interval (30m, 1mo), Asset or unknown."
        ) from None
    return text


@dataclass(frozen=True)
class Cadence:
    """Ticks at the same `times` in each period; `periods` samples when those periods start."""

    times: tuple[float, ...]
    periods: tuple[float, ...]
    share_that_fire: float = 1  # Below 1 if there were too many ticks to list exactly, and some were added.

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
        return gaps * self._mean_period

    @property
    def _mean_period(self) -> float:
        return (self.periods[-1] - self.periods[0]) / (len(self.periods) - 1)

    @property
    def longest_gap(self) -> float:
        longest_period = max(late - early for early, late in pairwise(self.periods))
        ticks = [*self.times, self.times[0] + longest_period]
        return max(late - early for early, late in pairwise(ticks))

    @property
    def mean_gap(self) -> float:
        return self._mean_period / len(self.times) / self.share_that_fire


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
    crons = crons_of(schedule)
    if not crons:
        return _interval_cadence(interval_of(schedule))
    if len(crons) == 1:
        return _cron_cadence(crons[0])
    return _cadence_of_several(crons)


@lru_cache(maxsize=65536)
def crons_of(schedule: str) -> tuple[str, ...]:
    """Its cron expressions, with presets written out. An interval has none."""
    if " " not in schedule and schedule not in PRESETS:
        return ()
    return tuple(PRESETS.get(part, part) for part in schedule.split("; "))


def cron_of(schedule: str) -> str | None:
    """Its cron expression, if it has just one."""
    crons = crons_of(schedule)
    return crons[0] if len(crons) == 1 else None


def day_fields(cron: str) -> str:
    return " ".join(cron.split()[2:5])


def times_of_day(*crons: str) -> tuple[float, ...]:
    """The seconds after midnight at which any of these fires, on the days when it does."""
    if len(crons) == 1:
        return _cron_cadence(crons[0]).times
    times: set[float] = set()
    for cron in crons:
        times.update(_cron_cadence(cron).times)
    return tuple(sorted(times))


def _interval_cadence(interval: Interval) -> Cadence:
    if not interval.months:
        return Cadence((0,), (0, interval.seconds))
    moments = [SAMPLE_START]
    for _ in range(48):
        moments.append(interval.after(moments[-1]))
    return Cadence((0,), tuple(moment.timestamp() for moment in moments))


def _cadence_of_several(crons: tuple[str, ...]) -> Cadence:
    if len({day_fields(cron) for cron in crons}) == 1:
        return Cadence(times_of_day(*crons), _cron_cadence(crons[0]).periods)
    is_weekly = all(re.fullmatch(r"\* \* [^#Ll]+", day_fields(cron)) for cron in crons)
    length = 7 if is_weekly else FOUR_YEARS
    crons_by_day: dict[int, tuple[str, ...]] = {}
    for cron in crons:
        for day in _days_within(day_fields(cron), length):
            crons_by_day[day] = (*crons_by_day.get(day, ()), cron)
    times = {firing: times_of_day(*firing) for firing in set(crons_by_day.values())}
    total = sum(len(times[firing]) for firing in crons_by_day.values())
    if total == 0:
        return _cron_cadence(crons[0])
    if total > MOST_LISTED_TICKS:
        every_time = times_of_day(*crons)
        return Cadence(every_time, (0, DAY), share_that_fire=total / length / len(every_time))
    ticks: list[float] = []
    for day in sorted(crons_by_day):
        ticks += [day * DAY + time for time in times[crons_by_day[day]]]
    return Cadence(tuple(ticks), (0, length * DAY))


@lru_cache(maxsize=4096)
def _days_within(fields: str, length: int) -> list[int]:
    """Counted from the sample's start."""
    if fields == "* * *":
        return list(range(length))
    start = SAMPLE_START.timestamp()
    ticks = croniter(f"0 0 {fields}", datetime.fromtimestamp(start - 1, UTC))
    days = []
    while (day := int(ticks.get_next(float) - start) // DAY) < length:
        days.append(day)
    return days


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
    ticks = croniter(f"0 0 {day} {month} {weekday}", SAMPLE_START)
    return tuple(ticks.get_next(float) for _ in range(SAMPLED_DAYS))
