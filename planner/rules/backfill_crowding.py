from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

from planner.limits.limit import Limit
from planner.limits.load import Load, grouped, lane_of, pool_slots, worker_slots
from planner.limits.model import DagNode, TaskNode
from planner.rules.context import Context
from planner.rules.finding import Finding, Fix, fix_tasks, who
from planner.wording import count, shown

RULE = "backfill-crowding"


class Taken(NamedTuple):
    """A limit that a backfill can fill, and who needs it."""

    limit: Limit | None
    title: str
    resource: str
    capacity: float
    users: list[TaskNode]


def check(context: Context) -> Iterator[Finding]:
    for dag in context.deployment.dags:
        own = [task for task in dag.tasks if task.lane and task not in context.load.absent] if dag.backfill else []
        if not dag.backfill or not own or dag.paused:
            continue
        runs = dag.backfill.open_runs
        load = Load(context.deployment, context.load.absent, runs={dag: runs}.__getitem__, tasks=own)
        for limit, title, resource, capacity, users in _filled(dag, load, context):
            highest = max(context.priorities[task] for task in own)
            # At equal priority the older logical date wins, and that is the backfill's.
            if victims := [
                task for task in users if task.dag.arrivals.is_by_the_clock and context.priorities[task] <= highest
            ]:
                yield Finding(
                    rule=RULE,
                    severity="warning",
                    verdict="at-risk",
                    resource=resource,
                    subject=f"{title}, backfill of {shown(dag.dag_id)}",
                    limit=limit,
                    tasks=victims,
                    message=f"With {count(runs, 'run')} open, the backfill of {shown(dag.dag_id)} "
                    f"can fill {title} "
                    f"({capacity:,.0f}), which {who(victims, 'needs', 'need')} on schedule.",
                    consequence="At equal priority Airflow admits older logical dates first, so today's work waits "
                    "for the backfill.",
                    fixes=[
                        Fix("Lower the backfill's max_active_runs.", "backfill", dag.dag_id),
                        fix_tasks(f"Raise the scheduled work's effective priority above {highest:,}.", victims),
                    ],
                )


def _filled(dag: DagNode, load: Load, context: Context) -> Iterator[Taken]:
    assert dag.backfill
    parallelism = load.deployment.parallelism
    for pool, own in grouped(load.tasks, lambda task: lane_of(task).pool).items():
        held = min(
            load.peak([t for t in own if t.keeps(pool)], pool_slots), parallelism.capacity * max(map(pool_slots, own))
        )
        yield Taken(
            pool,
            str(pool),
            pool.resource,
            pool.capacity,
            [t for t in context.by_pool[pool] if t.pool_slots > pool.capacity - held],
        )
    running = [task for task in load.tasks if not task.frees_slots]
    if dag.backfill.shares_parallelism and load.peak(running) >= parallelism.capacity:
        yield Taken(parallelism, str(parallelism), parallelism.resource, parallelism.capacity, context.load.tasks)
    for route, own in grouped(running, lambda task: lane_of(task).route).items():
        if route.groups and route.complete and parallelism.capacity > route.slots <= load.peak(own, worker_slots):
            yield Taken(route, f"the workers on {route}", route.queue, route.slots, context.by_route[route])
    ticks, runs = dag.arrivals.cadence, dag.backfill.runs
    if ticks and runs and not dag.backfill.has_own_cap and runs >= dag.max_active_runs > 0:
        if ceil(runs / dag.max_active_runs) * load.run_length(dag) > ticks.mean_gap:
            yield Taken(None, "max_active_runs", dag.dag_id, dag.max_active_runs, load.tasks)
