from collections import defaultdict
from collections.abc import Iterator
from math import inf

from planner.limits.limit import Limit
from planner.limits.model import Lane
from planner.limits.workers import Group, Route
from planner.plan.schema import DEFAULT_POOL
from planner.rules.context import Context
from planner.rules.finding import Finding, Fix
from planner.wording import count, shown

RULE = "stranded-capacity"


def check(context: Context) -> Iterator[Finding]:
    deployment = context.deployment
    if not deployment.lanes or not deployment.parallelism.capacity:
        return
    for pool in deployment.pools.values():
        if pool.resource != DEFAULT_POOL and 0 < pool.capacity < inf:
            bounds = _pool_bounds(context.lanes_of.get(pool, []), deployment.parallelism)
            yield from _finding("pool", pool.resource, pool.capacity, bounds)
    served: dict[Group, list[Lane]] = defaultdict(list)
    for lane in deployment.lanes:
        for group in lane.route.groups:
            served[group].append(lane)
    for group in deployment.groups:
        if group.queues_known and group.slots:
            yield from _finding(
                "worker", group.name, group.slots, _worker_bounds(group, served[group], deployment.parallelism)
            )


def _pool_bounds(lanes: list[Lane], parallelism: Limit) -> dict[str, float]:
    if not lanes:
        return {}
    if lanes[0].pool.counts_deferred:
        return {"": inf}
    heaviest: dict[Route, int] = defaultdict(int)
    for lane in lanes:
        heaviest[lane.route] = max(heaviest[lane.route], lane.weight)
    workers = sum((route.fits(1) or inf) * weight for route, weight in heaviest.items())
    return {
        str(parallelism): parallelism.capacity * max(heaviest.values()),
        "the workers on its tasks' queues": workers,
    }


def _worker_bounds(group: Group, lanes: list[Lane], parallelism: Limit) -> dict[str, float]:
    if not lanes:
        return {}
    if group.counts_pool_slots:
        return {"": inf}
    most: dict[Limit, float] = defaultdict(float)
    for lane in lanes:
        most[lane.pool] = max(most[lane.pool], lane.pool.fits(lane.weight) or inf)
    return {str(parallelism): parallelism.capacity, "its tasks' pools": sum(most.values())}


def _finding(kind: str, name: str, slots: float, bounds: dict[str, float]) -> Iterator[Finding]:
    title = f"{'Pool' if kind == 'pool' else 'Worker group'} {shown(name)}"
    tightest = min(bounds, key=bounds.__getitem__, default=None)
    if tightest is None:
        message, fix = (
            f"{title} has {count(slots, 'slot')}, and no task uses it.",
            "Remove it, or check that its name is right.",
        )
    elif bounds[tightest] < slots:
        message = f"{title} has {count(slots, 'slot')}, but {tightest} can fill only {bounds[tightest]:,.0f}."
        fix = f"Shrink it to {count(bounds[tightest], 'slot')}."
    else:
        return
    yield Finding(
        rule=RULE,
        severity="info",
        verdict="ok",
        resource=name,
        subject=title.lower()[:1] + title[1:],
        tasks=[],
        message=message,
        consequence="Nothing breaks, but adding to it will not help.",
        fixes=[Fix(fix, kind, name)],
    )
