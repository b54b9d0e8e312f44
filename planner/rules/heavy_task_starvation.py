"""A task that needs several slots of a pool can wait while lighter tasks take each slot as it frees."""

from collections import defaultdict
from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from planner.limits.limit import Limit
from planner.limits.load import Load, by_dag, pool_slots
from planner.limits.model import DagNode, TaskNode
from planner.limits.order import LARGEST_EXACT_DAG, relatives
from planner.rules.context import Context
from planner.rules.finding import Finding, Fix, PlanPart, fix_tasks, slots_asked, who
from planner.wording import span

RULE = "heavy-task-starvation"
# Less than this is an ordinary wait: the pool must turn over this often, and for this long.
WAVES = 3
LEAST_SECONDS = 300
# Light tasks that keep this share of the pool busy on average may never leave a gap.
ALWAYS_BUSY = 0.8
ROUNDING = 1e-6


class Pressure(NamedTuple):
    """What light tasks ask of the pool."""

    slots_at_once: float  # As many as their DAGs' own limits allow.
    slots_ready: float
    slot_seconds: float

    def replacing(self, old: "Pressure", new: "Pressure") -> "Pressure":
        return Pressure(
            self.slots_at_once - old.slots_at_once + new.slots_at_once,
            self.slots_ready - old.slots_ready + new.slots_ready,
            self.slot_seconds - old.slot_seconds + new.slot_seconds,
        )


def check(context: Context) -> Iterator[Finding]:
    for pool, users in context.by_pool.items():
        if pool.capacity == inf or not context.examines(pool):
            continue
        weights = sorted({lane.weight for lane in context.lanes_of[pool]})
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
    spare = pool.capacity - weight
    if context.deployment.parallelism.capacity * (weight - 1) <= spare:
        return False
    slots: dict[DagNode, float] = defaultdict(float)
    for task in light:
        slots[task.dag] += task.width * task.pool_slots
    for dag in slots:
        slots[dag] *= context.load.runs(dag)
    most = max(context.busy_times.by_minute(slots))
    return most >= WAVES * pool.capacity or _steady_slots(light) > spare


def _steady_slots(light: list[TaskNode]) -> float:
    """Slots that their schedules keep taken on average."""
    slots = []
    for task in light:
        cadence = task.dag.arrivals.cadence
        if task.duration and cadence and not task.dag.arrivals.has_ended:
            slots.append(task.duration.median * task.mean_width * task.pool_slots / cadence.mean_gap)
    return sum(slots)


def _starved(heavy: list[TaskNode], light: list[TaskNode], pool: Limit, context: Context) -> dict[TaskNode, float]:
    """The heavy tasks that can be kept out, and for how many seconds."""
    load = context.load
    busy_times = context.busy_times
    too_many = pool.capacity - heavy[0].pool_slots + 1  # With this many taken, a heavy task does not fit.
    if _steady_slots(light) >= max(too_many, ALWAYS_BUSY * pool.capacity):
        return dict.fromkeys(heavy, inf)

    light_by_dag = by_dag(light)
    pressures = {dag: _pressure(tasks, load) for dag, tasks in light_by_dag.items()}
    slots_at_once = busy_times.by_minute({dag: pressure.slots_at_once for dag, pressure in pressures.items()})
    slots_ready = busy_times.by_minute({dag: pressure.slots_ready for dag, pressure in pressures.items()})
    slot_seconds = busy_times.by_minute({dag: pressure.slot_seconds for dag, pressure in pressures.items()})
    starved = {}
    for dag, tasks in by_dag(heavy).items():
        worst = Pressure(
            busy_times.worst_for(dag, slots_at_once),
            busy_times.worst_for(dag, slots_ready),
            busy_times.worst_for(dag, slot_seconds),
        )
        if not _seconds_kept_out(worst, pool, too_many):
            continue
        order_matters = dag in pressures and load.runs(dag) == 1 and len(dag.tasks) <= LARGEST_EXACT_DAG
        for task in tasks:
            pressure = worst
            if order_matters:
                rivals = _rivals(task, light_by_dag[dag], context)
                pressure = worst.replacing(pressures[dag], _pressure(rivals, load))
            seconds = _seconds_kept_out(pressure, pool, too_many)
            if seconds:
                starved[task] = seconds
    return starved


def _pressure(tasks: list[TaskNode], load: Load) -> Pressure:
    ready = {task: instances * task.pool_slots for task, instances in load.burst(tasks, pool_slots).items()}
    return Pressure(
        slots_at_once=load.demand(tasks, pool_slots),
        slots_ready=sum(ready.values()),
        slot_seconds=sum(slots * task.mean for task, slots in ready.items()),
    )


def _rivals(heavy: TaskNode, siblings: list[TaskNode], context: Context) -> list[TaskNode]:
    """A sibling is no rival if task order keeps them apart, or if they are ready together and it ranks lower."""
    never_overlap = relatives(heavy)
    rivals = []
    for task in siblings:
        if task in never_overlap:
            continue
        if task.parents == heavy.parents and context.priorities[task] < context.priorities[heavy]:
            continue
        rivals.append(task)
    return rivals


def _seconds_kept_out(pressure: Pressure, pool: Limit, too_many: float) -> float:
    """0 if it is only an ordinary wait."""
    held = min(pressure.slots_at_once, pool.capacity)
    if held < too_many - ROUNDING or pressure.slots_ready < WAVES * held - ROUNDING:
        return 0
    seconds = pressure.slot_seconds / held
    if seconds < LEAST_SECONDS:
        return 0
    return seconds


def _finding(pool: Limit, starved: dict[TaskNode, float]) -> Finding:
    tasks = list(starved)
    longest = max(starved.values())
    how_long = "indefinitely" if longest == inf else f"for {span(longest)}"
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=pool.resource,
        subject=pool.title,
        limit=pool,
        tasks=tasks,
        message=f"{who(tasks, 'needs', 'need')} {slots_asked(tasks)} free at once in {pool}, which has "
        f"{pool.capacity:,.0f}. Lighter tasks can take each slot as it frees up, {how_long}.",
        consequence="Airflow does not save up slots for a task that does not fit yet, whatever its priority.",
        fixes=[
            Fix("Split the pool, so that the heavy tasks have one of their own.", PlanPart.POOL, new={}),
            fix_tasks("Make the heavy task run before or after the light ones.", tasks),
        ],
    )
