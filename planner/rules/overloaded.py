"""Schedules that ask for more, on average, than a limit can give.

Only stated durations count: an assumed one is no ground for saying that a schedule cannot be kept.
Nor is an assumed branch rate.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter

from planner.limits.arms import Arms
from planner.limits.kinds import DEPENDS_ON_PAST, Pool
from planner.limits.limit import Limit
from planner.limits.load import Load, by_dag, shared_claims
from planner.limits.model import DagNode, Lane, TaskNode
from planner.limits.pool_sizes import mean_usable_slots
from planner.limits.room import usable_slots
from planner.limits.workers import Route
from planner.rules.context import Context
from planner.rules.finding import Finding, Fix, PlanPart
from planner.wording import count, shown, span

RULE = "overloaded"
SLACK = 1 + 1e-9  # So that a limit that is exactly full is not flagged for a rounding error.


@dataclass
class Averages:
    """For each scheduled task with a stated duration, retries included."""

    seconds: dict[TaskNode, float] = field(default_factory=dict)  # From an instance's start to its last try's end.
    instances: dict[TaskNode, float] = field(default_factory=dict)  # Under way at any moment.
    arms: dict[DagNode, Arms] = field(default_factory=dict)  # Of the DAGs that branch.
    shares: dict[TaskNode, float] = field(
        default_factory=dict
    )  # Of those DAGs' runs, in which the task is not skipped.


@dataclass
class Demand:
    """What scheduled work needs of one limit, on average."""

    slots: float = 0
    weights: set[int] = field(default_factory=set)


def check(context: Context) -> Iterator[Finding]:
    averages = _averages(context)
    yield from _shared_limits(averages, context)
    yield from _task_limits(averages)
    yield from _dag_limits(averages, context)


def _runs_per_second(dag: DagNode, context: Context) -> float:
    started = context.load.started
    by_others = started.by_others_per_second(dag)
    if not by_others or not dag.arrivals.assets or not dag.arrivals.batches_asset_events:
        return started.per_second(dag)
    # Events that pile up make one run, so they never come faster than the DAG can take them.
    most = dag.max_active_runs / max(context.load.run_length(dag), 1)
    return max(min(started.per_second(dag), most), started.per_second(dag) - by_others)


def _averages(context: Context) -> Averages:
    averages = Averages()
    for dag, tasks in context.by_dag.items():
        runs_per_second = _runs_per_second(dag, context)
        if not runs_per_second:
            continue
        if dag.branches:
            averages.arms[dag] = Arms(dag)
            averages.shares.update(averages.arms[dag].least_shares(_stated_work))
        for task in tasks:
            if not task.duration:
                continue
            one_try = task.duration.mean
            elapsed = held = one_try
            if task.retries.failures:
                tries = task.retries.load()
                elapsed = one_try * tries.attempts + tries.sleep
                held += task.retries.slot_seconds(tries.attempts - 1, tries.sleep, one_try) / task.pool_slots
            averages.seconds[task] = elapsed
            averages.instances[task] = held * task.mean_width * runs_per_second
    for task, share in averages.shares.items():
        if task in averages.instances:
            averages.instances[task] *= share
    return averages


def _stated_work(task: TaskNode) -> float:
    return task.duration.mean * task.mean_width if task.duration else 0


def _shared_limits(averages: Averages, context: Context) -> Iterator[Finding]:
    demands: dict[Limit, Demand] = defaultdict(Demand)
    for lane in context.deployment.lanes:
        _add_lane(lane, averages, demands)
    for limit, demand in demands.items():
        if isinstance(limit, Route):
            if not limit.groups or not limit.complete or limit not in context.by_route:
                continue
            demand = _demand_on_workers(limit, demands, context)
        usable = usable_slots(limit, demand.weights)
        if isinstance(limit, Pool) and limit.policies and demand.slots:
            usable = mean_usable_slots(limit, demand.weights)
        if demand.slots > usable * SLACK:
            users = context.by_shared_limit[limit]
            yield _finding(limit, demand.slots, usable, users, _enlarge(limit, demand.slots))


def _add_lane(lane: Lane, averages: Averages, demands: dict[Limit, Demand]) -> None:
    running = 0.0
    deferred = 0.0
    for task in lane.tasks:
        instances = averages.instances.get(task, 0)
        if not task.frees_slots:
            running += instances
        elif task.defers:
            deferred += instances
    for limit, weight in shared_claims(lane):
        demand = demands[limit]
        holding = running + deferred if limit.counts_deferred else running
        if holding:
            demand.slots += holding * weight
            demand.weights.add(weight)


def _demand_on_workers(route: Route, demands: dict[Limit, Demand], context: Context) -> Demand:
    """Queues that have no other workers to go to count against this route's too."""
    groups = set(route.groups)
    total = Demand()
    for other in context.by_route:
        if other.groups and other.complete and groups.issuperset(other.groups):
            total.slots += demands[other].slots
            total.weights |= demands[other].weights
    return total


