"""The peak use of each shared dependency that all the limits together allow."""

from collections import defaultdict
from dataclasses import dataclass
from math import ceil, inf

from planner.limits.kinds import Budget
from planner.limits.load import InFlight, Load, Value, grouped, lane_of, one
from planner.limits.model import ASSUMED_DURATION, DagNode, TaskNode, Use
from planner.plan.schema import RateLimit

# Rates are scaled to whole numbers, which keeps the search for overlaps exact.
MILLIONTHS = 1_000_000


@dataclass
class DependencyUsage:
    budget: Budget
    uses: dict[TaskNode, Use]
    connections: float = 0
    bound_by: str = ""
    by_dag: dict[DagNode, float] | None = None
    processes: float = 0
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
    uses: dict[Budget, dict[TaskNode, Use]] = defaultdict(dict)
    if deployment.budgets:
        for task in load.tasks:
            for use in task.uses:
                uses[use.budget][task] = use
    usages = [DependencyUsage(budget, uses[budget]) for budget in deployment.budgets]
    if uses:
        in_flight = InFlight(deployment, load.absent, runs=(lambda dag: dag.run_cap) if every_run_slot else load.runs)
        for usage in usages:
            if usage.uses:
                _measure(usage, in_flight)
    return usages


def _measure(usage: DependencyUsage, load: Load) -> None:
    if holders := [task for task, use in usage.uses.items() if use.connections]:
        usage.connections, usage.bound_by = _peak(load, holders, lambda task: usage.uses[task].connections)
        usage.by_dag = load.peak_by_dag(holders, lambda task: usage.uses[task].connections)
    bucket = usage.budget.rate_limit
    callers = [task for task, use in usage.uses.items() if use.requests != 0]
    if bucket and not load.deployment.assumes_durations:
        callers = [task for task in callers if _has_known_rate(task, usage.uses[task], bucket)]
    if bucket is None or not callers:
        return
    lengths = {task: max(task.duration.median if task.duration else ASSUMED_DURATION, 1) for task in callers}
    rates = {task: (usage.uses[task].requests or 1) * usage.uses[task].cost / lengths[task] for task in callers}
    if bucket.scope == "process":
        # Each process holds only itself to the bucket. One that states no count may use all of it.
        own = {task: bucket.per_second + bucket.burst / lengths[task] for task in callers}
        rates = {
            task: min(rates[task], own[task]) if usage.uses[task].requests else bucket.per_second for task in callers
        }
    usage.processes = _peak(load, callers, one)[0]
    usage.rate = _peak(load, callers, lambda task: ceil(rates[task] * MILLIONTHS - 1e-3) or 1)[0] / MILLIONTHS
    usage.fastest_rate = max(rates.values())
    # The bucket starts full, so a short excess is absorbed.
    busy_for = max(lengths[task] * ceil(task.width / usage.processes) for task in callers) if usage.processes else 0
    unstated = bucket.scope == "process" and any(usage.uses[task].requests is None for task in callers)
    excess = (usage.rate - bucket.per_second) * busy_for > (0 if unstated else bucket.burst) + 1e-3
    usage.outruns_bucket = excess and (bucket.scope == "global" or usage.processes > 1)


def _has_known_rate(task: TaskNode, use: Use, bucket: RateLimit) -> bool:
    """A rate is requests over a duration, unless the task may use the whole of a bucket of its own."""
    return task.duration is not None or (bucket.scope == "process" and use.requests is None)


def _peak(load: Load, tasks: list[TaskNode], value: Value) -> tuple[float, str]:
    parallelism = load.deployment.parallelism

    def holds_worker(task: TaskNode) -> float:
        return load.holds(task, parallelism)

    by_route = sum(
        min(load.peak(own, value), load.best_of(own, value, route.fits(1) or inf, holds_worker))
        for route, own in grouped(tasks, lambda task: lane_of(task).route).items()
    )
    bounds = {
        "the DAGs' own limits and task order": sum(load.peak_by_dag(tasks, value).values()),
        "pools": load.peak(tasks, value),
        str(parallelism): load.best_of(tasks, value, parallelism.capacity, holds_worker),
        "workers": by_route,
    }
    routes = {lane_of(task).route for task in tasks}
    if all(route.groups and route.complete for route in routes):
        slots = sum(group.slots for group in {group for route in routes for group in route.groups})
        bounds["workers"] = min(by_route, load.best_of(tasks, value, slots, holds_worker))
    tightest = min(bounds, key=bounds.__getitem__)
    return bounds[tightest], tightest
