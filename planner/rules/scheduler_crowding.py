"""Work that the scheduler never gets to, because it looks at only so much in each loop."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

from planner.limits.limit import Limit
from planner.limits.load import pool_of, pool_slots
from planner.limits.model import DagNode, TaskNode
from planner.rules.context import Context
from planner.rules.finding import Finding, Fix, PlanPart, fix_tasks, who
from planner.wording import count, listing, shown, span

RULE = "scheduler-crowding"
# A full pool is left out of the batch. It only crowds others if most loops find a slot of it free.
SLOTS_FREED_EACH_LOOP = 0.7
LEAST_SECONDS = 60


@dataclass
class Backlog:
    """Short tasks that wait for one pool, in numbers that fill the scheduler's batch."""

    pool: Limit
    instances: dict[TaskNode, int]
    dags: set[DagNode]
    batch: float  # The candidates that the scheduler looks at in one loop.
    seconds: float  # Until the pool has worked through it.
    lowest_priority: int


def check(context: Context) -> Iterator[Finding]:
    for pool, users in context.by_pool.items():
        if pool.capacity == inf or not context.examines(pool):
            continue
        backlog = _backlog(pool, users, context)
        if backlog is None:
            continue
        hidden = _hidden_by(backlog, context)
        if hidden:
            yield _backlog_finding(backlog, hidden)
    yield from _hidden_backfills(context)


def _short_and_numerous(pool: Limit, users: list[TaskNode], context: Context) -> list[TaskNode]:
    """The tasks that can come in large numbers, and that end often enough to free a slot in most loops."""
    most_slot_seconds = pool.capacity * context.deployment.scheduler.loop / SLOTS_FREED_EACH_LOOP
    tasks = []
    for task in users:
        is_numerous = task.width > 1 or task.dag.backfill or len(task.dag.tasks) > pool.capacity
        if is_numerous and task.duration and task.duration.median * task.pool_slots <= most_slot_seconds:
            tasks.append(task)
    return tasks


def _backlog(pool: Limit, users: list[TaskNode], context: Context) -> Backlog | None:
    load = context.load
    scheduler = context.deployment.scheduler
    tasks = _short_and_numerous(pool, users, context)
    if sum(task.width * load.runs(task.dag) for task in tasks) <= pool.capacity:
        return None
    if load.demand(tasks, pool_slots) <= pool.capacity:
        return None  # Another limit holds them back, and the scheduler then looks past them.

    dags = context.busy_times.busiest({task.dag: task.width for task in tasks})
    instances = load.burst([task for task in tasks if task.dag in dags])
    running = pool.capacity / min(map(pool_slots, instances))
    candidates = sum(instances.values()) - running
    if scheduler.prefilters_candidates:
        candidates = min(candidates, sum(load.places(dag.active_tasks, dag) for dag in dags))
    batch = scheduler.batch(running)
    if batch <= 0 or candidates < batch:
        return None

    slot_seconds = sum(task.p95 * task.pool_slots * number for task, number in instances.items())
    seconds = slot_seconds / pool.capacity
    if seconds < LEAST_SECONDS:
        return None
    lowest_priority = min(context.priorities[task] for task in instances)
    return Backlog(pool, instances, dags, batch, seconds, lowest_priority)


def _hidden_by(backlog: Backlog, context: Context) -> list[TaskNode]:
    """Tasks of a lower priority, in other pools and DAGs, that can be ready at the same time of day."""
    open_dags = context.busy_times.by_minute(dict.fromkeys(backlog.dags, 1))
    hidden = []
    for dag, tasks in context.by_dag.items():
        if dag in backlog.dags or not context.busy_times.worst_for(dag, open_dags):
            continue
        for task in tasks:
            if pool_of(task) is not backlog.pool and context.priorities[task] < backlog.lowest_priority:
                hidden.append(task)
    return hidden


def _backlog_finding(backlog: Backlog, hidden: list[TaskNode]) -> Finding:
    crowding = list(backlog.instances)
    instances = count(sum(backlog.instances.values()), "instance")
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=backlog.pool.resource,
        subject=backlog.pool.title,
        limit=backlog.pool,
        tasks=hidden,
        message=f"The scheduler looks at {count(backlog.batch, 'task')} in each loop, and {instances} of "
        f"{who(crowding)} can fill that batch for {span(backlog.seconds)}. "
        f"{who(hidden, 'has', 'have')} a lower priority and can be passed over for that long.",
        consequence=f"A slot in {backlog.pool} frees up in nearly every loop. The scheduler fills it from the backlog "
        "and looks no further, even though other pools have room.",
        fixes=[
            fix_tasks(f"Raise the waiting tasks' effective priority above {backlog.lowest_priority:,}.", hidden),
            fix_tasks("Set max_active_tis_per_dag on the backlog's tasks to just below the pool's size.", crowding),
        ],
    )


def _hidden_backfills(context: Context) -> Iterator[Finding]:
    scheduler = context.deployment.scheduler
    if not scheduler.examines_backfills_last:
        return
    backfilled = [dag for dag in context.deployment.dags if dag.backfill_runs and not dag.paused]
    tasks = []
    for dag in backfilled:
        tasks += context.tasks_that_can_run(dag)
    if not tasks:
        return
    open_runs = _mean_open_runs(context)
    if open_runs < scheduler.runs_per_loop:
        return
    names = listing([shown(dag.dag_id) for dag in backfilled])
    yield Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource="max_dagruns_per_loop_to_schedule",
        tasks=tasks,
        message=f"The scheduler examines {count(scheduler.runs_per_loop, 'run')} in each loop, and scheduled DAGs "
        f"keep about {open_runs:,.0f} open at any time. It never gets to the backfill of {names}.",
        consequence="Backfill runs are examined last, so they start but none of their tasks is scheduled.",
        fixes=[Fix(f"Raise max_dagruns_per_loop_to_schedule well above {open_runs:,.0f}.", PlanPart.SETTINGS)],
    )


def _mean_open_runs(context: Context) -> float:
    """Of the scheduled DAGs that state any duration."""
    open_runs = []
    for dag in context.deployment.dags:
        cadence = dag.arrivals.cadence
        is_running = not dag.paused and not dag.arrivals.has_ended
        if cadence and is_running and any(task.duration for task in dag.tasks):
            open_runs.append(min(context.load.run_length(dag) / cadence.mean_gap, dag.max_active_runs))
    return sum(open_runs)
