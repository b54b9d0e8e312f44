"""When one waiting instance will start, by a simulation that begins with the work that is under way."""

import logging
from dataclasses import dataclass

from planner.forecast.kernel import is_compiled
from planner.forecast.kernel.records import NEVER
from planner.forecast.kernel.world import World
from planner.forecast.observed import Observed
from planner.forecast.replications import COMPILING, replicate
from planner.forecast.tables import Tables
from planner.forecast.window import Present, Window
from planner.limits.limit import Limit
from planner.limits.workers import Route
from planner.plan.schedule import DAY
from planner.rules.review import Review

REPLICATIONS = 5
SEED = 1
# Most waits are short, and the runs of a longer time are made only if the instance is still waiting by then.
WINDOWS = (3600, DAY, 7 * DAY)


@dataclass(frozen=True)
class LikelyStart:
    seconds: float  # From now. Infinite if it does not start within the longest window.
    ahead: int  # Instances that take the limit before it does, whether or not they are scheduled yet.


def likely_start(review: Review, present: Present, now: float, limit: Limit) -> LikelyStart:
    """Of the watched instance, which waits for this limit. It is that of the middle replication."""
    if not is_compiled():
        logging.getLogger(__name__).warning("%s.", COMPILING)
    for seconds in WINDOWS:
        tables = Tables(review, Window(now, seconds, Observed(), present))
        tables.initial.clock[0].stop = seconds
        found = []
        for number in range(REPLICATIONS):
            world = replicate(tables, SEED, number)
            found.append(LikelyStart(float(world.clock[0].watched_starts_at), _ahead(tables, world, limit)))
        middle = sorted(found, key=lambda start: start.seconds)[REPLICATIONS // 2]
        if middle.seconds != NEVER:
            break
    return middle


def _ahead(tables: Tables, world: World, limit: Limit) -> int:
    if isinstance(limit, Route):
        return int(world.routes[tables.deployment.routes.index(limit)].started_first)
    row = tables.claims.row_of[limit]
    if limit.per_run:
        watched = world.seen[world.seen["is_watched"]][0]
        row += world.runs[watched.run].slot
    return int(world.limits[row].admitted_first)
