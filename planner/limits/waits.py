"""The longest wait that the limits make normal, if all that can be ready arrives together."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from math import ceil, inf
from operator import attrgetter

from planner.limits.load import Load, grouped, lane_of, one, pool_slots
from planner.limits.model import Limit, TaskNode
from planner.limits.usage import PoolUsage, QueueUsage
from planner.wording import shown

ROUNDING = 1e-9


@dataclass(slots=True)
class Wait:
    limit: str
    arrivals: float
    at_once: float
    waves: int  # Ahead of the last task.
    p95: float
    startup: float
    assumed: int  # Tasks among the arrivals that state no duration.

    @property
    def seconds(self) -> float:
        return self.waves * self.p95 + self.startup


def scheduled_waits(load: Load, pools: list[PoolUsage]) -> dict[Limit, Wait]:
    """For each pool, its tasks' longest wait in `scheduled`, whichever limit that is owed to."""
    longest: dict[Limit, Wait] = {}
    for wait, sufferers in _waits_for_limits(load, pools):
        for pool in {lane_of(task).pool for task in sufferers}:
            if pool not in longest or wait.seconds > longest[pool].seconds:
                longest[pool] = wait
    return longest


def _waits_for_limits(load: Load, pools: list[PoolUsage]) -> Iterator[tuple[Wait, list[TaskNode]]]:
    for use in pools:
        if use.demand > use.pool.capacity:
            yield _wait(str(use.pool), load.burst(use.users, pool_slots), _room_in_pool), use.users
    everything = load.burst(load.tasks)
    parallelism = load.deployment.parallelism
    if sum(everything.values()) > parallelism.capacity and load.peak(load.tasks) > parallelism.capacity:
        yield _wait(str(parallelism), everything, _room(parallelism.capacity)), load.tasks
    for dag, tasks in grouped(everything, attrgetter("dag")).items():
        places = load.places(dag.active_tasks, dag)
        if sum(everything[task] for task in tasks) > places:
            burst = {task: everything[task] for task in tasks}
            yield _wait(f"max_active_tasks of {shown(dag.spec.dag_id)}", burst, _room(places)), tasks
    for task in load.tasks:
        for cap in task.caps:
            places, arrivals = load.places(cap, task.dag), task.spec.map_count * load.runs(task.dag)
            if arrivals > places:
                yield _wait(f"{cap} of {task.name}", {task: arrivals}, _room(places)), [task]


def _room_in_pool(task: TaskNode) -> float:
    return lane_of(task).pool.fits(task.spec.pool_slots)


def _room(places: float) -> Callable[[TaskNode], float]:
    return lambda task: places


def _wait(limit: str, burst: Mapping[TaskNode, float], fits: Callable[[TaskNode], float]) -> Wait:
    # Each instance fills a part of a wave. A task of 3 slots in a pool of 4 fills all of one.
    parts = {task: instances / fits(task) for task, instances in burst.items()}
    arrivals = sum(burst.values())
    at_once = arrivals / sum(parts.values())
    # Admitted tasks keep their slots while they wait for a worker, so few workers slow the waves.
    routes = {lane_of(task).route for task in burst}
    groups = {group for route in routes for group in route.groups}
    workers = sum(g.slots for g in groups) if all(r.groups and r.complete for r in routes) else inf
    waves = max(0, ceil((arrivals - at_once) / min(at_once, workers) - ROUNDING))
    startup = max(route.startup for route in routes) if waves else 0
    return Wait(limit, arrivals, min(at_once, workers), waves, _mean_p95(parts), startup, _assumed(burst))


def queued_wait(load: Load, queue: QueueUsage) -> Wait:
    route = queue.route
    waves = max(0, ceil(queue.demand / queue.share - ROUNDING) - 1)
    burst = load.burst(queue.users, one) if waves else {}
    at_once = min(queue.share, route.slots) if route.groups else inf
    return Wait(f"workers on {route}", queue.demand, at_once, waves, _mean_p95(burst), route.startup, _assumed(burst))


def _mean_p95(weights: Mapping[TaskNode, float]) -> float:
    return sum(task.p95 * weight for task, weight in weights.items()) / (sum(weights.values()) or 1)


def _assumed(burst: Mapping[TaskNode, float]) -> int:
    return sum(task.spec.duration is None for task in burst)
