"""How much room tasks of different weights leave in a limit."""

from collections.abc import Collection
from dataclasses import dataclass
from math import gcd, inf

from planner.limits.limit import Limit
from planner.limits.workers import Route


def usable_slots(limit: Limit, weights: Collection[int]) -> float:
    """The most that tasks of these distinct weights can use. Tasks of 3 slots use only 3 of a pool of 4."""
    if len(weights) != 1:
        return limit.capacity
    (weight,) = weights
    return limit.fits(weight) * weight


@dataclass
class Holding:
    """What some tasks can hold of one limit at the same time."""

    limit: Limit
    slots: float
    weights: set[int]  # What one instance of each of the tasks takes.
    parallelism: float

    def shuts_out(self, weight: int) -> bool:
        """Whether an instance of this weight can be left without room."""
        if not isinstance(self.limit, Route):
            return weight > self.limit.capacity - self.slots
        if not self.limit.groups or not self.limit.complete:
            return False
        needed = self._slots_to_fill(self.limit, weight)
        # If parallelism runs out no later than the workers do, that is the limit to report.
        return needed <= self.slots and needed < self.parallelism * max(self.weights)

    def _slots_to_fill(self, route: Route, weight: int) -> float:
        """The fewest slots that leave no replica with room. A task cannot be split between replicas."""
        step = gcd(*self.weights)
        total = 0
        for group in route.groups:
            if group.concurrency < weight:
                continue
            on_each_replica = ((group.concurrency - weight) // step + 1) * step
            if on_each_replica > group.concurrency:
                return inf
            total += on_each_replica * group.max_replicas
        return total
