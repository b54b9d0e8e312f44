"""The sizes of a pool that is resized on a schedule. Times are seconds since the epoch."""

from planner.limits.kinds import Pool, pool_size
from planner.limits.ticks import ticks_between
from planner.plan.schedule import DAY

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
