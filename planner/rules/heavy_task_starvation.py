from collections import defaultdict
from collections.abc import Iterator
from math import inf
from operator import attrgetter

from planner.limits.limit import Limit
from planner.limits.load import grouped, pool_slots
from planner.limits.model import DagNode, TaskNode
from planner.limits.order import LARGEST_EXACT_DAG, relatives
from planner.rules.context import Context
from planner.rules.finding import Finding, Fix, fix_tasks, slots_asked, who
from planner.wording import count, span

RULE = "heavy-task-starvation"
# Less than this is an ordinary wait: the pool must turn over this often, and for this long.
WAVES, LEAST_SECONDS = 3, 300


def check(context: Context) -> Iterator[Finding]:
    for pool, users in context.by_pool.items():
        weights = sorted({lane.weight for lane in context.lanes_of[pool]})
        if pool.capacity == inf or len(weights) < 2 or not context.examines(pool):
            continue
        starved: dict[TaskNode, float] = {}
        for weight in weights[1:]:
            light = [task for task in users if task.pool_slots < weight and not task.frees_slots]
            heavy = [task for task in users if task.pool_slots == weight]
            if light and heavy and _could_starve(light, pool, weight, context):
                starved |= _starved(heavy, light, pool, context)
        if starved:
            yield _finding(pool, starved)


def _could_starve(light: list[TaskNode], pool: Limit, weight: int, context: Context) -> bool:
    """A quick look that ignores task order."""
    load = context.load
    if load.deployment.parallelism.capacity * (weight - 1) <= pool.capacity - weight:
        return False
    slots: dict[DagNode, float] = defaultdict(float)
    for task in light:
        slots[task.dag] += task.width * task.pool_slots
    most = max(context.busy_times.by_minute({dag: own * load.runs(dag) for dag, own in slots.items()}))
    return most >= WAVES * pool.capacity or _steady_slots(light) > pool.capacity - weight


def _steady_slots(light: list[TaskNode]) -> float:
    """Slots that their schedules keep taken on average."""
    return sum(
        task.duration.median * task.mean_width * task.pool_slots / ticks.mean_gap
        for task in light
        if task.duration and (ticks := task.dag.arrivals.cadence)
    )


def _starved(heavy: list[TaskNode], light: list[TaskNode], pool: Limit, context: Context) -> dict[TaskNode, float]:
    """The heavy tasks that can be kept out, and for how long."""
    load, timetable, too_many = context.load, context.busy_times, pool.capacity - heavy[0].pool_slots + 1
    if _steady_slots(light) >= max(too_many, 0.8 * pool.capacity):
        return dict.fromkeys(heavy, inf)

    def pressure(tasks: list[TaskNode]) -> tuple[float, float, float]:
        burst = load.burst(tasks, pool_slots)
        slots = {task: instances * task.pool_slots for task, instances in burst.items()}
        return (
            sum(load.peak_by_dag(tasks, pool_slots).values()),
            sum(slots.values()),
            sum(n * t.mean for t, n in slots.items()),
        )

    by_dag = grouped(light, attrgetter("dag"))
    each = {dag: pressure(tasks) for dag, tasks in by_dag.items()}
    totals = [timetable.by_minute({dag: own[index] for dag, own in each.items()}) for index in range(3)]
    starved = {}
    for dag, tasks in grouped(heavy, attrgetter("dag")).items():
        worst = [timetable.worst_for(dag, by_minute) for by_minute in totals]
        for task in tasks if _stream(worst, pool, too_many) else ():
            met = worst
            if dag in each and load.runs(dag) == 1 and len(dag.tasks) <= LARGEST_EXACT_DAG:
                rivals = pressure(_rivals(task, by_dag[dag], context))
                met = [total - own + rival for total, own, rival in zip(worst, each[dag], rivals, strict=True)]
            if seconds := _stream(met, pool, too_many):
                starved[task] = seconds
    return starved


def _rivals(heavy: TaskNode, siblings: list[TaskNode], context: Context) -> list[TaskNode]:
    """A sibling is no rival if task order keeps them apart, or if they are ready together and it ranks lower."""
    apart, priority = relatives(heavy), context.priorities
    return [
        t for t in siblings if t not in apart and not (t.parents == heavy.parents and priority[t] < priority[heavy])
    ]


def _stream(pressure: list[float], pool: Limit, too_many: float) -> float:
    at_once, ready, work = pressure
    held = min(at_once, pool.capacity)
    if held < too_many - 1e-6 or ready < WAVES * held - 1e-6:
        return 0
    return work / held if work / held >= LEAST_SECONDS else 0


def _finding(pool: Limit, starved: dict[TaskNode, float]) -> Finding:
    tasks, longest = list(starved), max(starved.values())
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=pool.resource,
        subject=str(pool),
        limit=pool,
        tasks=tasks,
        message=f"{who(tasks, 'needs', 'need')} {slots_asked(tasks)} free at once, of "
        f"{count(pool.capacity, 'slot')} in {pool}. "
        f"Lighter tasks can keep taking them {'without end' if longest == inf else 'for ' + span(longest)}.",
        consequence="Airflow reserves nothing for a task that does not fit, whatever its priority.",
        fixes=[
            Fix("Split the pool, so that the heavy tasks have one of their own.", "pool", new={}),
            fix_tasks("Make the heavy task run before or after the light ones.", tasks),
        ],
    )
