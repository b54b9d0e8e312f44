"""What the gauges would have read over a stretch of history."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from planner.alerts.model import DAY_MINUTES, WEEK_MINUTES, Alert, State
from planner.history import attempts
from planner.plan.problems import BadInput

STEP = 30  # The seconds between polls.
LONGEST_DAYS = 400
# The epoch was a Thursday.
EPOCH_MINUTE = 3 * DAY_MINUTES
STATES: tuple[State, ...] = ("scheduled", "queued")


@dataclass
class Waits:
    """One resource's waits, in order of their beginning."""

    state: State
    resource: str
    begin: Any
    end: Any
    served: Any

    def only(self, kept: Any) -> "Waits":
        return Waits(self.state, self.resource, self.begin[kept], self.end[kept], self.served[kept])

    def gauges(self, times: Any) -> tuple[Any, Any]:
        """At each time: the age of the oldest wait, and how much of that has passed with no start."""
        oldest = np.searchsorted(np.maximum.accumulate(self.end), times, "right")
        age = np.maximum(times - np.append(self.begin, np.inf)[oldest], 0)
        starts = np.append(-np.inf, np.sort(self.end[self.served]))
        return age, np.minimum(age, times - starts[np.searchsorted(starts, times, "right") - 1])


def waits_by_resource(history: pl.DataFrame) -> Iterator[Waits]:
    for state in STATES:
        rows = attempts.waits(history, state).sort("begin").collect()
        for (resource,), own in sorted(rows.partition_by("resource", as_dict=True).items()):
            yield Waits(state, resource, *(own[column].to_numpy() for column in ("begin", "end", "served")))


def polls(first: float, last: float) -> Any:
    if last - first > LONGEST_DAYS * 86400:
        raise BadInput.because(f"The history spans more than the limit of {LONGEST_DAYS} days.")
    return np.arange(first // STEP * STEP, last + STEP, STEP)


@lru_cache(maxsize=100_000)
def utc_offset(timezone: str, moment: int) -> float:
    offset = datetime.fromtimestamp(moment, ZoneInfo(timezone)).utcoffset()
    return offset.total_seconds() if offset else 0


def local_minutes(times: Any, timezone: str) -> Any:
    """Minutes on the local clock since the Monday before the epoch. Clocks only change on the quarter hour."""
    if timezone != "UTC" and len(times):
        quarters = (times // 900).astype(np.int64)
        offsets = [utc_offset(timezone, quarter * 900) for quarter in range(quarters.min(), quarters.max() + 1)]
        times = times + np.array(offsets)[quarters - quarters.min()]
    return (times // 60).astype(np.int64) + EPOCH_MINUTE


def levels_at(alert: Alert, times: Any) -> Any:
    """Three rows: the thresholds to warn, to page, and to page for no progress, at each time."""
    week = np.zeros(WEEK_MINUTES, int)
    for number, window in enumerate(alert.windows, 1):
        for start, end in window.spans():
            week[start:end] = number
    table = np.array(
        [(own.warn_after_s, own.page_after_s, own.no_progress_after_s or np.inf) for own in (alert, *alert.windows)]
    )
    return table[week[local_minutes(times, alert.timezone) % WEEK_MINUTES]].T
