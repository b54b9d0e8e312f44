"""The sizes of a pool that is resized on a schedule. Times are seconds since the epoch."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from planner.limits.kinds import Pool, pool_size
from planner.limits.room import usable_slots
from planner.limits.ticks import ticks_between
from planner.plan.schedule import DAY, cron_of

WEEK = 7 * DAY
YEAR = 366 * DAY
A_MONDAY = datetime(2024, 1, 1, tzinfo=UTC).timestamp()  # The start of a leap year, which has every date.
LONGEST_LOOK_BACK = 9 * 366 * DAY  # A 29th of February can be eight years off.


def resizes_between(pool: Pool, start: float, end: float) -> list[tuple[float, float]]:
    """Each time that a policy comes due, with the size from then on."""
    found = []
    for policy in pool.policies:
        found += [
            (time, pool_size(policy.slots)) for time in ticks_between(policy.recurrence, "UTC", start, end).tolist()
        ]
    return sorted(found, key=lambda resize: resize[0])


def size_at(pool: Pool, time: float) -> float:
    reach = DAY
    while pool.policies and reach < 4 * LONGEST_LOOK_BACK:
        if earlier := resizes_between(pool, time - reach, time + 1):
            return earlier[-1][1]
        reach *= 4
    return pool.capacity


class Stretch(NamedTuple):
    """A time in which a pool keeps one size."""

    start: float  # Seconds after midnight on a Monday, in UTC.
    seconds: float
    size: float


def repeats_weekly(pool: Pool) -> bool:
    for policy in pool.policies:
        cron = cron_of(policy.recurrence) or ""
        fields = cron.split()
        if fields[2:4] != ["*", "*"] or "#" in cron or "L" in fields[4].upper():
            return False
    return True


def stretches(pool: Pool) -> list[Stretch]:
    """Its sizes over a week, or over a year if its weeks differ. The last stretch runs on into the first."""
    period = WEEK if repeats_weekly(pool) else YEAR
    ticks = [ticks_between(policy.recurrence, "UTC", A_MONDAY, A_MONDAY + period) for policy in pool.policies]
    times = np.concatenate(ticks) - A_MONDAY
    sizes = np.repeat([pool_size(policy.slots) for policy in pool.policies], [len(due) for due in ticks])
    # Of policies that come due together, the last one stands.
    times, latest = np.unique(times[::-1], return_index=True)
    sizes = sizes[::-1][latest]
    is_change = sizes != np.roll(sizes, 1)
    if not is_change.any():
        return [Stretch(0, period, size_at(pool, A_MONDAY + period))]
    starts = times[is_change]
    lengths = np.diff(starts, append=starts[0] + period)
    return list(map(Stretch, starts.tolist(), lengths.tolist(), sizes[is_change].tolist()))


def mean_usable_slots(pool: Pool, weights: Collection[int]) -> float:
    """As `room.usable_slots`, on average over time."""
    seconds_at_size: dict[float, float] = defaultdict(float)
    for stretch in stretches(pool):
        seconds_at_size[stretch.size] += stretch.seconds
    slot_seconds = 0.0
    for size, seconds in seconds_at_size.items():
        slot_seconds += seconds * usable_slots(replace(pool, capacity=size), weights)
    return slot_seconds / sum(seconds_at_size.values())
