"""One attempt and its neighbours in the model, so that the ordinary rules and limits judge it as it really is."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from math import inf

from planner.limits.limit import Claim, Limit, State
from planner.limits.load import lane_of
from planner.limits.model import TaskNode
from planner.limits.pool_sizes import size_at
from planner.plan import schema
from planner.rules.finding import Finding
from planner.rules.review import review
from planner.triage.evidence import Evidence, Neighbour
from planner.triage.overlay import lay_over
from planner.triage.signals import read_lines


@dataclass(frozen=True)
class Other:
    """A neighbour, with the task that has its claims and its own task in the plan. They are usually the same."""

    seen: Neighbour
    task: TaskNode
    planned: TaskNode

    @property
    def state(self) -> State:
        return State(self.seen.state)


@dataclass
class Occupancy:
    """How full a limit is that the attempt needs."""

    claim: Claim
    holders: list[Other]
    held: float  # By those.
    used: float  # It is more if Airflow counts holders that the evidence does not list.
    is_known: bool
    size_now: float = inf  # Of a pool that is resized on a schedule.

    @property
    def limit(self) -> Limit:
        return self.claim.limit

    def has_room(self, used: float) -> bool:
        """A worker has room only for whole tasks, so its slots may not all be of use."""
        return used + self.claim.weight <= min(self.limit.usable(self.claim.weight), self.size_now)

    @property
    def is_full(self) -> bool:
        return not self.has_room(self.used)


class Situation:
    def __init__(self, plan: schema.Plan, evidence: Evidence) -> None:
        self.evidence = evidence
        self.now = evidence.observed_at or datetime.now(UTC)
        overlay = lay_over(plan, evidence)
        self.is_in_plan = overlay.is_in_plan
        self.review = review(overlay.plan)
        self.deployment = self.review.deployment
        self.nodes = {task.name: task for task in self.deployment.tasks}
        self.task = self.nodes[evidence.task]
        self.stand_ins = set(overlay.stand_ins)
        self.others = []
        for seen, name in zip(evidence.others, overlay.tasks_of_others, strict=True):
            task = self.nodes[name]
            planned = self.nodes[overlay.stand_ins.get(name) or name]
            task.own_claims = planned.own_claims  # A task's caps count its instances in any pool.
            self.others.append(Other(seen, task, planned))
        self.reading = read_lines(evidence, self.task.lane.pool.resource if self.task.lane else evidence.pool)
        self.signals = self.reading.last_of_each_kind()

    @cached_property
    def _faults_by_task(self) -> dict[TaskNode, dict[str, Finding]]:
        faults: dict[TaskNode, dict[str, Finding]] = defaultdict(dict)
        for finding in self.review.findings:
            if finding.verdict == "blocked":
                for task in finding.tasks:
                    faults[task][finding.rule] = finding
        return faults

    def faults_of(self, task: TaskNode) -> dict[str, Finding]:
        """The findings that block it, by rule."""
        return self._faults_by_task[task]

    @property
    def faults(self) -> dict[str, Finding]:
        return self.faults_of(self.task)

    def is_in_same_run(self, other: Other) -> bool:
        return other.seen.dag_id == self.evidence.dag_id and other.seen.run_id in (None, self.evidence.run_id)

    @cached_property
    def occupancies(self) -> list[Occupancy]:
        """Of each limit between `scheduled` and `queued`. Parallelism is last, as it is the least particular."""
        claims = [claim for claim in self.task.admission_claims if claim.limit.kind.waits_in is State.SCHEDULED]
        claims = [claim for claim in claims if claim.limit.capacity != inf or self._is_resized(claim.limit)]
        claims.sort(key=lambda claim: claim.limit is self.deployment.parallelism)
        return [self._occupancy(claim) for claim in claims]

    def _is_resized(self, limit: Limit) -> bool:
        pool = lane_of(self.task).pool
        return limit is pool and bool(pool.policies)

    def _occupancy(self, claim: Claim) -> Occupancy:
        limit, holders, held = claim.limit, [], 0
        for other in self.others:
            if other.state in limit.held_in and (not limit.per_run or self.is_in_same_run(other)):
                for theirs in other.task.admission_claims:
                    if theirs.limit is limit:
                        holders.append(other)
                        held += theirs.weight
        occupancy = Occupancy(claim, holders, held, held, self.evidence.others_complete)
        pool, occupied = lane_of(self.task).pool, self.evidence.pool_occupied
        if limit is pool and occupied is not None:
            occupancy.used, occupancy.is_known = max(held, occupied), True
        if limit is pool and pool.policies:
            occupancy.size_now = size_at(pool, self.now.timestamp())
        return occupancy

    @cached_property
    def workers(self) -> Occupancy:
        """Tasks of other queues count too, if they can be on the same workers."""
        claim, groups = lane_of(self.task).worker_claim, set(lane_of(self.task).route.groups)
        holders, held = [], 0
        for other in self.others:
            lane = lane_of(other.task)
            if other.state in claim.limit.held_in and not groups.isdisjoint(lane.route.groups):
                holders.append(other)
                held += lane.worker_claim.weight
        return Occupancy(claim, holders, held, held, self.evidence.others_complete)
