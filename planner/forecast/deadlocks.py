"""Why tasks are still waiting for other work when a replication ends."""

from collections import defaultdict

import numpy as np

from planner.forecast.kernel.states import Place
from planner.forecast.kernel.world import World
from planner.forecast.tables import Tables
from planner.limits.limit import Limit
from planner.limits.model import TaskNode
from planner.wording import listing


def deadlocks(tables: Tables, world: World) -> set[str]:
    """Limits that tasks still hold at the end, while they wait for work that those limits keep out."""
    waiters = _tasks_in(Place.AWAITING, tables, world)
    if not waiters:
        return set()

    holders: dict[Limit, list[str]] = defaultdict(list)
    for waiter in waiters:
        for claim in waiter.admission_claims:
            if waiter.keeps(claim.limit):
                holders[claim.limit].append(waiter.name)

    kept_out: dict[Limit, list[str]] = defaultdict(list)
    for task in _tasks_in(Place.SCHEDULED, tables, world):
        for limit, weight in task.admission_claims:
            if limit in holders and not limit.per_run:
                free = limit.capacity - world.limits[tables.claims.row_of[limit]].used
                if free < weight <= limit.capacity:
                    kept_out[limit].append(task.name)

    if not kept_out:
        return {f"{listing([task.name for task in waiters])} waits for work that never ends."}
    return {
        f"{listing(holders[limit])} holds {limit.title} while it waits, so {listing(names)} can never start."
        for limit, names in kept_out.items()
    }


def _tasks_in(place: Place, tables: Tables, world: World) -> list[TaskNode]:
    instances = world.instances[: world.clock[0].instances_used]
    indexes = np.unique(instances["task"][instances["place"] == place])
    return [tables.deployment.tasks[index] for index in indexes]
