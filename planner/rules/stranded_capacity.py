"""Pools and worker groups that nothing uses, or that another limit keeps from ever filling."""

from collections import defaultdict
from collections.abc import Iterator
from math import inf
from operator import attrgetter

from planner.limits.dependencies import Bound
from planner.limits.limit import Limit
from planner.limits.model import Lane
from planner.limits.room import usable_slots
from planner.limits.workers import Group, Route
from planner.plan.schema import DEFAULT_POOL
from planner.rules.context import Context
from planner.rules.finding import Finding, Fix, PlanPart
from planner.wording import count, shown

RULE = "stranded-capacity"
NOUNS = {PlanPart.POOL: "pool", PlanPart.WORKER: "worker group"}


def check(context: Context) -> Iterator[Finding]:
    deployment = context.deployment
    if deployment.lanes and deployment.parallelism.capacity:
        yield from _pools(context)
        yield from _groups(context)


def _pools(context: Context) -> Iterator[Finding]:
    for name, pool in context.deployment.pools.items():
        if name == DEFAULT_POOL or not 0 < pool.capacity < inf:
            continue
        lanes = context.lanes_of.get(pool)
        if not lanes:
            yield _unused(PlanPart.POOL, name, pool.capacity)
        elif not pool.counts_deferred:  # Deferred tasks need no worker, so they can fill a pool of any size.
            bound = _bound_on_pool(lanes, context.deployment.parallelism)
            if bound.most < pool.capacity:
                yield _oversized(PlanPart.POOL, name, pool.capacity, bound)


def _groups(context: Context) -> Iterator[Finding]:
    lanes_of: dict[Group, list[Lane]] = defaultdict(list)
    for lane in context.deployment.lanes:
        for group in lane.route.groups:
            lanes_of[group].append(lane)
    for group in context.deployment.groups:
        if not group.queues_known or not group.slots:
            continue
        if not lanes_of[group]:
            yield _unused(PlanPart.WORKER, group.name, group.slots)
        elif not group.counts_pool_slots:
            bound = _bound_on_group(lanes_of[group], context.deployment.parallelism)
            if bound.most < group.slots:
                yield _oversized(PlanPart.WORKER, group.name, group.slots, bound)


def _bound_on_pool(lanes: list[Lane], parallelism: Limit) -> Bound:
    by_route: dict[Route, list[Lane]] = defaultdict(list)
    for lane in lanes:
        by_route[lane.route].append(lane)
    through_workers: float = 0
    for route, route_lanes in by_route.items():
        # Workers that can take none of the tasks are another rule's finding.
        worker_slots = usable_slots(route, {lane.worker_claim.weight for lane in route_lanes}) or inf
        pool_slots_in_each = max(lane.weight / lane.worker_claim.weight for lane in route_lanes)
        through_workers += worker_slots * pool_slots_in_each
    heaviest = max(lane.weight for lane in lanes)
    bounds = [
        Bound(parallelism.capacity * heaviest, parallelism.title),
        Bound(through_workers, "the workers on its tasks' queues"),
    ]
    return min(bounds, key=attrgetter("most"))


def _bound_on_group(lanes: list[Lane], parallelism: Limit) -> Bound:
    most_tasks: dict[Limit, float] = defaultdict(float)
    for lane in lanes:
        most_tasks[lane.pool] = max(most_tasks[lane.pool], lane.pool.fits(lane.weight) or inf)
    bounds = [Bound(parallelism.capacity, parallelism.title), Bound(sum(most_tasks.values()), "its tasks' pools")]
    return min(bounds, key=attrgetter("most"))


def _unused(part: PlanPart, name: str, slots: float) -> Finding:
    return _finding(part, name, slots, "no task uses it", "Remove it, or check that its name is right.")


def _oversized(part: PlanPart, name: str, slots: float, bound: Bound) -> Finding:
    problem = f"only {bound.most:,.0f} can ever be in use, because of {bound.name}"
    return _finding(part, name, slots, problem, f"Shrink it to {count(bound.most, 'slot')}.")


def _finding(part: PlanPart, name: str, slots: float, problem: str, fix: str) -> Finding:
    return Finding(
        rule=RULE,
        severity="info",
        verdict="ok",
        resource=name,
        subject=f"{NOUNS[part]} {shown(name)}",
        tasks=[],
        message=f"{NOUNS[part].capitalize()} {shown(name)} has {count(slots, 'slot')}, but {problem}.",
        consequence="Nothing breaks, but making it larger will not help.",
        fixes=[Fix(fix, part, name)],
    )
