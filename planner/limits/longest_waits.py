"""The longest wait that the limits make normal, if all that can be ready arrives together."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from math import ceil, inf
from operator import attrgetter
from typing import NamedTuple

from planner.limits.limit import Limit
from planner.limits.load import Load, Value, by_dag, one, pool_of, pool_slots, route_of, worker_slots
from planner.limits.model import TaskNode
from planner.limits.pods import loops_before_last_pod
from planner.limits.usage import PoolUsage, QueueUsage
from planner.limits.workers import Group, Route

ROUNDING = 1e-9
Burst = Mapping[TaskNode, float]  # The instances of each task that are ready together.
held_p95 = attrgetter("held_p95")


@dataclass(slots=True)
class Wait:
    limit: str  # For people to read.
    arrivals: float
    at_once: float
    waves: int = 0  # Ahead of the last task.
    p95: float = 0  # Of one wave.
    startup: float = 0
    assumed: int = 0  # Tasks among the arrivals that state no duration.

    @property
    def seconds(self) -> float:
        return self.waves * self.p95 + self.startup


class Bursts(NamedTuple):
    """The longest wait comes with one of these two."""

    most_tasks: Burst
    most_work: Burst


def _bursts(load: Load, tasks: list[TaskNode], weight: Value) -> Bursts:
    def work(task: TaskNode) -> float:
        return weight(task) * (ceil(task.held_p95) + 1)

    return Bursts(load.burst(tasks, weight), load.burst(tasks, work))


def _longest(waits: Iterable[Wait]) -> Wait:
    return max(waits, key=attrgetter("seconds"))


def scheduled_waits(load: Load, pools: list[PoolUsage]) -> dict[Limit, Wait]:
    """For each pool, its tasks' longest wait in `scheduled`, whichever limit causes it."""
    longest: dict[Limit, Wait] = {}
    for limit, tasks in _overfull_limits(load, pools):
        wait = _wait_in_scheduled(load, limit, tasks)
        for pool in {pool_of(task) for task in tasks}:
            if pool not in longest or wait.seconds > longest[pool].seconds:
                longest[pool] = wait
    return longest


def _overfull_limits(load: Load, pools: list[PoolUsage]) -> Iterator[tuple[Limit, list[TaskNode]]]:
    """The limits that can be asked for more than they have, each with the tasks that ask."""
    for usage in pools:
        if usage.demand > usage.pool.capacity:
            yield usage.pool, usage.users
    parallelism = load.deployment.parallelism
    if sum(usage.demand for usage in pools) > parallelism.capacity and load.peak(load.tasks) > parallelism.capacity:
        yield parallelism, load.tasks
    for dag, tasks in by_dag(load.tasks).items():
        places = load.places(dag.active_tasks, dag)
        instances = load.runs(dag) * sum([task.width for task in tasks])
        if instances > places and sum(load.burst(tasks).values()) > places:
            yield dag.active_tasks, tasks
    for task in load.tasks:
        for cap in task.caps:
            if task.width * load.runs_at(task) > load.places(cap, task.dag):
                yield cap, [task]


def _wait_in_scheduled(load: Load, limit: Limit, tasks: list[TaskNode]) -> Wait:
    weight = pool_slots if limit.kind.counts_slots else one

    def fits(task: TaskNode) -> float:
        if limit.per_run:
            return load.places(limit, task.dag)
        return limit.fits(weight(task))

    waits = []
    for burst in _bursts(load, tasks, weight):
        # Admitted tasks keep their slots while they wait for a worker, so few workers slow the waves.
        wait = _wait(limit.title, burst, fits, min(burst, key=held_p95), _workers_run_at_once(burst))
        if wait.waves:
            wait.startup = max(route_of(task).startup for task in burst)
        waits.append(wait)
    return _longest(waits)


def _workers_run_at_once(burst: Burst) -> float:
    routes = {route_of(task) for task in burst}
    groups: set[Group] = set()
    for route in routes:
        if not route.groups or not route.complete:
            return inf
        groups.update(route.groups)
    weights = {worker_slots(task) for task in burst}
    if len(weights) == 1:
        weight = weights.pop()
        return sum(group.fits(weight) for group in groups)
    slots_asked = sum(worker_slots(task) * instances for task, instances in burst.items())
    mean_weight = slots_asked / sum(burst.values())
    return sum(group.slots for group in groups) / mean_weight


def _wait(limit: str, burst: Burst, fits: Value, last: TaskNode, workers: float = inf) -> Wait:
    """The wait of one instance of `last`, behind the rest of the burst."""
    # Each instance fills a part of a wave. A task of 3 slots in a pool of 4 fills all of one.
    parts = {task: instances / fits(task) for task, instances in burst.items()}
    arrivals = sum(burst.values())
    admitted = arrivals / sum(parts.values())
    running = min(admitted, workers)
    waves = max(0, ceil((arrivals - admitted) / running - ROUNDING))
    if not waves:
        return Wait(limit, arrivals, running)
    parts[last] -= min(1, burst[last]) / fits(last)
    wave_length = _time_to_clear(parts, waves, admitted / running) / waves
    assumed = sum(task.duration is None for task in burst)
    return Wait(limit, arrivals, running, waves, wave_length, assumed=assumed)


