"""Tasks that no worker takes keep their slots while they are queued, and so hold up healthy tasks."""

from collections import Counter
from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from planner.limits.limit import Limit
from planner.limits.load import Load, by_dag, grouped, lane_of, pool_of, pool_slots, weight_in
from planner.limits.model import TaskNode
from planner.limits.order import relatives
from planner.rules import held_by_waiter
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, fix_first, who
from planner.wording import count, span

RULE = "held-by-stuck-task"
# Beyond these sizes the finer reasoning is skipped, which errs towards warning.
LARGEST_PACKED_POOL = 100_000
MOST_ORDERED_HOLDERS = 20


class Held(NamedTuple):
    limit: Limit
    slots: float  # The most that the stuck tasks can hold.
    stuck: list[TaskNode]
    healthy: list[TaskNode]  # The other tasks that need the limit.


def check(context: Context) -> Iterator[Finding]:
    yield from _held_in_queued(context)
    yield from held_by_waiter.check(context)


def _held_in_queued(context: Context) -> Iterator[Finding]:
    stranding = context.stranding
    in_queued = set()
    for task, fate in stranding.fates.items():
        if fate is Fate.FAILED and stranding.is_reached(task) and not lane_of(task).worker_claim.fits:
            in_queued.add(task)
    if not in_queued:
        return
    stuck_for = context.deployment.scheduler.queued_timeout.fails_after

    def duration(task: TaskNode) -> float:
        return stuck_for if task in in_queued else task.p95

    load = Load(context.deployment, stranding.fates.keys() - in_queued, duration)
    stuck = [task for task in load.tasks if task in in_queued]
    for held in _limits_held(stuck, load, context):
        crowded_out = _crowded_out(held, load)
        if crowded_out:
            yield _finding(held, crowded_out, stuck_for, context)


def _limits_held(stuck: list[TaskNode], load: Load, context: Context) -> Iterator[Held]:
    parallelism = context.deployment.parallelism
    for pool, tasks in grouped(stuck, pool_of).items():
        if pool in context.by_pool and pool.capacity != inf:
            admitted = parallelism.capacity * max(map(pool_slots, tasks))
            room = min(load.demand(tasks, pool_slots), admitted, pool.capacity)
            yield Held(pool, _fullest_packing(tasks, room, load), tasks, context.by_pool[pool])
    for dag, tasks in by_dag(stuck).items():
        limit = dag.active_tasks
        instances = load.demand(tasks)
        if limit.per_run:
            instances //= load.runs(dag)
        yield Held(limit, min(instances, limit.capacity), tasks, context.by_dag.get(dag, []))
    yield Held(parallelism, min(load.peak(stuck), parallelism.capacity), stuck, context.load.tasks)


def _fullest_packing(tasks: list[TaskNode], room: float, load: Load) -> float:
    """Tasks of 3 slots can hold only 3 of a pool of 4."""
    if room > LARGEST_PACKED_POOL:
        return room
    instances_by_weight: Counter[int] = Counter()
    for task in tasks:
        instances_by_weight[task.pool_slots] += int(load.instances(task))
    reachable = 1  # Bit n says that they can hold exactly n slots.
    within_room = (2 << int(room)) - 1
    for weight, instances in instances_by_weight.items():
        for _ in range(min(instances, int(room) // weight)):
            reachable = (reachable | reachable << weight) & within_room
    return reachable.bit_length() - 1


def _crowded_out(held: Held, load: Load) -> list[TaskNode]:
    weight = weight_in(held.limit)
    free = held.limit.capacity - held.slots
    tasks = [task for task in held.healthy if weight(task) > free]
    if tasks and len(held.stuck) <= MOST_ORDERED_HOLDERS and _is_within_one_run(held, load):
        never_overlap = set.intersection(*map(relatives, held.stuck))
        return [task for task in tasks if task not in never_overlap]
    return tasks


def _is_within_one_run(held: Held, load: Load) -> bool:
    """Only then does task order keep a healthy task and the stuck ones apart."""
    dag = held.stuck[0].dag
    if any(task.dag is not dag for task in held.stuck):
        return False
    return held.limit.per_run or load.runs(dag) == 1


def _finding(held: Held, crowded_out: list[TaskNode], stuck_for: float, context: Context) -> Finding:
    limit = held.limit
    first = held.stuck[0]
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=limit.resource,
        subject=limit.title,
        limit=limit,
        tasks=crowded_out,
        message=f"{who(held.stuck, 'has', 'have')} no worker and can hold {held.slots:,.0f} of the "
        f"{count(limit.capacity, 'slot')} of {limit.title}. That leaves no room for {who(crowded_out)}.",
        consequence=f"A task keeps its slots while it waits in queued, for about {span(stuck_for)} in each run. "
        "Healthy tasks wait behind it.",
        fixes=[fix_first([first], context.stranding.faults[first][0])],
    )
