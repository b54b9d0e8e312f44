"""Realistic load: how many runs overlap, and how much of a resource their tasks can want at once."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from datetime import datetime
from functools import cache
from math import ceil, inf
from operator import attrgetter
from typing import TypeVar

from planner.limits.arm_overlap import ArmOverlap
from planner.limits.arms import Arms
from planner.limits.kinds import WORKERS, Pool
from planner.limits.limit import Claim, Limit
from planner.limits.model import DagNode, Deployment, Lane, Past, TaskNode
from planner.limits.order import Chains, ExactOrder, awaited_parents, order_of
from planner.limits.started_runs import StartedRuns
from planner.limits.workers import Route
from planner.plan.schedule import most_ticks_within

Key = TypeVar("Key", bound=Hashable)
Value = Callable[[TaskNode], float]  # A number for each instance of a task, such as its pool slots.


def one(task: TaskNode) -> int:
    return 1


def pool_slots(task: TaskNode) -> int:
    return task.pool_slots


def worker_slots(task: TaskNode) -> int:
    return lane_of(task).worker_claim.weight


def weight_in(limit: Limit) -> Callable[[TaskNode], int]:
    """How to tell what one instance of a task takes from this limit."""
    if limit.kind is WORKERS:
        return worker_slots
    if limit.kind.counts_slots:
        return pool_slots
    return one


def lane_of(task: TaskNode) -> Lane:
    assert task.lane, "Empty tasks add no load."
    return task.lane


def pool_of(task: TaskNode) -> Pool:
    assert task.lane, "Empty tasks add no load."
    return task.lane.pool


def route_of(task: TaskNode) -> Route:
    assert task.lane, "Empty tasks add no load."
    return task.lane.route


def shared_claims(lane: Lane) -> tuple[Claim, ...]:
    """Its claims on the limits that DAGs share: a pool, parallelism and the workers."""
    return *lane.claims, lane.worker_claim


def grouped(tasks: Iterable[TaskNode], key: Callable[[TaskNode], Key]) -> dict[Key, list[TaskNode]]:
    groups = defaultdict(list)
    for task in tasks:
        groups[key(task)].append(task)
    return dict(groups)


def by_dag(tasks: Iterable[TaskNode]) -> dict[DagNode, list[TaskNode]]:
    return grouped(tasks, attrgetter("dag"))


def by_shared_limit(tasks: Iterable[TaskNode]) -> dict[Limit, list[TaskNode]]:
    """Each task is listed under every shared limit that it claims."""
    users = defaultdict(list)
    for task in tasks:
        for claim in shared_claims(lane_of(task)):
            users[claim.limit].append(task)
    return dict(users)


def _runnable_tasks(deployment: Deployment, absent: Collection[TaskNode]) -> list[TaskNode]:
    tasks = []
    for dag in deployment.dags:
        if dag.adds_load:
            tasks += [task for task in dag.tasks if task.lane and task not in absent]
    in_doubt = deployment.executor_depends_on_team.union(deployment.drifting)
    if in_doubt:
        return [task for task in tasks if task not in in_doubt or _has_room(task)]
    return tasks


def _has_room(task: TaskNode) -> bool:
    """A task that was seen to run, or whose team is not known, may be unblocked although the plan has no room for it.

    There is then nothing to measure its load against.
    """
    claims = (*task.admission_claims, lane_of(task).worker_claim)
    return task.dag.run_cap > 0 and all(claim.fits for claim in claims)


def _most_within(moments: list[datetime], seconds: float) -> int:
    times = sorted(moment.timestamp() for moment in moments)
    most = 0
    for first, time in enumerate(times):
        most = max(most, bisect_left(times, time + seconds) - first)
    return most


class Load:
    """Methods take tasks in the deployment's order, which within a DAG is upstream first."""

    def __init__(
        self,
        deployment: Deployment,
        absent: Collection[TaskNode],
        duration: Value = attrgetter("p95"),
        runs: Callable[[DagNode], int] | None = None,
        tasks: list[TaskNode] | None = None,
        width: Value = attrgetter("width"),
    ) -> None:
        self.deployment = deployment
        self.absent = absent  # Tasks that cannot run.
        self.duration = duration
        self.width = width  # Only the length of a run depends on this.
        if tasks is None:
            tasks = _runnable_tasks(deployment, absent)
        self.tasks = tasks
        self.started = StartedRuns(deployment, absent)
        self.runs = runs or cache(self._realistic_runs)
        self.run_length = cache(self._run_length)
        self._orders: dict[DagNode, ExactOrder | Chains | ArmOverlap] = {}

    def _realistic_runs(self, dag: DagNode) -> int:
        """Runs that can be open together, from its schedule, its length and its backfill."""
        arrivals = dag.arrivals
        runs = 1
        if arrivals.has_ended and dag.backfill:
            runs = 0
        elif dag.max_active_runs > 1 and (arrivals.is_by_the_clock or arrivals.extra_runs):
            length = min(self.run_length(dag), dag.timeout or inf)
            runs = _most_within(arrivals.extra_runs, max(length, 1))
            if arrivals.is_by_the_clock:
                runs += most_ticks_within(arrivals.schedule, length)
        if dag.max_active_runs > 1 and dag in self.started.causes:
            started = self.started.most_within(dag, min(self.run_length(dag), dag.timeout or inf))
            runs = runs + started if arrivals.is_by_the_clock else max(runs, started)
        if dag.backfill and not dag.backfill.has_own_cap:
            runs += dag.backfill.open_runs
        return min(runs, dag.max_active_runs) + dag.backfill_runs

    def _run_length(self, dag: DagNode) -> float:
        """The longest path through a run that has the deployment to itself. It takes the longest arms."""
        ends: dict[TaskNode, float] = {}
        for task in dag.tasks:
            length = 0 if task in self.absent else self.duration(task)
            if length and task.width > 1:
                length *= self._waves(task)
            start: float = 0
            for parent in awaited_parents(task):
                if ends[parent] > start:
                    start = ends[parent]
            ends[task] = start + length
        return max(ends.values(), default=0)

    def length_of(self, task: TaskNode) -> float:
        """How long all its instances in one run take."""
        length = 0 if task in self.absent else self.duration(task)
        if length and task.width > 1:
            length *= self._waves(task)
        return length

    def mean_run_length(self, arms: Arms, shares: Mapping[TaskNode, float]) -> float:
        """As `run_length`, with each task counted only in its share of the runs."""
        ends: dict[TaskNode, float] = {}
        for task in arms.dag.tasks:
            start = arms.mean_end(awaited_parents(task), ends)
            ends[task] = start + shares[task] * self.length_of(task)
        return min(arms.mean_end(arms.dag.tasks, ends), self.run_length(arms.dag))

    def turns(self, dag: DagNode) -> dict[TaskNode, float]:
        """For each task that waits for the run before, the least time from its start in one run to the next."""
        longest_child: dict[TaskNode, float] = defaultdict(float)
        for task in dag.serial_tasks:
            for parent in awaited_parents(task):
                if parent.awaits_past is Past.ITS_CHILDREN_TOO:
                    longest_child[parent] = max(longest_child[parent], self.length_of(task))
        turns = {}
        for task in dag.tasks:
            if task.awaits_past is not Past.NOTHING:
                turns[task] = self.length_of(task) + longest_child[task]
        return turns

    def runs_at(self, task: TaskNode) -> int:
        """Runs that can be at this task together."""
        runs = self.runs(task.dag)
        if task in task.dag.serial_tasks:
            return min(runs, 1)
        return runs

    def _waves(self, task: TaskNode) -> int:
        if task.frees_slots:
            at_once = min((claim.fits for claim in task.admission_claims if task.keeps(claim.limit)), default=inf)
        else:
            at_once = self._at_once_when_alone(task)
        return max(ceil(self.width(task) / max(at_once, 1)), 1)

    def holds(self, task: TaskNode, limit: Limit) -> bool:
        """Whether this limit bounds how many instances of the task are counted."""
        return True

    def _at_once_when_alone(self, task: TaskNode) -> float:
        lane = lane_of(task)
        # A task that no worker takes is counted while it is queued, so workers do not bound it.
        most = min(self.in_one_run(task), lane.worker_claim.fits or inf)
        for claim in lane.claims:
            most = min(most, claim.fits)
        return most

    def in_one_run(self, task: TaskNode) -> float:
        """The instances that the DAG's and the task's own limits allow at once in one run."""
        most: float = task.width
        if most == 1:
            return 1
        for limit in (task.dag.active_tasks, *task.caps):
            if self.holds(task, limit):
                most = min(most, limit.capacity)
        return most

    def instances(self, task: TaskNode) -> float:
        """As `in_one_run`, over all the open runs."""
        most = self.in_one_run(task) * self.runs_at(task)
        for claim in task.own_claims:
            if self.holds(task, claim.limit):
                most = min(most, self.places(claim.limit, task.dag))
        return most

    def places(self, limit: Limit, dag: DagNode) -> float:
        """The capacity of a DAG's or a task's limit, over all the open runs."""
        if limit.per_run:
            return limit.capacity * self.runs(dag)
        return limit.capacity

    def _heaviest_overlap(self, dag: DagNode, weights: dict[TaskNode, float]) -> list[TaskNode]:
        if len(weights) == 1:
            return list(weights)
        if dag not in self._orders:
            order = order_of(dag.tasks)
            if dag.branches and isinstance(order, ExactOrder):
                self._orders[dag] = ArmOverlap(order, Arms(dag))
            else:
                self._orders[dag] = order
        return self._orders[dag].heaviest_overlap(weights)

    def burst(self, tasks: Iterable[TaskNode], value: Value = one) -> dict[TaskNode, int]:
        """The instances that are ready if all that can be ready arrives together."""
        ready = {}
        for dag, dag_tasks in by_dag(tasks).items():
            weights = {task: task.width * value(task) for task in dag_tasks}
            if dag.serial_tasks:
                weights = {task: weight * self.runs_at(task) for task, weight in weights.items()}
            for task in self._heaviest_overlap(dag, weights):
                ready[task] = task.width * self.runs_at(task)
        return ready

    def peak_by_dag(self, tasks: Iterable[TaskNode], value: Value = one) -> dict[DagNode, float]:
        """The most that each DAG's own limits and task order let it hold. Never an underestimate."""
        return {dag: self._peak_of_dag(dag, dag_tasks, value) for dag, dag_tasks in by_dag(tasks).items()}

    def _peak_of_dag(self, dag: DagNode, tasks: list[TaskNode], value: Value) -> float:
        limit = dag.active_tasks
        places = self.places(limit, dag)
        if len(tasks) == 1 and self.holds(tasks[0], limit):
            return min(self.instances(tasks[0]), places) * value(tasks[0])
        weights = {task: self.in_one_run(task) * value(task) for task in tasks}
        in_each_run = sum([weights[task] for task in self._heaviest_overlap(dag, weights)])
        peak = self.runs(dag) * in_each_run
        if peak > places or dag.serial_tasks or any(task.own_claims for task in tasks):
            peak = min(peak, self.best_of(tasks, value, places, self.cost_in(limit)))
        return peak

    def demand(self, tasks: Iterable[TaskNode], value: Value = one) -> float:
        """`peak_by_dag`, summed over the DAGs."""
        return sum(self.peak_by_dag(tasks, value).values())

    def peak(self, tasks: list[TaskNode], value: Value = one) -> float:
        """As much of `demand` as the pools let through."""
        through_pools: float = 0
        for pool, users in grouped(tasks, pool_of).items():
            fits_in_pool = self.best_of(users, value, pool.capacity, self.cost_in(pool))
            through_pools += min(self.demand(users, value), fits_in_pool)
        return min(through_pools, self.demand(tasks, value))

    def cost_in(self, limit: Limit) -> Value:
        """What an instance takes from the limit while it is counted."""
        weight = weight_in(limit)

        def cost(task: TaskNode) -> float:
            return weight(task) if self.holds(task, limit) else 0

        return cost

    def best_of(self, tasks: list[TaskNode], value: Value, room: float, cost: Value) -> float:
        """An upper bound on the value of instances that fit in `room`: most value for the cost goes first."""
        total: float = 0
        offered: dict[tuple[float, float], float] = defaultdict(int)  # Instances, by their value and cost.
        for task in tasks:
            price = cost(task)
            if price:
                offered[value(task), price] += self.instances(task)
            else:
                total += value(task) * self.instances(task)
        prices = {price for _, price in offered}
        if room != inf and len(prices) == 1:
            room -= room % prices.pop()
        for worth, price in sorted(offered, key=lambda offer: offer[0] / offer[1], reverse=True):
            used = min(offered[worth, price] * price, room)
            total += used * worth // price
            room -= used
        return total


class InFlight(Load):
    """Counts work that is under way. Most limits do not count a task while it is deferred.

    A task that awaits input does no work meanwhile, so it is under way only while it holds every limit.
    """

    def holds(self, task: TaskNode, limit: Limit) -> bool:
        return not task.defers or limit.counts_deferred
