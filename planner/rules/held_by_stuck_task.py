"""Blocked tasks can keep their slots while they are queued, poking or deferred, and so hold up healthy tasks."""

from collections import Counter
from collections.abc import Iterator
from math import inf
from operator import attrgetter
from typing import NamedTuple

from planner.limits.limit import Limit
from planner.limits.load import Load, by_dag, grouped, pool_of, pool_slots, route_of, weight_in, worker_slots
from planner.limits.model import TaskNode
from planner.limits.order import relatives
from planner.rules import held_by_waiter
from planner.rules.context import Context
from planner.rules.finding import Finding, fix_first, who
from planner.rules.holders import FOR_EVER, Holder, Why, stuck_holders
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


class _StuckLoad(Load):
    """Stuck tasks count too, for as long as they are stuck."""

    def __init__(self, context: Context, holders: dict[TaskNode, Holder]) -> None:
        self.holders = holders
        super().__init__(context.deployment, context.stranding.fates.keys() - holders.keys(), self._seconds)

    def _seconds(self, task: TaskNode) -> float:
        holder = self.holders.get(task)
        return holder.seconds if holder else task.p95

    def holds(self, task: TaskNode, limit: Limit) -> bool:
        holder = self.holders.get(task)
        return holder is None or holder.holds(limit)

    def holding(self, limit: Limit, tasks: list[TaskNode]) -> list[TaskNode]:
        return [task for task in tasks if self.holds(task, limit)]


def check(context: Context) -> Iterator[Finding]:
    yield from _held_by_blocked_tasks(context)
    yield from held_by_waiter.check(context)


def _held_by_blocked_tasks(context: Context) -> Iterator[Finding]:
    holders = stuck_holders(context)
    if not holders:
        return
    load = _StuckLoad(context, holders)
    stuck = [task for task in load.tasks if task in holders]
    behind_waits = []
    for held in _limits_held(stuck, load, context):
        crowded_out = _crowded_out(held, load)
        if not crowded_out:
            continue
        finding = _finding(held, crowded_out, [holders[task] for task in held.stuck])
        if any(holders[task].why is Why.ENDLESS_WAIT for task in held.stuck):
            behind_waits.append(finding)
        else:
            yield finding
    context.add_stranded_tasks(behind_waits)  # Such a wait can outlast the work that it keeps out.
    yield from behind_waits


def _limits_held(stuck: list[TaskNode], load: _StuckLoad, context: Context) -> Iterator[Held]:
    parallelism = context.deployment.parallelism
    for pool, users in grouped(stuck, pool_of).items():
        tasks = load.holding(pool, users)
        if tasks and pool in context.by_pool and pool.capacity != inf:
            room = min(load.demand(tasks, pool_slots), pool.capacity)
            if load.holding(parallelism, tasks) == tasks:
                room = min(room, parallelism.capacity * max(map(pool_slots, tasks)))
            yield Held(pool, _fullest_packing(tasks, room, load), tasks, context.by_pool[pool])
    for dag, own_tasks in by_dag(stuck).items():
        limit = dag.active_tasks
        tasks = load.holding(limit, own_tasks)
        instances = load.demand(tasks)
        if limit.per_run:
            instances //= max(load.runs(dag), 1)
        yield Held(limit, min(instances, limit.capacity), tasks, context.by_dag.get(dag, []))
    for route, users in grouped(stuck, route_of).items():
        tasks = load.holding(route, users)
        yield Held(route, min(load.peak(tasks, worker_slots), route.capacity), tasks, context.by_route.get(route, []))
    tasks = load.holding(parallelism, stuck)
    yield Held(parallelism, min(load.peak(tasks), parallelism.capacity), tasks, context.load.tasks)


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
    if not held.stuck:
        return []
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


def _finding(held: Held, crowded_out: list[TaskNode], holders: list[Holder]) -> Finding:
    limit = held.limit
    first = holders[0]
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=limit.resource,
        subject=limit.title,
        limit=limit,
        tasks=crowded_out,
        message=f"{_who_is_stuck(holders)} and can hold {held.slots:,.0f} of the "
        f"{count(limit.capacity, 'slot')} of {limit.title}. That leaves no room for {who(crowded_out)}.",
        consequence=_consequence(max(holders, key=attrgetter("seconds"))),
        fixes=[fix_first([first.task], first.cause)],
    )


def _who_is_stuck(holders: list[Holder]) -> str:
    tasks = [holder.task for holder in holders]
    reasons = {holder.why for holder in holders}
    if reasons == {Why.NO_WORKER}:
        return f"{who(tasks, 'has', 'have')} no worker"
    if reasons == {Why.NO_TRIGGERER}:
        return f"{who(tasks, 'defers', 'defer')} with no triggerer"
    if reasons == {Why.ENDLESS_WAIT}:
        return f"{who(tasks, 'waits', 'wait')} for work that never succeeds"
    return f"{who(tasks, 'is', 'are')} stuck"


def _consequence(holder: Holder) -> str:
    if holder.seconds == FOR_EVER:
        return "A task keeps its slots while it waits, and it never ends. Healthy tasks wait until someone stops it."
    place = " in queued" if holder.why is Why.NO_WORKER else ""
    return (
        f"A task keeps its slots while it waits{place}, for about {span(holder.seconds)} in each run. "
        "Healthy tasks wait behind it."
    )
