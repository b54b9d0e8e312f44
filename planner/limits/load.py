"""Realistic load: how many runs overlap, and how much of a resource their tasks can want at once."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from math import ceil, inf
from operator import attrgetter
from typing import TypeVar

from planner.limits.model import DagNode, Deployment, Lane, Limit, TaskNode
from planner.limits.order import Chains, ExactOrder, awaited_parents, order_of
from planner.plan.schedule import most_ticks_within

Key = TypeVar("Key", bound=Hashable)
Value = Callable[[TaskNode], float]


def one(task: TaskNode) -> float:
    return 1


def pool_slots(task: TaskNode) -> float:
    return task.spec.pool_slots


def lane_of(task: TaskNode) -> Lane:
    assert task.lane, "Empty tasks add no load."
    return task.lane


def grouped(tasks: Iterable[TaskNode], key: Callable[[TaskNode], Key]) -> dict[Key, list[TaskNode]]:
    groups = defaultdict(list)
    for task in tasks:
        groups[key(task)].append(task)
    return dict(groups)


class Load:
    """Methods take tasks in the deployment's order, which within a DAG is upstream first."""

    def __init__(
        self, deployment: Deployment, absent: Collection[TaskNode], duration: Value = attrgetter("p95")
    ) -> None:
        self.deployment = deployment
        self.duration = duration
        self.absent = absent
        self.tasks = [t for t in deployment.tasks if t.lane and not t.dag.spec.paused and t not in absent]
        self._runs: dict[DagNode, int] = {}
        self._orders: dict[DagNode, ExactOrder | Chains] = {}

    def runs(self, dag: DagNode) -> int:
        """Runs that can be open together, from its schedule, its length and its backfill."""
        if dag not in self._runs:
            runs = min(dag.max_active_runs, 1)
            if dag.max_active_runs > 1 and dag.spec.schedule:
                length = min(self.run_length(dag), dag.spec.dagrun_timeout or inf)
                runs = most_ticks_within(dag.spec.schedule, length)
            if dag.backfill and not self.deployment.behaviour.backfills_have_own_cap:
                runs += dag.backfill.runs or dag.max_active_runs
            self._runs[dag] = min(runs, dag.max_active_runs) + dag.backfill_runs
        return self._runs[dag]

    def run_length(self, dag: DagNode) -> float:
        """The longest path through a run that has the deployment to itself."""
        ends: dict[TaskNode, float] = {}
        for task in dag.tasks:
            length = 0 if task in self.absent else self.duration(task)
            if length and task.spec.map_count > 1:
                length *= ceil(task.spec.map_count / max(self._alone(task), 1))
            ends[task] = length + max([ends[parent] for parent in awaited_parents(task)], default=0)
        return max(ends.values(), default=0)

    def _alone(self, task: TaskNode) -> float:
        lane = lane_of(task)
        shared = lane.pool.fits(lane.weight), lane.route.room(lane.weight) or inf
        return min(self.in_one_run(task), self.deployment.parallelism.capacity, *shared)

    def in_one_run(self, task: TaskNode) -> float:
        width = task.spec.map_count
        if width == 1:
            return 1
        return min(width, task.dag.active_tasks.capacity, *(cap.capacity for cap in task.caps))

    def instances(self, task: TaskNode) -> float:
        instances = self.in_one_run(task) * self.runs(task.dag)
        return min(instances, *(self.places(cap, task.dag) for cap in task.caps)) if task.caps else instances

    def places(self, limit: Limit, dag: DagNode) -> float:
        return limit.capacity * (self.runs(dag) if limit.per_run else 1)

    def _overlap(self, dag: DagNode, weights: dict[TaskNode, float]) -> list[TaskNode]:
        if len(weights) == 1:
            return list(weights)
        if dag not in self._orders:
            self._orders[dag] = order_of(dag.tasks)
        return self._orders[dag].heaviest_overlap(weights)

    def burst(self, tasks: Iterable[TaskNode], value: Value = one) -> dict[TaskNode, int]:
        """The instances that are ready if all that can be ready arrives together."""
        return {
            task: task.spec.map_count * self.runs(dag)
            for dag, own in grouped(tasks, attrgetter("dag")).items()
            for task in self._overlap(dag, {task: task.spec.map_count * value(task) for task in own})
        }

    def peak_by_dag(self, tasks: Iterable[TaskNode], value: Value = one) -> dict[DagNode, float]:
        """The most that each DAG's own limits and task order let it hold. Never an underestimate."""
        peaks = {}
        for dag, own in grouped(tasks, attrgetter("dag")).items():
            places = self.places(dag.active_tasks, dag)
            if len(own) == 1:
                peaks[dag] = min(self.instances(own[0]), places) * value(own[0])
                continue
            weights = {task: self.in_one_run(task) * value(task) for task in own}
            peak = self.runs(dag) * sum([weights[task] for task in self._overlap(dag, weights)])
            if peak > places or any(task.caps for task in own):
                peak = min(peak, self._best_of(own, value, places))
            peaks[dag] = peak
        return peaks

    def peak(self, tasks: list[TaskNode], value: Value = one) -> float:
        """As `peak_by_dag`, summed, and held to what the pools let through."""
        by_pool = {
            pool: (sum(self.peak_by_dag(own, value).values()), self._best_of(own, value, pool.capacity, pool_slots))
            for pool, own in grouped(tasks, lambda task: lane_of(task).pool).items()
        }
        return min(sum(map(min, by_pool.values())), sum(self.peak_by_dag(tasks, value).values()))

    def _best_of(self, tasks: list[TaskNode], value: Value, room: float, cost: Value = one) -> float:
        """An upper bound on the value of instances that fit in `room`: the densest go first."""
        offered: dict[tuple[float, float], float] = defaultdict(int)
        for task in tasks:
            offered[value(task), cost(task)] += self.instances(task)
        total: float = 0
        if room != inf and len({price for _, price in offered}) == 1:
            room -= room % next(iter(offered))[1]
        for (worth, price), instances in sorted(offered.items(), key=lambda item: -item[0][0] / item[0][1]):
            used = min(instances * price, room)
            total += used * worth // price
            room -= used
        return total
