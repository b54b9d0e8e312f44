"""Sensors that can fill a limit which the work they wait for needs, and tasks that wait for each other.

These are the warnings. The errors come from certain_deadlock.py and wait_circles.py, and are among the faults.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from planner.limits.awaited_work import Needs
from planner.limits.busy_times import BusyTimes
from planner.limits.limit import Limit
from planner.limits.load import InFlight, by_dag, lane_of, route_of, shared_claims, weight_in
from planner.limits.model import Lane, Mode, TaskNode
from planner.limits.order import relatives
from planner.limits.room import Holding, usable_slots
from planner.limits.workers import Group, Route
from planner.rules.context import Context
from planner.rules.finding import Finding, fix_tasks, who
from planner.rules.wait_circles import circle_finding, waits_for_earlier_runs
from planner.wording import count

RULE = "wait-deadlock"


def check(context: Context) -> list[Finding]:
    if context.possible_deadlocks is None:
        context.possible_deadlocks = _possible_deadlocks(context)
    return context.possible_deadlocks


def _possible_deadlocks(context: Context) -> list[Finding]:
    awaited = context.deployment.awaited
    if not awaited:
        return []
    waiters = [task for task in context.load.tasks if task in awaited and not _starts_after(task, awaited[task])]
    looking_back = waits_for_earlier_runs({task: awaited[task] for task in waiters})
    needs = Needs({task: awaited[task] for task in waiters if task not in looking_back})
    findings = [circle_finding(circle) for circle in needs.circles]
    search = _DeadlockSearch(needs, context)
    findings += search.in_shared_limits()
    findings += search.in_dags()
    context.add_stranded_tasks(findings)
    return findings


def _starts_after(waiter: TaskNode, work: list[TaskNode]) -> bool:
    """Whether it starts only after the work that it waits for."""
    target = work[0]
    if len(work) > 1 or target.dag is not waiter.dag or target is waiter:
        return False
    upstream_first = waiter.dag.tasks
    return target in relatives(waiter) and upstream_first.index(target) < upstream_first.index(waiter)


class _DeadlockSearch:
    def __init__(self, needs: Needs, context: Context) -> None:
        self.needs = needs
        self.load = InFlight(context.deployment, context.load.absent, runs=context.load.runs, tasks=context.load.tasks)
        # For each waiter that can hold something while it waits, the lanes of the work that it waits for.
        self.lanes: dict[TaskNode, frozenset[Lane]] = {}
        for waiter in needs.awaited:
            lanes = needs.lanes(waiter)
            if lanes and waiter.mode is not Mode.RESCHEDULES:
                self.lanes[waiter] = lanes
        self.poking = [waiter for waiter in self.lanes if not waiter.frees_slots]
        self.lanes_of_poking = self._lanes_of(self.poking)
        self.busy_times = BusyTimes(context.load)
        for dag, waiters in by_dag(self.lanes).items():
            self.busy_times.wait_for(dag, {needs.awaited[waiter][0].dag for waiter in waiters})

    def _lanes_of(self, waiters: Iterable[TaskNode]) -> set[Lane]:
        lanes: set[Lane] = set()
        for waiter in waiters:
            lanes.update(self.lanes[waiter])
        return lanes

    def in_shared_limits(self) -> Iterator[Finding]:
        for limit, waiters in self._waiters_by_limit().items():
            weight = weight_in(limit)
            busy = self.busy_times.busiest(self.load.peak_by_dag(waiters, weight))
            holders = [waiter for waiter in waiters if waiter.dag in busy]
            if not holders or not _can_reach_all_of(limit, holders):
                continue
            slots = self.load.peak(holders, weight)
            holding = Holding(limit, slots, set(map(weight, holders)), self.load.deployment.parallelism.capacity)
            stuck = self._stuck_work(holders, self._lanes_shut_out(holding, holders))
            if stuck:
                yield _finding(limit, min(slots, usable_slots(limit, holding.weights)), holders, stuck)

    def _waiters_by_limit(self) -> dict[Limit, list[TaskNode]]:
        """For each shared limit, the waiters that hold it while they wait for work that needs it."""
        waiters = defaultdict(list)
        limits_of: dict[frozenset[Lane], set[Limit]] = {}
        for waiter, lanes in self.lanes.items():
            if lanes not in limits_of:
                limits_of[lanes] = _limits_claimed_by(lanes)
            for limit in limits_of[lanes]:
                if waiter.keeps(limit) and _takes_from(limit, lane_of(waiter)):
                    waiters[limit].append(waiter)
        return waiters

    def _lanes_shut_out(self, holding: Holding, holders: list[TaskNode]) -> set[Lane]:
        lanes = self.lanes_of_poking
        if holding.limit.kind.counts_slots:
            lanes = self._lanes_of(holders)  # Deferred waiters can hold a pool too.
        shut_out = set()
        for lane in lanes:
            for claim in shared_claims(lane):
                if claim.limit is holding.limit and holding.shuts_out(claim.weight):
                    shut_out.add(lane)
        return shut_out

    def in_dags(self) -> Iterator[Finding]:
        """Sensors that fill max_active_tasks while they wait for a task of their own DAG."""
        inside = [waiter for waiter in self.poking if self.needs.awaited[waiter][0].dag is waiter.dag]
        for dag, holders in by_dag(inside).items():
            limit = dag.active_tasks
            if self.load.demand(holders) < self.load.places(limit, dag):
                continue
            stuck = [task for task in self._stuck_work(holders, self._lanes_of(holders)) if task.dag is dag]
            if stuck:
                yield _finding(limit, limit.capacity, holders, stuck)

    def _stuck_work(self, holders: list[TaskNode], shut_out: set[Lane]) -> list[TaskNode]:
        if not shut_out:
            return []
        work = self.needs.work_for(holders).difference(holders)
        return [task for task in work if task.lane in shut_out and task not in self.load.absent]


def _limits_claimed_by(lanes: Iterable[Lane]) -> set[Limit]:
    limits: set[Limit] = set()
    for lane in lanes:
        limits.update(claim.limit for claim in shared_claims(lane))
    return limits


def _takes_from(limit: Limit, lane: Lane) -> bool:
    """A task on another queue takes from a route too, if the two share workers."""
    if isinstance(limit, Route):
        return any(group in limit.groups for group in lane.route.groups)
    return any(claim.limit is limit for claim in lane.claims)


def _can_reach_all_of(limit: Limit, holders: list[TaskNode]) -> bool:
    """A worker group that reads none of the holders' queues stays free."""
    if not isinstance(limit, Route):
        return True
    reached: set[Group] = set()
    for task in holders:
        reached.update(route_of(task).groups)
    return reached.issuperset(limit.groups)


def _finding(limit: Limit, held: float, holders: list[TaskNode], stuck: list[TaskNode]) -> Finding:
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=limit.resource,
        subject=limit.title,
        limit=limit,
        tasks=holders + stuck,
        message=f"{who(holders)} can hold {held:,.0f} of the {count(limit.capacity, 'slot')} of {limit.title} "
        f"while waiting for {who(stuck)}, which then cannot start.",
        consequence="Each side waits for the other until a sensor times out, by default after 7 days.",
        fixes=[
            fix_tasks("Run the sensors in reschedule mode, which frees their slots between checks.", holders),
            fix_tasks("Put the sensors in a small pool of their own.", holders),
        ],
    )