def _time_to_clear(parts: Burst, waves: int, scale: float) -> float:
    """When a slot first frees after the longest `waves` of work have started."""
    ahead = []
    waves_left = float(waves)
    for task in sorted(parts, key=held_p95, reverse=True):
        part = min(parts[task] * scale, waves_left)
        ahead.append((task.held_p95, part))
        waves_left -= part
        if waves_left <= ROUNDING:
            break
    work = sum(length * part for length, part in ahead)
    room = 1.0
    for length, part in ahead:
        # A task that outlasts the rest only takes its own slots away from them.
        if length * room <= work or part >= room - ROUNDING:
            break
        work -= length * part
        room -= part
    return max(work, 0) / room


def queued_waits(load: Load, queues: list[QueueUsage]) -> dict[Route, Wait]:
    waits = QueuedWaits(load, queues)
    return {queue.route: waits.of(queue.route) for queue in queues}


class QueuedWaits:
    """A route's longest wait for a worker, behind its own tasks and those of queues that share its workers."""

    def __init__(self, load: Load, queues: list[QueueUsage]) -> None:
        self.load = load
        self.queues = {queue.route: queue for queue in queues}
        self.busy_routes: dict[Group, list[Route]] = defaultdict(list)
        for queue in queues:
            if queue.demand:
                for group in queue.route.groups:
                    self.busy_routes[group].append(queue.route)
        self._admitted: dict[Route, Bursts] = {}

    def of(self, route: Route) -> Wait:
        queue = self.queues[route]
        title = f"workers on {route}"
        if _can_back_up(queue):
            wait = _longest(self._behind_rivals(route, title))
        elif route.makes_pods and queue.demand:
            wait = self._for_a_pod()
        else:
            wait = Wait(title, queue.demand, route.slots)
        wait.startup = route.startup
        return wait

    def _for_a_pod(self) -> Wait:
        """Every queue shares the rate at which pods are made."""
        scheduler = self.load.deployment.scheduler
        demand = sum(queue.demand for route, queue in self.queues.items() if route.makes_pods)
        queued = min(demand, scheduler.parallelism)
        loops = loops_before_last_pod(queued, scheduler)
        return Wait("pod creation", queued, scheduler.pods_per_loop, loops, scheduler.loop)

    def _admitted_bursts(self, route: Route) -> Bursts:
        """Those of a route's ready instances that get as far as `queued`."""
        if route not in self._admitted:
            queue = self.queues[route]
            ready = _bursts(self.load, queue.users, worker_slots)
            self._admitted[route] = Bursts(
                _slowest(ready.most_tasks, queue.demand, worker_slots),
                _slowest(ready.most_work, queue.demand, worker_slots),
            )
        return self._admitted[route]

    def _behind_rivals(self, route: Route, title: str) -> Iterator[Wait]:
        # The part of each route's tasks that comes to these workers. The route is one of its own rivals.
        shares: dict[Route, float] = defaultdict(float)
        for group in route.groups:
            for rival in self.busy_routes[group]:
                shares[rival] += group.slots / rival.slots
        room_by_weight: dict[int, float] = {}

        def fits(task: TaskNode) -> float:
            weight = worker_slots(task)
            if weight not in room_by_weight:
                room_by_weight[weight] = route.listed_workers_fit(weight) or 1
            return room_by_weight[weight]

        for which, burst in enumerate(self._admitted_bursts(route)):
            ahead = {}
            for rival, share in shares.items():
                for task, instances in self._admitted_bursts(rival)[which].items():
                    ahead[task] = instances * share
            last = min(burst, key=held_p95)
            ahead[last] = max(ahead[last] - 1, 0)
            queued = _slowest(ahead, self.load.deployment.parallelism.capacity - 1, one)
            queued[last] = queued.get(last, 0) + 1
            yield _wait(title, queued, fits, last)


def _can_back_up(queue: QueueUsage) -> bool:
    if not queue.route.groups or not queue.demand:
        return False
    # A task of several slots needs them on one replica, so it can wait although there are enough in all.
    return queue.demand > queue.share + ROUNDING or any(worker_slots(task) > 1 for task in queue.users)


def _slowest(burst: Burst, room: float, cost: Value) -> dict[TaskNode, float]:
    """The longest of these instances that fit in `room`."""
    kept = {}
    for task in sorted(burst, key=held_p95, reverse=True):
        instances = min(burst[task], room / cost(task))
        if instances:
            kept[task] = instances
            room -= instances * cost(task)
            if room <= ROUNDING:
                break
    return kept
