"""Looks for the deadlocks over a limit that every run must meet.

One is certain if the waiters fill the limit before the work that they wait for can ask for it, and hold it until that
work is done. Anything that leaves this to a race is only a warning, which wait_deadlock.py gives.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from math import ceil, inf

from planner.limits.arrivals import Origin
from planner.limits.awaited_dates import has_known_ticks, is_in_same_run
from planner.limits.head_starts import all_after, behind_a_branch, earliest_starts, starts_with_its_run
from planner.limits.kinds import Pool
from planner.limits.limit import Limit
from planner.limits.load import InFlight, by_dag, lane_of, shared_claims, weight_in
from planner.limits.model import DagNode, Mode, Past, TaskNode, Wait
from planner.limits.workers import Route
from planner.plan.schedule import DAY
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding
from planner.rules.stranding import Stranding, strand

RULE = "wait-deadlock"
LONG_WAIT = DAY  # Work that is kept out for this long counts as blocked, though a timeout lets it in at last.
TRIGGER_LEAD = 1.0  # Seconds. A run starts after the task that triggers it.


@dataclass
class Deadlock:
    limit: Limit
    holders: list[TaskNode]
    instances: float = 0  # Of the holders, in the limit at once.
    # The work that is shut out, and for each task whether that is so in every run that it has.
    shut_out: dict[TaskNode, bool] = field(default_factory=dict)
    nested: list[TaskNode] = field(default_factory=list)  # Waiters in triggered runs, which hold more of the limit.

    @property
    def weight(self) -> int:
        return weight_in(self.limit)(self.holders[0])


def wait_of(task: TaskNode) -> Wait:
    assert task.wait
    return task.wait


def patience_of(task: TaskNode) -> float:
    """How long it holds its slots if the awaited work never starts."""
    wait = wait_of(task)
    assert wait.dag
    return min(wait.timeout or inf, task.dag.timeout or inf, wait.dag.timeout or inf)


def _needs(task: TaskNode, limit: Limit) -> bool:
    if task.lane is None:
        return False
    if isinstance(limit, Route):
        route = task.lane.route
        return route.complete and bool(route.groups) and set(route.groups).issubset(limit.groups)
    return any(claim.limit is limit for claim in task.admission_claims)


def _has_no_room(task: TaskNode, limit: Limit, held: float, weight: int) -> bool:
    """`held` is the number of slots that instances of this weight hold."""
    needed = weight_in(limit)(task)
    if isinstance(limit, Route):
        return needed >= weight and held >= limit.usable(weight)
    return needed > limit.capacity - held


class DeadlockSearch:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.deployment = context.deployment
        self.blocked = context.stranding.fates
        self.load = InFlight(self.deployment, self.blocked, tasks=[])
        self.skippable = cache(behind_a_branch)
        self.earliest_starts = cache(earliest_starts)
        self.triggers: dict[DagNode | None, list[TaskNode]] = defaultdict(list)
        for task, dag in self.deployment.triggered.items():
            self.triggers[dag].append(task)
        self.waiters = []
        for task, work in self.deployment.awaited.items():
            if task not in self.blocked and not task.dag.paused and not work[0].dag.paused:
                self.waiters.append(task)

    def _runs_only_by_the_clock(self, dag: DagNode) -> bool:
        arrivals = dag.arrivals
        has_other_runs = arrivals.extra_runs or arrivals.assets or dag.backfill or dag in self.triggers
        return has_known_ticks(arrivals) and not has_other_runs

    def groups(self) -> list[list[TaskNode]]:
        """Waiters that ask for the same slots at the same moment."""
        groups: dict[Hashable, list[TaskNode]] = defaultdict(list)
        for task in self.waiters:
            if task.mode is Mode.RESCHEDULES or self._lead(task) is None:
                continue
            moment: Hashable = task.dag, frozenset(task.parents), task.trigger_rule
            if task in self.skippable(task.dag) or task.awaits_past is not Past.NOTHING:
                moment = task
            elif starts_with_its_run(task) and self._runs_only_by_the_clock(task.dag):
                moment = self.context.awaited_dates.timetable(task.dag)
            groups[task.lane, task.frees_slots, task.defers, moment].append(task)
        return list(groups.values())

    def _lead(self, task: TaskNode) -> float | None:
        """How long after it is ready the awaited run starts, at the least. None if that is not sure."""
        wait = wait_of(task)
        if wait.starts_the_run:
            return TRIGGER_LEAD
        if not starts_with_its_run(task) or wait.missing:
            return None
        if is_in_same_run(task, wait):
            return 0
        if wait.dag is task.dag or not self._runs_only_by_the_clock(task.dag):
            return None
        return self.context.awaited_dates.of(task).lead

    def deadlocks(self, waiters: list[TaskNode]) -> Iterator[Deadlock]:
        """At most one for each waiter: that of the first limit which it is sure to fill."""
        left = waiters
        for limit, _ in shared_claims(lane_of(waiters[0])):
            if left and limit.capacity != inf and left[0].keeps(limit):
                for deadlock in self._over(limit, left):
                    left = [task for task in left if task not in deadlock.holders]
                    yield deadlock
        inside = [task for task in left if not task.frees_slots and is_in_same_run(task, wait_of(task))]
        for dag, tasks in by_dag(inside).items():
            yield from self._over(dag.active_tasks, tasks)

    def _over(self, limit: Limit, waiters: list[TaskNode]) -> list[Deadlock]:
        together = self._among(limit, waiters)
        if together:
            return [together]
        if len(waiters) == 1 or limit.fits(weight_in(limit)(waiters[0])) > len(waiters):
            return []
        # A task that triggers a run is sure to come before it, however it races with the others.
        alone = [self._among(limit, [task]) for task in waiters if wait_of(task).starts_the_run]
        return [deadlock for deadlock in alone if deadlock]

    def _among(self, limit: Limit, holders: list[TaskNode]) -> Deadlock | None:
        """A waiter whose work can end frees its slots, so it is left out and the rest are tried again."""
        while holders:
            deadlock = Deadlock(limit, holders)
            deadlock.instances = self._instances(deadlock)
            self._find_shut_out_work(deadlock)
            if not deadlock.shut_out:
                return None
            supposed = self._supposed(deadlock)
            stuck = [task for task in holders if task in supposed.waiting]
            if len(stuck) == len(holders):
                return deadlock if self._lasts(deadlock) else None
            holders = stuck
        return None

    def _instances(self, deadlock: Deadlock) -> float:
        """How many are sure to be let in together."""
        first = deadlock.holders[0]
        instances: float = 0
        for dag, tasks in by_dag(deadlock.holders).items():
            in_dag = sum(self.load.in_one_run(task) for task in tasks)
            instances += in_dag if first.frees_slots else min(in_dag, dag.active_tasks.capacity)
        for claim in shared_claims(lane_of(first)):
            if first.keeps(claim.limit):
                instances = min(instances, claim.fits)
        return instances

    def _find_shut_out_work(self, deadlock: Deadlock) -> None:
        limit = deadlock.limit
        held = deadlock.instances * deadlock.weight
        by_awaited_dag: dict[DagNode, list[TaskNode]] = defaultdict(list)
        for holder in deadlock.holders:
            by_awaited_dag[wait_of(holder).work[0].dag].append(holder)
        for dag, holders in by_awaited_dag.items():
            kept_out = []
            for task in self._users(dag, limit):
                if _has_no_room(task, limit, held, deadlock.weight) and task not in deadlock.holders:
                    kept_out.append(task)
            in_every_run = self._awaits_every_run(holders, dag)
            for task in kept_out:
                if self._comes_too_late(task, holders, deadlock, in_every_run):
                    deadlock.shut_out[task] = in_every_run
            if len(deadlock.holders) == 1 and wait_of(holders[0]).starts_the_run:
                self._follow_triggers(deadlock, dag, in_every_run)

    def _users(self, dag: DagNode, limit: Limit) -> list[TaskNode]:
        """Those of its tasks that need the limit in every run."""
        skippable = self.skippable(dag)
        return [
            task for task in dag.tasks if _needs(task, limit) and task not in self.blocked and task not in skippable
        ]

    def _follow_triggers(self, deadlock: Deadlock, child: DagNode, in_every_run: bool) -> None:
        """Each task that triggers a further DAG and waits for it adds one instance to what is held."""
        limit, weight = deadlock.limit, deadlock.weight
        seen = {deadlock.holders[0].dag, child}
        unvisited: list[tuple[DagNode, float, bool, list[TaskNode]]] = [(child, weight, in_every_run, [])]
        while unvisited:
            dag, held, in_every_run, chain = unvisited.pop()
            for task in dag.tasks:
                target = self.deployment.triggered.get(task)
                if target is None or target in seen or not self._waits_long(task) or task in deadlock.shut_out:
                    continue
                seen.add(target)
                now_held, now_chain = held, chain
                if _needs(task, limit) and task.keeps(limit) and task.lane is deadlock.holders[0].lane:
                    now_held, now_chain = held + weight, [*chain, task]
                always = in_every_run and self._awaits_every_run([task], target)
                for user in self._users(target, limit):
                    if _has_no_room(user, limit, now_held, weight):
                        deadlock.shut_out[user] = always
                        deadlock.nested += [other for other in now_chain if other not in deadlock.nested]
                unvisited.append((target, now_held, always, now_chain))

    def _waits_long(self, task: TaskNode) -> bool:
        """Whether every run of its DAG triggers a run here, and waits for it."""
        if not (task.wait and task.wait.starts_the_run and task.wait.work):
            return False
        return task not in self.blocked and task not in self.skippable(task.dag) and patience_of(task) >= LONG_WAIT

    def _awaits_every_run(self, holders: list[TaskNode], dag: DagNode) -> bool:
        if dag.arrivals.origin is Origin.ANOTHER_TASK and not (dag.arrivals.extra_runs or dag.backfill):
            return set(holders).issuperset(self.triggers[dag])
        if any(is_in_same_run(task, wait_of(task)) for task in holders):
            return True
        is_paired = any(self.context.awaited_dates.of(task).awaits_every_run for task in holders)
        return is_paired and self._runs_only_by_the_clock(dag)

    def _comes_too_late(self, task: TaskNode, holders: list[TaskNode], deadlock: Deadlock, in_every_run: bool) -> bool:
        """Whether the limit is sure to be full by the time that this task could have it."""
        waits = [wait_of(holder) for holder in holders]
        is_triggered = all(wait.starts_the_run for wait in waits)
        if is_triggered and _has_no_room(task, deadlock.limit, deadlock.weight, deadlock.weight):
            return True
        scheduler = self.deployment.scheduler
        filling = (ceil(deadlock.instances / max(scheduler.batch(), 1)) - 1) * scheduler.loop
        head_start = min(self._lead(holder) or 0 for holder in holders) + self.earliest_starts(task.dag)[task]
        outranks = self._outranks(deadlock, task)
        is_in_same_loop = all(holder.dag is task.dag and not holder.parents for holder in deadlock.holders)
        if head_start <= filling and not (outranks and is_in_same_loop and not is_triggered):
            return False
        if any(self._can_be_held_back(dag, tasks, deadlock) for dag, tasks in by_dag(deadlock.holders).items()):
            return False
        return outranks or (in_every_run and self._has_no_rival(deadlock))

    def _outranks(self, deadlock: Deadlock, task: TaskNode) -> bool:
        """Whether the holders take any slot that comes free before this task can."""
        priorities = self.context.priorities
        if weight_in(deadlock.limit)(task) < deadlock.weight:
            return False
        # A holder that waits for its own pool is passed over, whatever its priority.
        pool = lane_of(deadlock.holders[0]).pool
        if pool is not deadlock.limit and pool is not lane_of(task).pool:
            if not set(deadlock.holders).issuperset(self._pool_users(pool)):
                return False
        return all(priorities[holder] > priorities[task] for holder in deadlock.holders)

    def _pool_users(self, pool: Limit) -> list[TaskNode]:
        """A blocked task counts if it takes its slots before it is stuck."""
        stranding = self.context.stranding
        users = []
        for lane in self.context.lanes_of[pool]:
            if lane.weight <= pool.capacity:
                users += [task for task in lane.tasks if stranding.is_reached(task) or task in stranding.waiting]
        return [task for task in users if not task.dag.paused]

    def _can_be_held_back(self, dag: DagNode, holders: list[TaskNode], deadlock: Deadlock) -> bool:
        """By other tasks of the same run, which can take up max_active_tasks first."""
        if deadlock.limit is dag.active_tasks:
            return False
        later = all_after(holders)
        others = sum(task.width for task in dag.tasks if task.lane and task not in later)
        wanted = min(sum(task.width for task in holders), deadlock.instances)
        return others > 0 and others + wanted > dag.active_tasks.capacity

    def _has_no_rival(self, deadlock: Deadlock) -> bool:
        """Whether the holders are let in as soon as they are ready, so that priority plays no part."""
        limit = deadlock.limit
        if not isinstance(limit, Pool) or limit.policies:
            return False
        later = all_after(deadlock.holders)
        leads: dict[DagNode, float] = {}
        for holder in deadlock.holders:
            dag = wait_of(holder).work[0].dag
            if self._awaits_every_run([other for other in deadlock.holders if wait_of(other).dag is dag], dag):
                leads[dag] = min(leads.get(dag, inf), self._lead(holder) or 0)
        for task in self._pool_users(limit):
            is_awaited_later = task.dag in leads and leads[task.dag] + self.earliest_starts(task.dag)[task] > 0
            if task not in later and not is_awaited_later:
                return False
        busy_times = self.context.busy_times
        busiest = max(busy_times.worst_for(dag, self._scheduled_tasks_by_minute) for dag in by_dag(deadlock.holders))
        return busiest <= self.deployment.parallelism.capacity

    @cached_property
    def _scheduled_tasks_by_minute(self) -> list[float]:
        tasks = [task for task in self.context.load.tasks if task.dag.arrivals.is_by_the_clock or task.dag.backfill]
        return self.context.busy_times.by_minute(self.context.load.peak_by_dag(tasks))

    def _supposed(self, deadlock: Deadlock) -> Stranding:
        """What follows if the work that is shut out does not run."""
        fate = Fate.FAILED if isinstance(deadlock.limit, Route) else Fate.NEVER_ENDS  # `queued` has a timeout.
        tasks = list(deadlock.shut_out)
        fault = Finding(
            rule=RULE,
            severity="error",
            verdict="blocked",
            resource="",
            tasks=tasks,
            message="",
            consequence="",
            fate=fate,
        )
        involved = [*deadlock.holders, *self._triggers_below(deadlock)]
        return strand([fault], {task: wait_of(task).work for task in involved})

    def _triggers_below(self, deadlock: Deadlock) -> list[TaskNode]:
        found: dict[TaskNode, None] = {}
        dags = [wait_of(task).work[0].dag for task in deadlock.holders if wait_of(task).starts_the_run]
        for dag in dags:  # It grows as more are found.
            for task in dag.tasks:
                if task not in found and self._waits_long(task):
                    found[task] = None
                    dags.append(wait_of(task).work[0].dag)
        return list(found)

    def _lasts(self, deadlock: Deadlock) -> bool:
        """If one holder gives up soon, the work can run and another holder succeed."""
        first = deadlock.holders[0]
        if isinstance(deadlock.limit, Route):
            if any(wait_of(task).work != wait_of(first).work for task in deadlock.holders):
                return False
        patience = min(map(patience_of, deadlock.holders))
        if patience >= LONG_WAIT and not isinstance(deadlock.limit, Route):
            return True
        if all(wait_of(task).starts_the_run for task in deadlock.holders) and deadlock.instances == 1:
            return True
        is_alone = len(deadlock.holders) == 1 and first.width == 1
        if patience >= LONG_WAIT:
            return sum(task.width for task in deadlock.holders) <= deadlock.instances
        # The next run's waiter must not arrive while the work that was kept out is still there to race with it.
        cadence = first.dag.arrivals.cadence
        return is_alone and (cadence is None or 2 * patience <= cadence.shortest_span(1))

    def fates(self, deadlock: Deadlock) -> dict[TaskNode, Fate]:
        """Of the waiters, and of the awaited tasks that never get to run."""
        supposed = self._supposed(deadlock)
        is_long = min(map(patience_of, deadlock.holders)) >= LONG_WAIT
        fates = {task: supposed.fates[task] for task in deadlock.holders}
        stuck = [task for task in deadlock.shut_out if supposed.is_reached(task)]
        if isinstance(deadlock.limit, Route) and sum(task.width for task in stuck) > 1:
            return fates  # The first to fail in `queued` may end the wait, and let the others run.
        if is_long:
            for task in deadlock.nested:
                if task in supposed.fates and all(deadlock.shut_out.values()):
                    fates[task] = supposed.fates[task]
            for task in stuck:
                if deadlock.shut_out[task]:
                    fates[task] = supposed.fates[task]
        return fates
