from collections.abc import Iterator
from math import inf

from planner.limits.limit import Limit
from planner.limits.load import lane_of, pool_slots
from planner.limits.model import TaskNode
from planner.rules.context import Context
from planner.rules.finding import Finding, Fix, fix_tasks, who
from planner.wording import count, listing, shown, span

RULE = "scheduler-crowding"
# A full pool is left out of the batch. It only crowds others if most loops find a slot of it free.
SLOTS_FREED_EACH_LOOP = 0.7
LEAST_SECONDS = 60


def check(context: Context) -> Iterator[Finding]:
    for pool, users in context.by_pool.items():
        if pool.capacity != inf and context.examines(pool):
            yield from _hidden_by_backlog(pool, users, context)
    yield from _hidden_backfills(context)


def _hidden_by_backlog(pool: Limit, users: list[TaskNode], context: Context) -> Iterator[Finding]:
    load, deployment = context.load, context.deployment
    longest = pool.capacity * deployment.scheduler.loop / SLOTS_FREED_EACH_LOOP
    quick = [t for t in users if t.width > 1 or t.dag.backfill or len(t.dag.tasks) > pool.capacity]
    quick = [t for t in quick if t.duration and t.duration.median * t.pool_slots <= longest]
    if sum(task.width * load.runs(task.dag) for task in quick) <= pool.capacity:
        return
    if sum(load.peak_by_dag(quick, pool_slots).values()) <= pool.capacity:
        return  # Another limit holds them back, and the scheduler then looks past them.
    busy = context.busy_times.busiest({task.dag: task.width for task in quick})
    burst = load.burst([task for task in quick if task.dag in busy])
    at_once = pool.capacity / min(map(pool_slots, burst))
    batch = deployment.scheduler.batch(at_once)
    seen = sum(burst.values()) - at_once
    if deployment.scheduler.prefilters_candidates:
        seen = min(seen, sum(load.places(dag.active_tasks, dag) for dag in busy))
    seconds = sum(task.p95 * task.pool_slots * instances for task, instances in burst.items()) / pool.capacity
    if not 0 < batch <= seen or seconds < LEAST_SECONDS:
        return
    lowest, hidden_at = (
        min(context.priorities[task] for task in burst),
        context.busy_times.by_minute(dict.fromkeys(busy, 1)),
    )
    victims = [
        task
        for task in load.tasks
        if lane_of(task).pool is not pool and task.dag not in busy and context.priorities[task] < lowest
        if context.busy_times.worst_for(task.dag, hidden_at) > 0.5
    ]
    if victims:
        yield Finding(
            rule=RULE,
            severity="warning",
            verdict="at-risk",
            resource=pool.resource,
            subject=str(pool),
            limit=pool,
            tasks=victims,
            message=f"{count(sum(burst.values()), 'instance')} of {who(list(burst))} can fill the scheduler's batch of "
            f"{batch:,.0f} for {span(seconds)}, and hide {who(victims)} at a lower priority.",
            consequence="The pool frees a slot nearly every loop, so the scheduler admits "
            "one of the backlog and never looks further, although other pools have room.",
            fixes=[
                fix_tasks(f"Raise the hidden tasks' effective priority above {lowest:,}.", victims),
                fix_tasks("Cap the backlog with max_active_tis_per_dag just below the pool's size.", list(burst)),
            ],
        )


def _hidden_backfills(context: Context) -> Iterator[Finding]:
    deployment, load = context.deployment, context.load
    backfilled = [dag for dag in deployment.dags if dag.backfill_runs and not dag.paused]
    if not backfilled or not deployment.scheduler.examines_backfills_last:
        return
    open_runs = {
        dag: min(load.run_length(dag) / ticks.mean_gap, dag.max_active_runs)
        for dag in deployment.dags
        if not dag.paused and (ticks := dag.arrivals.cadence) and any(task.duration for task in dag.tasks)
    }
    examined = deployment.scheduler.runs_per_loop
    tasks = [task for dag in backfilled for task in dag.tasks if task not in load.absent]
    if tasks and (total := sum(open_runs.values())) >= examined:
        yield Finding(
            rule=RULE,
            severity="warning",
            verdict="at-risk",
            resource="max_dagruns_per_loop_to_schedule",
            tasks=tasks,
            message=f"About {count(total, 'ordinary run')} are open at any time, and the scheduler "
            f"examines {examined:,} "
            f"in each loop. That hides the backfill of {listing([shown(dag.dag_id) for dag in backfilled])}.",
            consequence="Ordinary runs are always examined first, so the backfill's runs start but no "
            "task is scheduled.",
            fixes=[Fix(f"Raise max_dagruns_per_loop_to_schedule well above {total:,.0f}.", "settings")],
        )