def _enlarge(limit: Limit, needed: float) -> Fix:
    if isinstance(limit, Pool):
        text = f"Raise {limit} above {needed:,.1f} slots, if the system behind it can take that."
        return Fix(text, PlanPart.POOL, limit.resource)
    if isinstance(limit, Route):
        group = limit.groups[0].name
        return Fix(f"Add replicas to {shown(group)}.", PlanPart.WORKER, group)
    return Fix("Raise parallelism, or add a scheduler.", PlanPart.SETTINGS)


def _task_limits(averages: Averages) -> Iterator[Finding]:
    for task, instances in averages.instances.items():
        for cap, _ in task.own_claims:
            if cap.kind is DEPENDS_ON_PAST:  # See _slow_turns.
                continue
            if task.keeps(cap) and not cap.per_run and instances > cap.capacity * SLACK:
                yield _finding(cap, instances, cap.capacity, [task], Fix(f"Raise {cap}.", PlanPart.TASK, task.name))


def _dag_limits(averages: Averages, context: Context) -> Iterator[Finding]:
    mean_load = Load(
        context.deployment,
        context.load.absent,
        duration=lambda task: averages.seconds.get(task, 0),
        width=attrgetter("mean_width"),
        tasks=[],
    )
    for dag, timed in by_dag(averages.instances).items():
        gap = 1 / _runs_per_second(dag, context)
        if dag.serial_tasks and dag.max_active_runs > 1:
            yield from _slow_turns(mean_load.turns(dag), averages, gap)
        limit = dag.active_tasks
        one_at_a_time = sum([averages.seconds[task] * task.mean_width for task in timed])
        if not dag.max_active_runs or one_at_a_time <= gap * min(dag.max_active_runs, limit.capacity):
            continue
        tasks = context.tasks_that_can_run(dag)
        running = sum([averages.instances[task] for task in timed if not task.frees_slots])
        if not limit.per_run and running > limit.capacity * SLACK:
            yield _finding(limit, running, limit.capacity, tasks, _raise_dag_limit(limit, dag))
            continue
        if dag in averages.arms:
            longest_path = mean_load.mean_run_length(averages.arms[dag], averages.shares)
        else:
            longest_path = mean_load.run_length(dag)
        run_length = max(longest_path, running * gap / (limit.capacity or 1))
        if run_length > gap * dag.max_active_runs * SLACK:
            yield _runs_finding(dag, tasks, run_length, gap)


def _slow_turns(turns: dict[TaskNode, float], averages: Averages, gap: float) -> Iterator[Finding]:
    for task, turn in turns.items():
        seconds = turn * averages.shares.get(task, 1)
        if seconds > gap * SLACK:
            yield Finding(
                rule=RULE,
                severity="warning",
                verdict="at-risk",
                resource=task.name,
                subject=f"depends_on_past of {shown(task.name)}",
                tasks=[task],
                message=f"{task.name} waits for the run before, so runs get past it one at a time. Each takes "
                f"{span(seconds)}, and one is due every {span(gap)}.",
                consequence="Runs fall further and further behind, whatever max_active_runs is.",
                fixes=[
                    Fix(
                        "Turn off depends_on_past and wait_for_downstream, if runs may overlap.",
                        PlanPart.TASK,
                        task.name,
                    ),
                    Fix("Run the DAG less often.", PlanPart.DAG, task.dag.dag_id),
                ],
            )


def _raise_dag_limit(limit: Limit, dag: DagNode) -> Fix:
    return Fix(f"Raise {limit}, or run the DAG less often.", PlanPart.DAG, dag.dag_id)


def _finding(limit: Limit, needed: float, usable: float, tasks: list[TaskNode], fix: Fix) -> Finding:
    has = f"{usable:,.0f}"
    if isinstance(limit, Pool) and limit.policies:
        has = f"{usable:,.1f} on average, since the pool is resized on a schedule"
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=limit.resource,
        subject=limit.title,
        limit=limit,
        tasks=tasks,
        message=f"Scheduled work needs {needed:,.1f} slots of {limit.title} on average, retries included, "
        f"but can use only {has}.",
        consequence="Work arrives faster than it finishes, so the backlog grows until runs are delayed or skipped.",
        fixes=[fix],
    )


def _runs_finding(dag: DagNode, tasks: list[TaskNode], run_length: float, gap: float) -> Finding:
    consequence = "Runs pile up in queued, and each starts later than the one before."
    if dag.arrivals.cadence:
        consequence = (
            "With catchup, runs fall further and further behind. Without it, Airflow skips runs and "
            "keeps no record of them."
        )
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=dag.dag_id,
        subject=dag.runs.title,
        tasks=tasks,
        message=f"A run of {shown(dag.dag_id)} takes {span(run_length)} and one is due every {span(gap)}, "
        f"but only {count(dag.max_active_runs, 'run')} may be open.",
        consequence=consequence,
        fixes=[_raise_dag_limit(dag.runs, dag)],
    )
