from collections import Counter
from collections.abc import Iterator
from math import inf
from operator import attrgetter

from planner.limits.limit import Limit
from planner.limits.load import Load, Value, grouped, lane_of, one, pool_slots
from planner.limits.model import TaskNode
from planner.limits.order import relatives
from planner.rules.blocked_upstream import fix_the_cause
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, who
from planner.wording import count, span

RULE = "held-by-stuck-task"
# Beyond these sizes the finer reasoning is skipped, which errs towards warning.
LARGEST_PACKED_POOL = 100_000
MOST_ORDERED_HOLDERS = 20


def check(context: Context) -> Iterator[Finding]:
    deployment, stranding = context.deployment, context.stranding
    in_queued = {
        task
        for task, fate in stranding.fates.items()
        if fate is Fate.FAILED and stranding.is_reached(task) and not lane_of(task).worker_claim.fits
    }
    if not in_queued:
        return
    stuck_for = deployment.scheduler.queued_timeout.fails_after
    load = Load(deployment, stranding.fates.keys() - in_queued, lambda t: stuck_for if t in in_queued else t.p95)
    holders = [task for task in load.tasks if task in in_queued]
    users = context.by_pool
    for pool, own in grouped(holders, lambda task: lane_of(task).pool).items():
        if pool in users and pool.capacity != inf:
            most = min(
                sum(load.peak_by_dag(own, pool_slots).values()),
                deployment.parallelism.capacity * max(map(pool_slots, own)),
            )
            held = _fullest_packing(own, min(most, pool.capacity), load)
            yield from _finding(pool, held, own, _crowded_out(users[pool], pool, held, pool_slots, own, load), context)
    siblings = grouped(context.load.tasks, attrgetter("dag"))
    for dag, own in grouped(holders, attrgetter("dag")).items():
        limit = dag.active_tasks
        held = min(load.peak_by_dag(own)[dag] // (load.runs(dag) if limit.per_run else 1), limit.capacity)
        yield from _finding(limit, held, own, _crowded_out(siblings.get(dag, []), limit, held, one, own, load), context)
    limit = deployment.parallelism
    held = min(load.peak(holders), limit.capacity)
    yield from _finding(
        limit, held, holders, _crowded_out(context.load.tasks, limit, held, one, holders, load), context
    )


def _fullest_packing(holders: list[TaskNode], room: float, load: Load) -> float:
    """Tasks of 3 slots can hold only 3 of a pool of 4. Bit n of `reachable` says that they can hold n."""
    if room > LARGEST_PACKED_POOL:
        return room
    instances: Counter[int] = Counter()
    for task in holders:
        instances[task.pool_slots] += int(load.instances(task))
    reachable, mask = 1, (2 << int(room)) - 1
    for weight, available in instances.items():
        for _ in range(min(available, int(room) // weight)):
            reachable = (reachable | reachable << weight) & mask
    return reachable.bit_length() - 1


def _crowded_out(
    users: list[TaskNode], limit: Limit, held: float, need: Value, holders: list[TaskNode], load: Load
) -> list[TaskNode]:
    victims = [task for task in users if need(task) > limit.capacity - held]
    dags = {holder.dag for holder in holders}
    if victims and len(dags) == 1 and (limit.per_run or load.runs(*dags) == 1) and len(holders) <= MOST_ORDERED_HOLDERS:
        never_meet = set.intersection(*map(relatives, holders))
        return [task for task in victims if task not in never_meet]
    return victims


def _finding(
    limit: Limit, held: float, holders: list[TaskNode], victims: list[TaskNode], context: Context
) -> Iterator[Finding]:
    stuck_for = context.deployment.scheduler.queued_timeout.fails_after
    if victims:
        yield Finding(
            rule=RULE,
            severity="warning",
            verdict="at-risk",
            resource=limit.resource,
            subject=limit.title,
            limit=limit,
            tasks=victims,
            message=f"{who(holders)}, which no worker can take, can hold {held:,.0f} of the "
            f"{count(limit.capacity, 'slot')} of {limit.title}. {who(victims, 'then does', 'then do')} not fit.",
            consequence=f"A task keeps its slots while it waits in queued, for about {span(stuck_for)} in each run. "
            "Healthy tasks wait behind it.",
            fixes=fix_the_cause(context.stranding.faults[holders[0]][0]),
        )
