"""Who draws on each pool and queue, and their peak demand against what it has."""

from collections import defaultdict
from dataclasses import dataclass
from math import inf

from planner.limits.kinds import Pool
from planner.limits.load import Load, grouped, pool_of, pool_slots, route_of, worker_slots
from planner.limits.model import DagNode, TaskNode
from planner.limits.workers import Group, Route


@dataclass
class PoolUsage:
    pool: Pool
    users: list[TaskNode]  # Those that can run.
    demand_by_dag: dict[DagNode, float]

    @property
    def demand(self) -> float:
        return sum(self.demand_by_dag.values())


@dataclass
class QueueUsage:
    route: Route
    users: list[TaskNode]
    demand: float  # Worker slots that its admitted tasks can want at once.
    share: float = inf  # Worker slots left to it when the queues that share its workers are busy too.


@dataclass
class Usage:
    pools: list[PoolUsage]
    queues: list[QueueUsage]


def usage(load: Load) -> Usage:
    by_pool = grouped(load.tasks, pool_of)
    pools = []
    for pool in load.deployment.pools.values():
        users = by_pool.get(pool, [])
        pools.append(PoolUsage(pool, users, load.peak_by_dag(users, pool_slots)))
    return Usage(pools, queue_usage(load))


def queue_usage(load: Load) -> list[QueueUsage]:
    by_route = grouped(load.tasks, route_of)
    parallelism = load.deployment.parallelism.capacity
    queues = []
    for route in load.deployment.routes:
        users = by_route.get(route, [])
        demand: float = 0
        if users:
            demand = min(load.peak(users, worker_slots), _most_slots_admitted(users, parallelism))
        queues.append(QueueUsage(route, users, demand))
    _share_workers([queue for queue in queues if queue.route.groups and queue.demand], parallelism)
    return queues


def _most_slots_admitted(tasks: list[TaskNode], parallelism: float) -> float:
    """Parallelism counts tasks, and on Edge one task can take several worker slots."""
    return parallelism * max(map(worker_slots, tasks))


def _share_workers(queues: list[QueueUsage], parallelism: float) -> None:
    """Split each group's slots between its queues by their demand, so that no slot counts twice."""
    wanted: dict[Group, float] = defaultdict(float)
    admitted: dict[Group, float] = defaultdict(float)
    for queue in queues:
        most = _most_slots_admitted(queue.users, parallelism)
        for group in queue.route.groups:
            wanted[group] += queue.demand * _part_of(group, queue.route)
            admitted[group] = max(admitted[group], most)
    for queue in queues:
        shares = []
        for group in queue.route.groups:
            competing = min(wanted[group], admitted[group])
            shares.append(group.slots * queue.demand * _part_of(group, queue.route) / competing)
        queue.share = sum(shares)


def _part_of(group: Group, route: Route) -> float:
    return group.slots / route.slots
