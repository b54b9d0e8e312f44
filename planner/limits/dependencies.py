"""The peak use of each shared dependency that all the limits together allow."""

from collections import defaultdict
from dataclasses import dataclass, field
from math import ceil, inf
from operator import attrgetter
from typing import NamedTuple

from planner.limits.kinds import Budget
from planner.limits.load import InFlight, Load, Value, grouped, one, route_of, worker_slots
from planner.limits.model import ASSUMED_DURATION, DagNode, TaskNode, Use
from planner.limits.room import usable_slots
from planner.limits.workers import Group
from planner.plan.schema import RateLimit

# Rates are scaled to whole numbers, which keeps the search for overlaps exact.
MILLIONTHS = 1_000_000
ROUNDING = 1e-3


class Bound(NamedTuple):
    """The most that one kind of limit lets through."""

    most: float
    name: str  # For people to read.


@dataclass
class DependencyUsage:
    budget: Budget
    uses: dict[TaskNode, Use]
    connections: float = 0  # At peak.
    bound_by: str = ""  # What keeps the connections from going higher, for people to read.
    by_dag: dict[DagNode, float] = field(default_factory=dict)  # Connections that each DAG alone can open.
    processes: float = 0  # Instances that make requests at once.
    rate: float = 0  # Tokens a second that its users would take.
    fastest_rate: float = 0  # Of one instance.
    outruns_bucket: bool = False

    @property
    def is_overloaded(self) -> bool:
        return self.connections > self.budget.capacity

    @property
    def safe_instances(self) -> int:
        """How many of its fastest users the real rate allows at once."""
        assert self.budget.rate_limit
        return max(1, int(self.budget.rate_limit.per_second / (self.fastest_rate or inf) + 1e-9))


def dependency_usage(load: Load, every_run_slot: bool = False) -> list[DependencyUsage]:
    deployment = load.deployment
    if not deployment.budgets:
        return []
    uses: dict[Budget, dict[TaskNode, Use]] = defaultdict(dict)
    for task in load.tasks:
        for use in task.uses:
            uses[use.budget][task] = use
    runs = attrgetter("run_cap") if every_run_slot else load.runs
    in_flight = InFlight(deployment, load.absent, runs=runs, tasks=load.tasks)
    usages = []
    for budget in deployment.budgets:
        usage = DependencyUsage(budget, uses[budget])
        _measure_connections(usage, in_flight)
        if budget.rate_limit:
            _measure_rate(usage, budget.rate_limit, in_flight)
        usages.append(usage)
    return usages


def _measure_connections(usage: DependencyUsage, load: Load) -> None:
    def connections(task: TaskNode) -> float:
        return usage.uses[task].connections

    holders = [task for task in usage.uses if connections(task)]
    if holders:
        bound = _tightest_bound(load, holders, connections)
        usage.connections = bound.most
        usage.bound_by = bound.name
        usage.by_dag = load.peak_by_dag(holders, connections)


def _measure_rate(usage: DependencyUsage, bucket: RateLimit, load: Load) -> None:
    rates = {}
    for task, use in usage.uses.items():
        if use.requests != 0 and (load.deployment.assumes_durations or _has_known_rate(task, use, bucket)):
            rates[task] = _rate_of_one(task, use, bucket)
    if not rates:
        return

    def scaled_rate(task: TaskNode) -> float:
        return ceil(rates[task] * MILLIONTHS - ROUNDING) or 1

    callers = list(rates)
    usage.processes = _tightest_bound(load, callers, one).most
    usage.rate = _tightest_bound(load, callers, scaled_rate).most / MILLIONTHS
    usage.fastest_rate = max(rates.values())
    usage.outruns_bucket = _outruns(usage, bucket, callers)


def _uses_whole_bucket(use: Use, bucket: RateLimit) -> bool:
    """A task with a bucket of its own that states no count of requests may use all of it."""
    return bucket.scope == "process" and use.requests is None


def _has_known_rate(task: TaskNode, use: Use, bucket: RateLimit) -> bool:
    return task.duration is not None or _uses_whole_bucket(use, bucket)


def _typical_seconds(task: TaskNode) -> float:
    if task.duration is None:
        return ASSUMED_DURATION
    return max(task.duration.median, 1)


def _rate_of_one(task: TaskNode, use: Use, bucket: RateLimit) -> float:
    """Tokens a second that one instance takes."""
    if _uses_whole_bucket(use, bucket):
        return bucket.per_second
    seconds = _typical_seconds(task)
    rate = (use.requests or 1) * use.cost / seconds
    if bucket.scope == "process":
        return min(rate, bucket.per_second + bucket.burst / seconds)
    return rate


def _outruns(usage: DependencyUsage, bucket: RateLimit, callers: list[TaskNode]) -> bool:
    if not usage.processes:
        return False
    if bucket.scope == "process" and usage.processes <= 1:
        return False
    busy_for = max(_typical_seconds(task) * ceil(task.width / usage.processes) for task in callers)
    excess = (usage.rate - bucket.per_second) * busy_for
    if any(_uses_whole_bucket(usage.uses[task], bucket) for task in callers):
        return excess > ROUNDING
    # The bucket starts full, so a short excess is absorbed.
    return excess > bucket.burst + ROUNDING


def _tightest_bound(load: Load, tasks: list[TaskNode], value: Value) -> Bound:
    parallelism = load.deployment.parallelism
    bounds = [
        Bound(load.demand(tasks, value), "the DAGs' own limits and task order"),
        Bound(load.peak(tasks, value), "pools"),
        Bound(load.best_of(tasks, value, parallelism.capacity, load.cost_in(parallelism)), parallelism.title),
        Bound(_through_workers(load, tasks, value), "workers"),
    ]
    return min(bounds, key=attrgetter("most"))


def _through_workers(load: Load, tasks: list[TaskNode], value: Value) -> float:
    def cost(task: TaskNode) -> float:
        return worker_slots(task) if load.holds(task, route_of(task)) else 0

    by_route = grouped(tasks, route_of)
    total: float = 0
    groups: set[Group] = set()
    for route, users in by_route.items():
        slots = usable_slots(route, {worker_slots(task) for task in users}) or inf
        total += min(load.peak(users, value), load.best_of(users, value, slots, cost))
        groups.update(route.groups)
    if all(route.groups and route.complete for route in by_route):
        # Routes may share a group, whose slots then count only once.
        slots = sum(group.slots for group in groups)
        total = min(total, load.best_of(tasks, value, slots, cost))
    return total
