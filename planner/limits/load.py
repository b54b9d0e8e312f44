"""Realistic load: how many runs overlap, and how much of a resource their tasks can want at once."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from datetime import datetime
from functools import cache
from math import ceil, inf
from operator import attrgetter
from typing import TypeVar

from planner.limits.limit import Limit
from planner.limits.model import DagNode, Deployment, Lane, TaskNode
from planner.limits.order import Chains, ExactOrder, awaited_parents, order_of
from planner.plan.schedule import most_ticks_within

Key = TypeVar("Key", bound=Hashable)
Value = Callable[[TaskNode], float]


def one(task: TaskNode) -> float:
    return 1


def pool_slots(task: TaskNode) -> float:
    return task.pool_slots


def worker_slots(task: TaskNode) -> float:
    return lane_of(task).worker_claim.weight


def lane_of(task: TaskNode) -> Lane:
    assert task.lane, "Empty tasks add no load."
    return task.lane


def grouped(tasks: Iterable[TaskNode], key: Callable[[TaskNode], Key]) -> dict[Key, list[TaskNode]]:
    groups = defaultdict(list)
    for task in tasks:
        groups[key(task)].append(task)
    return dict(groups)


def _most_within(moments: list[datetime], seconds: float) -> int:
    times = sorted(moment.timestamp() for moment in moments)
    return max((bisect_left(times, time + seconds) - index for index, time in enumerate(times)), default=0)


class Load:
    """Methods take tasks in the deployment's order, which within a DAG is upstream first."""

    def __init__(
        self,
        deployment: Deployment,
        absent: Collection[TaskNode],
        duration: Value = attrgetter("p95"),
        runs: Callable[[DagNode], int] | None = None,
        tasks: list[TaskNode] | None = None,
    ) -> None:
        self.deployment = deployment
        self.duration = duration
        self.width: Value = attrgetter("width")  # Of a task, for the length of a run.
        self.absent = absent
        if tasks is None:
            tasks = [t for dag in deployment.dags if not dag.paused for t in dag.tasks if t.lane and t not in absent]
        self.tasks = tasks
        self.runs = runs or cache(self._realistic_runs)
        self.run_length = cache(self._run_length)
        self._orders: dict[DagNode, ExactOrder | Chains] = {}

    def _realistic_runs(self, dag: DagNode) -> int:
        """Runs that can be open together, from its schedule, its length and its backfill."""
        arrivals, runs = dag.arrivals, 1
        if dag.max_active_runs > 1 and (arrivals.is_by_the_clock or arrivals.extra_runs):
            length = min(self.run_length(dag), dag.timeout or inf)
            runs = _most_within(arrivals.extra_runs, max(length, 1))
            if arrivals.is_by_the_clock:
                runs += most_ticks_within(arrivals.schedule, length)
        if dag.backfill and not dag.backfill.has_own_cap:
            runs += dag.backfill.open_runs
        return min(runs, dag.max_active_runs) + dag.backfill_runs

    def _run_length(self, dag: DagNode) -> float:
        """The longest path through a run that has the deployment to itself."""
        ends: dict[TaskNode, float] = {}
        for task in dag.tasks:
            length = 0 if task in self.absent else self.duration(task)
            if length and task.width > 1 and not task.frees_slots:
                length *= ceil(self.width(task) / max(self._alone(task), 1))
            start: float = 0
            for parent in awaited_parents(task):
                if ends[parent] > start:
                    start = ends[parent]
            ends[task] = start + length
        return max(ends.values(), default=0)

    def holds(self, task: TaskNode, limit: Limit) -> bool:
        return True

    def _alone(self, task: TaskNode) -> float:
        lane = lane_of(task)
        shared = lane.pool.fits(lane.weight), lane.worker_claim.fits or inf
        return min(self.in_one_run(task), self.deployment.parallelism.capacity, *shared)

    def in_one_run(self, task: TaskNode) -> float:
        width = task.width
        if width == 1:
            return 1
        return min(
            [width, *(limit.capacity for limit in (task.dag.active_tasks, *task.caps) if self.holds(task, limit))]
        )

    def instances(self, task: TaskNode) -> float:
        instances = self.in_one_run(task) * self.runs(task.dag)
        return (
            min([instances, *(self.places(cap, task.dag) for cap in task.caps if self.holds(task, cap))])
            if task.caps
            else instances
        )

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
            task: task.width * self.runs(dag)
            for dag, own in grouped(tasks, attrgetter("dag")).items()
            for task in self._overlap(dag, {task: task.width * value(task) for task in own})
        }

    def peak_by_dag(self, tasks: Iterable[TaskNode], value: Value = one) -> dict[DagNode, float]:
        """The most that each DAG's own limits and task order let it hold. Never an underestimate."""
        peaks = {}
        for dag, own in grouped(tasks, attrgetter("dag")).items():
            places = self.places(dag.active_tasks, dag)
            if len(own) == 1 and self.holds(own[0], dag.active_tasks):
                peaks[dag] = min(self.instances(own[0]), places) * value(own[0])
                continue
            weights = {task: self.in_one_run(task) * value(task) for task in own}
            peak = self.runs(dag) * sum([weights[task] for task in self._overlap(dag, weights)])
            if peak > places or any(task.caps for task in own):
                peak = min(peak, self.best_of(own, value, places, self._cost_in(dag.active_tasks, one)))
            peaks[dag] = peak
        return peaks

    def peak(self, tasks: list[TaskNode], value: Value = one) -> float:
        """As `peak_by_dag`, summed, and held to what the pools let through."""
        by_pool = {
            pool: (
                sum(self.peak_by_dag(own, value).values()),
                self.best_of(own, value, pool.capacity, self._cost_in(pool, pool_slots)),
            )
            for pool, own in grouped(tasks, lambda task: lane_of(task).pool).items()
        }
        return min(sum(map(min, by_pool.values())), sum(self.peak_by_dag(tasks, value).values()))

    def _cost_in(self, limit: Limit, weight: Value) -> Value:
        return lambda task: weight(task) * self.holds(task, limit)

    def best_of(self, tasks: list[TaskNode], value: Value, room: float, cost: Value) -> float:
        """An upper bound on the value of instances that fit in `room`: the densest go first."""
        offered: dict[tuple[float, float], float] = defaultdict(int)
        for task in tasks:
            offered[value(task), cost(task)] += self.instances(task)
        total: float = sum(worth * offered.pop((worth, 0)) for worth, price in list(offered) if not price)
        if room != inf and len({price for _, price in offered}) == 1:
            room -= room % next(iter(offered))[1]
        for (worth, price), instances in sorted(offered.items(), key=lambda item: -item[0][0] / item[0][1]):
            used = min(instances * price, room)
            total += used * worth // price
            room -= used
        return total


class InFlight(Load):
    """Counts work that is under way, of which deferred tasks slip past most limits."""

    def holds(self, task: TaskNode, limit: Limit) -> bool:
        return not task.defers or limit.counts_deferred
