from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

from planner.limits.limit import Limit
from planner.limits.load import Load
from planner.limits.model import DagNode, Lane, TaskNode
from planner.limits.workers import Route
from planner.rules.context import Context
from planner.rules.finding import Finding, Fix
from planner.wording import count, shown, span

RULE = "overloaded"
SLACK = 1 + 1e-9
BACKLOG = "Work arrives faster than it is served, so the backlog grows until runs are held back or skipped."


def check(context: Context) -> Iterator[Finding]:
    """Only stated durations count: an assumed one is no ground for saying that a schedule cannot be kept."""
    elapsed: dict[TaskNode, float] = {}
    busy: dict[TaskNode, float] = {}  # Instances that the task keeps going on average.
    for dag in context.deployment.dags:
        if not dag.paused and (ticks := dag.arrivals.cadence):
            rate = 1 / ticks.mean_gap
            for task in dag.tasks:
                if task.duration and task.lane and task not in context.load.absent:
                    held = elapsed[task] = task.duration.mean
                    if task.retries.failures:
                        retries = task.retries.load()
                        elapsed[task] = held * retries.attempts + retries.sleep
                        held += task.retries.slot_seconds(retries.attempts - 1, retries.sleep, held) / task.pool_slots
                    busy[task] = held * task.mean_width * rate
    yield from _shared_limits(busy, context)
    yield from _own_limits(busy, elapsed, context)


def _shared_limits(busy: dict[TaskNode, float], context: Context) -> Iterator[Finding]:
    in_pool: dict[Lane, float] = {}
    on_workers: dict[Route, float] = defaultdict(float)
    running = 0.0
    for lane in context.deployment.lanes:
        in_pool[lane] = sum([busy[task] for task in lane.tasks if task in busy and task.keeps(lane.pool)])
        own = sum([busy[task] for task in lane.tasks if task in busy and not task.frees_slots])
        on_workers[lane.route] += own * lane.worker_claim.weight
        running += own
    for pool, lanes in context.lanes_of.items():
        weights = {lane.weight for lane in lanes if in_pool[lane]}
        usable = pool.fits(*weights) * min(weights) if len(weights) == 1 else pool.capacity
        if (needed := sum(in_pool[lane] * lane.weight for lane in lanes)) > usable * SLACK:
            fix = Fix(f"Raise {pool} above {needed:,.1f}, if what it protects can take that.", "pool", pool.resource)
            yield _finding(pool, needed, usable, context.by_pool[pool], fix)
    parallelism = context.deployment.parallelism
    if running > parallelism.capacity * SLACK:
        fix = Fix("Raise parallelism, or add a scheduler.", "settings")
        yield _finding(parallelism, running, parallelism.capacity, context.load.tasks, fix)
    for route, users in context.by_route.items():
        if route.groups and route.complete:
            # Queues that have no other workers to go to count against these too.
            needed = sum(
                own
                for other, own in on_workers.items()
                if other.groups and other.complete and set(other.groups) <= set(route.groups)
            )
            if needed > route.slots * SLACK:
                fix = Fix(f"Add replicas to {shown(route.groups[0].name)}.", "worker", route.groups[0].name)
                yield _finding(route, needed, route.slots, users, fix)


def _own_limits(busy: dict[TaskNode, float], elapsed: dict[TaskNode, float], context: Context) -> Iterator[Finding]:
    totals: dict[DagNode, float] = defaultdict(float)
    serial: dict[DagNode, float] = defaultdict(float)
    for task, instances in busy.items():
        totals[task.dag] += 0 if task.frees_slots else instances
        serial[task.dag] += elapsed[task] * task.mean_width
        for cap in task.caps:
            if task.keeps(cap) and not cap.per_run and instances > cap.capacity * SLACK:
                yield _finding(cap, instances, cap.capacity, [task], Fix(f"Raise {cap}.", "task", task.name))
    load = Load(context.deployment, context.load.absent, lambda task: elapsed.get(task, 0), tasks=[])
    load.width = attrgetter("mean_width")
    for dag, instances in totals.items():
        ticks, limit = dag.arrivals.cadence, dag.active_tasks
        assert ticks
        if dag.max_active_runs and serial[dag] > ticks.mean_gap * min(dag.max_active_runs, limit.capacity):
            length = max(load.run_length(dag), instances * ticks.mean_gap / (limit.capacity or 1))
            tasks = [task for task in dag.tasks if task not in load.absent]
            if not limit.per_run and instances > limit.capacity * SLACK:
                yield _finding(limit, instances, limit.capacity, tasks, _raise(limit, dag))
            elif length > ticks.mean_gap * dag.max_active_runs * SLACK:
                yield _runs_finding(dag, tasks, length, ticks.mean_gap)


def _raise(limit: Limit | str, dag: DagNode) -> Fix:
    return Fix(f"Raise {limit}, or run it less often.", "dag", dag.dag_id)


def _finding(limit: Limit, needed: float, room: float, tasks: list[TaskNode], fix: Fix) -> Finding:
    title, resource = limit.title, limit.resource
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=resource,
        subject=title,
        limit=limit,
        tasks=tasks,
        message=f"Scheduled work needs {needed:,.1f} slots of {title} on average, retries included; it can "
        f"have {room:,.0f}.",
        consequence=BACKLOG,
        fixes=[fix],
    )


def _runs_finding(dag: DagNode, tasks: list[TaskNode], length: float, gap: float) -> Finding:
    name = shown(dag.dag_id)
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=dag.dag_id,
        subject=f"max_active_runs of {name}",
        tasks=tasks,
        message=f"A run of {name} takes {span(length)} and one is due every {span(gap)}, "
        f"but only {count(dag.max_active_runs, 'run')} may be open.",
        consequence="With catchup, runs fall further and further behind. Without it, ticks are skipped and "
        "leave no record.",
        fixes=[_raise("max_active_runs", dag)],
    )
