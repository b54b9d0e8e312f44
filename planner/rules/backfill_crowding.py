"""A backfill that can fill a limit which scheduled runs need."""

from collections.abc import Iterator
from math import ceil

from planner.limits.arrivals import Backfill
from planner.limits.limit import Limit
from planner.limits.load import Load, by_shared_limit, weight_in
from planner.limits.model import DagNode, TaskNode
from planner.limits.room import Holding
from planner.rules.context import Context
from planner.rules.finding import Finding, Fix, PlanPart, fix_tasks, who
from planner.wording import count, shown

RULE = "backfill-crowding"


def check(context: Context) -> Iterator[Finding]:
    for dag in context.deployment.dags:
        if dag.backfill and dag in context.by_dag:
            yield from _check_backfill(dag, dag.backfill, context)


def _check_backfill(dag: DagNode, backfill: Backfill, context: Context) -> Iterator[Finding]:
    tasks = context.by_dag[dag]
    load = Load(context.deployment, context.load.absent, runs=lambda _: backfill.open_runs, tasks=tasks)
    shut_out: dict[Limit, list[TaskNode]] = {}
    for limit, users in by_shared_limit(tasks).items():
        if limit is not context.deployment.parallelism or backfill.shares_parallelism:
            shut_out[limit] = _shut_out_of(limit, users, load, context)
    if _takes_every_run(dag, backfill, load):
        shut_out[dag.runs] = tasks

    for limit, waiting in shut_out.items():
        scheduled = [task for task in waiting if task.dag.arrivals.is_by_the_clock and not task.dag.arrivals.has_ended]
        if not scheduled:
            continue
        priority = max(context.priorities[task] for task in tasks)
        # At equal priority the older logical date wins, and that is the backfill's.
        delayed = [task for task in scheduled if context.priorities[task] <= priority]
        if delayed:
            yield _finding(dag, backfill, limit, delayed, priority)


def _shut_out_of(limit: Limit, backfilled: list[TaskNode], load: Load, context: Context) -> list[TaskNode]:
    """The tasks that do not fit in the limit while the backfill holds all that it can."""
    holders = [task for task in backfilled if task.keeps(limit)]
    if not holders:
        return []
    weight = weight_in(limit)
    parallelism = context.deployment.parallelism.capacity
    slots = min(load.peak(holders, weight), parallelism * max(map(weight, backfilled)))
    holding = Holding(limit, slots, set(map(weight, holders)), parallelism)
    users = context.by_shared_limit[limit]
    too_heavy = {needed for needed in set(map(weight, users)) if holding.shuts_out(needed)}
    if not too_heavy:
        return []
    return [task for task in users if weight(task) in too_heavy]


def _takes_every_run(dag: DagNode, backfill: Backfill, load: Load) -> bool:
    """Whether it shares the DAG's max_active_runs, and fills it until after the next scheduled run is due."""
    cadence = dag.arrivals.cadence
    if backfill.has_own_cap or not cadence or not backfill.runs:
        return False
    if not 0 < dag.max_active_runs <= backfill.runs:
        return False
    waves = ceil(backfill.runs / dag.max_active_runs)
    one_at_a_time = backfill.runs * max(load.turns(dag).values(), default=0)
    return max(waves * load.run_length(dag), one_at_a_time) > cadence.mean_gap


def _finding(dag: DagNode, backfill: Backfill, limit: Limit, delayed: list[TaskNode], priority: int) -> Finding:
    name = shown(dag.dag_id)
    # The subject names the DAG already.
    title = str(limit) if limit is dag.runs else limit.title
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=limit.resource,
        subject=f"{title}, backfill of {name}",
        limit=None if limit is dag.runs else limit,
        tasks=delayed,
        message=f"With {count(backfill.open_runs, 'run')} open, the backfill of {name} can fill {title} "
        f"({limit.capacity:,.0f}). Scheduled runs of {who(delayed)} then have to wait.",
        consequence="At equal priority Airflow starts older logical dates first, so today's work waits "
        "for the backfill.",
        fixes=[
            Fix("Lower the backfill's max_active_runs.", PlanPart.BACKFILL, dag.dag_id),
            fix_tasks(f"Raise the scheduled tasks' effective priority above {priority:,}.", delayed),
        ],
    )
