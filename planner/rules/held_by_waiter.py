"""Tasks that may wait in vain keep their slots, and so hold up healthy tasks. Part of held-by-stuck-task."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from math import inf

from planner.limits.head_starts import all_after
from planner.limits.limit import Limit
from planner.limits.load import InFlight, by_dag, lane_of, shared_claims, weight_in
from planner.limits.model import DagNode, TaskNode
from planner.limits.room import Holding
from planner.limits.workers import Route
from planner.plan.schedule import most_ticks_within
from planner.rules import wait_deadlock
from planner.rules.context import Context
from planner.rules.finding import Finding, fix_first, who
from planner.wording import count

RULE = "held-by-stuck-task"
Holders = dict[Limit, dict[TaskNode, Finding]]  # For each limit, the waiters that keep it, and why they do.


def check(context: Context) -> Iterator[Finding]:
    holders = _holders_in_possible_deadlocks(context)
    patience: dict[DagNode, float] = defaultdict(float)
    for task, cause in _waiting_in_vain(context).items():
        assert task.wait
        patience[task.dag] = max(patience[task.dag], task.wait.timeout or inf)
        _add_holder(holders, task, cause)
    load = InFlight(context.deployment, (), runs=lambda dag: _open_runs(dag, patience[dag], context), tasks=[])
    findings = []
    for limit, causes in holders.items():
        tasks = _upstream_first(causes)
        weight = weight_in(limit)
        slots = load.peak(tasks, weight)
        if limit.per_run:
            slots /= load.runs(tasks[0].dag)
        holding = Holding(limit, slots, set(map(weight, tasks)), context.deployment.parallelism.capacity)
        apart = all_after(tasks)
        crowded_out = [task for task in _users(limit, tasks[0].dag, context) if task not in apart]
        if all(
            cause.limit is limit for cause in causes.values()
        ):  # That finding has told of the work that they wait for.
            told = set(causes[tasks[0]].tasks)
            crowded_out = [task for task in crowded_out if task not in told]
        shut_out = {needed for needed in set(map(weight, crowded_out)) if holding.shuts_out(needed)}
        crowded_out = [task for task in crowded_out if weight(task) in shut_out]
        if crowded_out:
            findings.append(_finding(holding, tasks, crowded_out, causes[tasks[0]]))
    context.add_stranded_tasks(findings)
    yield from findings


def _upstream_first(tasks: Collection[TaskNode]) -> list[TaskNode]:
    return [task for dag in by_dag(tasks) for task in dag.tasks if task in tasks]


def _add_holder(holders: Holders, task: TaskNode, cause: Finding) -> None:
    for limit, _ in (*shared_claims(lane_of(task)), *task.dag.claims):
        if task.keeps(limit) and limit.capacity != inf:
            holders[limit][task] = cause


def _holders_in_possible_deadlocks(context: Context) -> Holders:
    """A race is not lost by every run, so its waiters count only against the limit that it is over."""
    holders: Holders = defaultdict(dict)
    for warning in wait_deadlock.check(context):
        limit = warning.limit
        for task in warning.tasks:
            if not task.wait or task in context.load.absent:
                continue
            if limit is None:  # A circle.
                _add_holder(holders, task, warning)
            elif task.keeps(limit) and any(claim.limit is limit for claim in shared_claims(lane_of(task))):
                holders[limit][task] = warning
    return holders


def _waiting_in_vain(context: Context) -> dict[TaskNode, Finding]:
    """Those that hopeless-wait only warns of. Blocked ones are in holders.py."""
    causes = {}
    for fault in context.faults:
        if fault.waits_in_vain and not fault.fate and not fault.paused:
            causes.update({task: fault for task in fault.tasks if task not in context.load.absent})
    return causes


def _open_runs(dag: DagNode, seconds: float, context: Context) -> int:
    """If each stays open for this long."""
    runs = context.load.runs(dag)
    seconds = min(seconds, dag.timeout or inf)
    if seconds == inf and context.load.started.per_second(dag):
        return dag.run_cap
    if dag.arrivals.cadence:
        runs = max(runs, most_ticks_within(dag.arrivals.schedule, seconds))
    return max(min(runs, dag.run_cap), 1)


def _users(limit: Limit, dag: DagNode, context: Context) -> list[TaskNode]:
    if limit is dag.active_tasks:
        return context.by_dag.get(dag, [])
    if not isinstance(limit, Route):
        return context.by_shared_limit.get(limit, [])
    users = []
    for route, tasks in context.by_route.items():
        if route.groups and set(route.groups).issubset(limit.groups):
            users += tasks
    return users


def _finding(holding: Holding, holders: list[TaskNode], crowded_out: list[TaskNode], cause: Finding) -> Finding:
    limit = holding.limit
    held = min(holding.slots, limit.capacity)
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=limit.resource,
        subject=f"{limit.title}, held by waits",
        limit=limit,
        tasks=crowded_out,
        message=f"{who(holders)} can hold {held:,.0f} of the {count(limit.capacity, 'slot')} of {limit.title} in a "
        f"wait that may not end ({cause.rule}: {cause.subject}). That leaves no room for {who(crowded_out)}.",
        consequence="A waiting task keeps its slots until it times out. Healthy tasks wait behind it.",
        fixes=[fix_first(holders[:1] if holders[0] in cause.tasks else cause.tasks, cause)],
    )
