"""What the gauges would have read over a stretch of history."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from numpy.typing import NDArray

from planner.alerts.model import DAY_MINUTES, STATES, WEEK_MINUTES, Alert, Key, State
from planner.history import attempts
from planner.plan.problems import BadInput

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

STEP = 30  # The seconds between polls.
LONGEST_DAYS = 400
# The epoch was a Thursday.
EPOCH_MINUTE = 3 * DAY_MINUTES


@dataclass
class Waits:
    """One resource's waits, in order of their beginning."""

    state: State
    resource: str
    begin: Floats
    end: Floats
    served: Mask  # Whether the wait ended in a start. If not, `end` is when it was last seen.

    @property
    def key(self) -> Key:
        return self.state, self.resource

    @property
    def count(self) -> int:
        return len(self.end)

    @property
    def lengths(self) -> Floats:
        return self.end - self.begin

    def only(self, kept: Mask) -> "Waits":
        return Waits(self.state, self.resource, self.begin[kept], self.end[kept], self.served[kept])

    def gauges(self, times: Floats) -> tuple[Floats, Floats]:
        """At each time: the age of the oldest wait, and how much of that has passed with no start."""
        # The oldest is the first that has not ended. If all have, it is one that never begins.
        oldest = np.searchsorted(np.maximum.accumulate(self.end), times, "right")
        age = np.maximum(times - np.append(self.begin, np.inf)[oldest], 0)
        starts = np.append(-np.inf, np.sort(self.end[self.served]))
        last_start = starts[np.searchsorted(starts, times, "right") - 1]
        return age, np.minimum(age, times - last_start)


def waits_by_resource(history: pl.DataFrame) -> Iterator[Waits]:
    for state in STATES:
        every = attempts.waits(history, state).sort("begin").collect()
        for (resource,), rows in sorted(every.partition_by("resource", as_dict=True).items()):
            yield Waits(state, resource, rows["begin"].to_numpy(), rows["end"].to_numpy(), rows["served"].to_numpy())


def polls(first: float, last: float) -> Floats:
    if last - first > LONGEST_DAYS * 86400:
        raise BadInput.because(f"The history spans more than the limit of {LONGEST_DAYS} days.")
    return np.arange(first // STEP * STEP, last + STEP, STEP, dtype=float)


@lru_cache(maxsize=100_000)
def utc_offset(timezone: str, moment: int) -> float:
    offset = datetime.fromtimestamp(moment, ZoneInfo(timezone)).utcoffset()
    return offset.total_seconds() if offset else 0


def local_minutes(times: Floats, timezone: str) -> Ints:
    """Minutes on the local clock since the Monday before the epoch. Clocks only change on the quarter hour."""
    if timezone != "UTC" and len(times):
        quarters = (times // 900).astype(np.int64)
        offsets = [utc_offset(timezone, quarter * 900) for quarter in range(quarters.min(), quarters.max() + 1)]
        times = times + np.array(offsets)[quarters - quarters.min()]
    return (times // 60).astype(np.int64) + EPOCH_MINUTE


def levels_at(alert: Alert, times: Floats) -> Floats:
    """Three rows: the thresholds to warn, to page, and to page for no progress, at each time."""
    week = np.zeros(WEEK_MINUTES, int)
    for number, window in enumerate(alert.windows, 1):
        for start, end in window.spans():
            week[start:end] = number
    table = np.array(
        [(level.warn_after_s, level.page_after_s, level.no_progress_after_s or np.inf) for level in alert.all_levels]
    )
    minute_of_week = local_minutes(times, alert.timezone) % WEEK_MINUTES
    return table[week[minute_of_week]].T
