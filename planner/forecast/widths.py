"""How wide a mapped task is in each run."""

from collections import defaultdict
from math import floor

import numpy as np

from planner.forecast.kernel.records import Column, Table
from planner.forecast.kernel.world import Run
from planner.plan.parts import Data

GOLDEN_RATIO = (5**0.5 - 1) / 2


def width_draws(runs: Table[Run], seed: int, replication: int) -> Column:
    """For each run, a number from 0 to 1 that picks the widths of its mapped tasks.

    Independent draws would often hold no wide run at all, or three times too many. So each DAG's draws go on along
    one evenly spread sequence from replication to replication, and are dealt to its runs in a random order.
    """
    draws = np.zeros(len(runs))
    series = runs["dag"].astype(np.int64) * 256 + runs["kind"]  # A backfill leaves the other runs their draws.
    order = np.argsort(series, kind="stable")
    series_starts = np.flatnonzero(np.diff(series[order])) + 1
    for members in np.split(order, series_starts):
        first_seed = int(runs["seed"][members].min())
        offset = np.random.default_rng([seed, first_seed]).random()
        places = np.random.default_rng([seed, first_seed, replication + 1]).permutation(len(members))
        draws[members] = (offset + GOLDEN_RATIO * (replication * len(members) + places)) % 1
    return draws


def scaled_spread(spread: list[Data], old_widest: int, new_widest: int) -> list[Data]:
    """A width that falls between two whole numbers shares its runs between them, so that no load is rounded away."""
    shares: dict[int, float] = defaultdict(float)
    for width in spread:
        exact = max(width["count"] * new_widest / old_widest, 1)
        fraction = exact - floor(exact)
        shares[floor(exact)] += width["share"] * (1 - fraction)
        if fraction:
            shares[floor(exact) + 1] += width["share"] * fraction
    return [{"count": size, "share": min(float(f"{share:.4g}"), 1)} for size, share in sorted(shares.items())]
