"""The longest wait that the limits make normal, if all that can be ready arrives together."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from math import ceil, inf
from operator import attrgetter

from planner.limits.limit import Limit
from planner.limits.load import Load, Value, grouped, lane_of, one, pool_slots, worker_slots
from planner.limits.model import TaskNode
from planner.limits.usage import PoolUsage, QueueUsage
from planner.limits.workers import Group, Route

ROUNDING = 1e-9
Burst = Mapping[TaskNode, float]


@dataclass(slots=True)
class Wait:
    limit: str
    arrivals: float
    at_once: float
    waves: int = 0  # Ahead of the last task.
    p95: float = 0  # Of one wave.
    startup: float = 0
    assumed: int = 0  # Tasks among the arrivals that state no duration.

    @property
    def seconds(self) -> float:
        return self.waves * self.p95 + self.startup


def _longest(waits: Iterator[Wait]) -> Wait:
    return max(waits, key=attrgetter("seconds"))


def _bursts(load: Load, tasks: list[TaskNode], value: Value) -> list[Burst]:
    """The longest wait comes either with the most tasks or with the most work."""
    return [load.burst(tasks, value), load.burst(tasks, lambda task: value(task) * (ceil(task.held_p95) + 1))]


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
            bursts = _bursts(load, use.users, pool_slots)
            yield _longest(_scheduled(str(use.pool), burst, _room_in_pool) for burst in bursts), use.users
    parallelism = load.deployment.parallelism
    if sum(use.demand for use in pools) > parallelism.capacity and load.peak(load.tasks) > parallelism.capacity:
        bursts = _bursts(load, load.tasks, one)
        yield _longest(_scheduled(str(parallelism), b, _room(parallelism.capacity)) for b in bursts), load.tasks
    for dag, tasks in grouped(load.tasks, attrgetter("dag")).items():
        places = load.places(dag.active_tasks, dag)
        instances = load.runs(dag) * sum([task.width for task in tasks])
        if instances > places and sum(load.burst(tasks).values()) > places:
            bursts = _bursts(load, tasks, one)
            yield _longest(_scheduled(dag.active_tasks.title, burst, _room(places)) for burst in bursts), tasks
    for task in load.tasks:
        for cap in task.caps:
            places, arrivals = load.places(cap, task.dag), task.width * load.runs(task.dag)
            if arrivals > places:
                yield _scheduled(cap.title, {task: arrivals}, _room(places)), [task]


def _room_in_pool(task: TaskNode) -> float:
    return lane_of(task).pool.fits(task.pool_slots)


def _room(places: float) -> Value:
    return lambda task: places


def _scheduled(limit: str, burst: Burst, fits: Value) -> Wait:
    # Admitted tasks keep their slots while they wait for a worker, so few workers slow the waves.
    routes = {lane_of(task).route for task in burst}
    groups = {group for route in routes for group in route.groups}
    workers = sum(group.slots for group in groups) if all(r.groups and r.complete for r in routes) else inf
    wait = _wait(limit, burst, fits, min(burst, key=attrgetter("held_p95")), workers)
    wait.startup = max(route.startup for route in routes) if wait.waves else 0
    return wait


def _wait(limit: str, burst: Burst, fits: Value, last: TaskNode, workers: float = inf) -> Wait:
    # Each instance fills a part of a wave. A task of 3 slots in a pool of 4 fills all of one.
    parts = {task: instances / fits(task) for task, instances in burst.items()}
    arrivals = sum(burst.values())
    admitted = arrivals / sum(parts.values())
    running = min(admitted, workers)
    waves = max(0, ceil((arrivals - admitted) / running - ROUNDING))
    if not waves:
        return Wait(limit, arrivals, running)
    parts[last] -= min(1, burst[last]) / fits(last)
    length = _time_to_clear(parts, waves, admitted / running) / waves
    return Wait(limit, arrivals, running, waves, length, assumed=sum(task.duration is None for task in burst))


def _time_to_clear(parts: Burst, waves: int, scale: float) -> float:
    """When a slot first frees after the longest `waves` of work have started."""
    ahead, left = [], float(waves)
    for task in sorted(parts, key=attrgetter("held_p95"), reverse=True):
        ahead.append((task.held_p95, min(parts[task] * scale, left)))
        if (left := left - ahead[-1][1]) <= ROUNDING:
            break
    work, room = sum(length * part for length, part in ahead), 1.0
    for length, part in ahead:
        # A task that outlasts the rest only takes its own slots away from them.
        if length * room <= work or part >= room - ROUNDING:
            break
        work, room = work - length * part, room - part
    return max(work, 0) / room


def queued_waits(load: Load, queues: list[QueueUsage]) -> dict[Route, Wait]:
    """For each route, the longest wait for a worker, behind its own tasks and those of queues that share them."""
    readers: dict[Group, list[QueueUsage]] = defaultdict(list)
    for queue in queues:
        for group in queue.route.groups if queue.demand else ():
            readers[group].append(queue)
    admitted: dict[Route, list[Burst]] = {}

    def bursts(queue: QueueUsage) -> list[Burst]:
        if queue.route not in admitted:
            admitted[queue.route] = [
                _slowest(b, queue.demand, worker_slots) for b in _bursts(load, queue.users, worker_slots)
            ]
        return admitted[queue.route]

    waits = {}
    for queue in queues:
        route = queue.route
        wait = Wait(f"workers on {route}", queue.demand, route.slots)
        if (
            route.groups
            and queue.demand
            and (queue.demand > queue.share + ROUNDING or any(map(_is_heavy, queue.users)))
        ):
            rivals: dict[Route, float] = defaultdict(float)
            for group in route.groups:
                for rival in readers[group]:
                    rivals[rival.route] += group.slots / rival.route.slots
            sharing = {rival.route: rival for group in route.groups for rival in readers[group]}
            wait = _longest(
                _queued(
                    route, [(bursts(sharing[r])[kind], part) for r, part in rivals.items()], bursts(queue)[kind], load
                )
                for kind in (0, 1)
            )
        wait.startup = route.startup
        waits[route] = wait
    return waits


def _is_heavy(task: TaskNode) -> bool:
    return worker_slots(task) > 1


def _slowest(burst: Burst, room: float, cost: Callable[[TaskNode], float]) -> Burst:
    """The longest of these instances that fit in `room`."""
    kept = {}
    for task in sorted(burst, key=attrgetter("held_p95"), reverse=True):
        if instances := min(burst[task], room / cost(task)):
            kept[task] = instances
            if (room := room - instances * cost(task)) <= ROUNDING:
                break
    return kept


def _queued(route: Route, bursts: list[tuple[Burst, float]], own: Burst, load: Load) -> Wait:
    last = min(own, key=attrgetter("held_p95"))
    others = {task: instances * part for burst, part in bursts for task, instances in burst.items()}
    others[last] = max(others[last] - 1, 0)
    burst = dict(_slowest(others, load.deployment.parallelism.capacity - 1, one))
    burst[last] = burst.get(last, 0) + 1
    return _wait(
        f"workers on {route}",
        burst,
        lambda task: route.listed_workers_fit(lane_of(task).worker_claim.weight) or 1,
        last,
    )
