"""Who draws on each pool and queue, and their peak demand against what it has."""

from collections import defaultdict
from dataclasses import dataclass
from math import inf

from planner.limits.kinds import Pool
from planner.limits.load import Load, grouped, lane_of, pool_slots, worker_slots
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
    by_pool = grouped(load.tasks, lambda task: lane_of(task).pool)
    pools = [
        PoolUsage(pool, by_pool.get(pool, []), load.peak_by_dag(by_pool.get(pool, []), pool_slots))
        for pool in load.deployment.pools.values()
    ]
    return Usage(pools, queue_usage(load))


def queue_usage(load: Load) -> list[QueueUsage]:
    by_route = grouped(load.tasks, lambda task: lane_of(task).route)
    parallelism = load.deployment.parallelism.capacity
    queues = []
    for route in load.deployment.routes:
        users = by_route.get(route, [])
        demand = min(load.peak(users, worker_slots), parallelism * max(map(worker_slots, users))) if users else 0
        queues.append(QueueUsage(route, users, demand))
    _share_workers(queues, parallelism)
    return queues


def _share_workers(queues: list[QueueUsage], parallelism: float) -> None:
    """Split each group's slots between its queues by their demand, so that no slot counts twice."""
    wanted: dict[Group, float] = defaultdict(float)
    for queue in queues:
        for group in queue.route.groups:
            wanted[group] += queue.demand * _part_of(group, queue.route)
    for queue in queues:
        if queue.route.groups and queue.demand:
            most = max(parallelism, queue.demand)
            queue.share = sum(
                group.slots * queue.demand * _part_of(group, queue.route) / min(wanted[group], most)
                for group in queue.route.groups
            )


def _part_of(group: Group, route: Route) -> float:
    return group.slots / route.slots
