"""The evidence laid over the plan, so that the ordinary rules and limits judge the attempt as it really is."""

import heapq
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from math import inf

from planner.limits.load import lane_of
from planner.limits.model import ASSUMED_DURATION, Limit, TaskNode
from planner.plan import schema
from planner.rules.finding import Finding
from planner.rules.review import review
from planner.triage.evidence import Evidence, Neighbour
from planner.triage.signals import read_lines


def _as_observed(plan: schema.Plan, evidence: Evidence) -> schema.Plan:
    dag = next((dag for dag in plan.dags if dag.dag_id == evidence.dag_id), schema.Dag(dag_id=str(evidence.dag_id)))
    task = next(
        (task for task in dag.tasks if task.task_id == evidence.task_id), schema.Task(task_id=str(evidence.task_id))
    )
    own = {name: value for name in ("pool", "pool_slots", "queue", "executor") if (value := getattr(evidence, name))}
    task = replace(task, **own, empty=task.empty and evidence.state not in ("scheduled", "queued"))
    paused = dag.paused if evidence.dag_paused is None else evidence.dag_paused
    dag = replace(dag, paused=paused, tasks=[*(other for other in dag.tasks if other.task_id != task.task_id), task])
    plan = replace(plan, dags=[*(other for other in plan.dags if other.dag_id != dag.dag_id), dag], waivers=[])
    if evidence.pool_total is not None:
        stored = next(
            (pool for pool in plan.pools or () if pool.name == task.pool), schema.Pool(name=task.pool, slots=0)
        )
        pools = [*(pool for pool in plan.pools or () if pool is not stored), replace(stored, slots=evidence.pool_total)]
        return replace(plan, pools=pools, partial=[*plan.partial] + ["pools"] * (plan.pools is None))
    if evidence.pool_exists is False:
        pools = [pool for pool in plan.pools or () if pool.name != task.pool]
        return replace(plan, pools=pools, partial=[key for key in plan.partial if key != "pools"])
    return plan


@dataclass
class Occupancy:
    limit: Limit
    used: float
    holders: list[Neighbour]
    ahead: list[Neighbour]
    is_known: bool


class Situation:
    def __init__(self, plan: schema.Plan, evidence: Evidence) -> None:
        self.evidence = evidence
        self.now = evidence.observed_at or datetime.now(UTC)
        self.is_in_plan = any(
            d.dag_id == evidence.dag_id and any(t.task_id == evidence.task_id for t in d.tasks) for d in plan.dags
        )
        self.review = review(_as_observed(plan, evidence))
        self.deployment = self.review.deployment
        self.nodes = {task.name: task for task in self.deployment.tasks}
        self.task = self.nodes[evidence.task]
        self.reading = read_lines(evidence, self.task.spec.pool)
        self.signals = self.reading.last_of_each_kind()

    def findings_of(self, task: TaskNode | None) -> dict[str, Finding]:
        return {f.rule: f for f in self.review.findings if f.verdict == "blocked" and task in f.tasks}

    @cached_property
    def faults(self) -> dict[str, Finding]:
        return self.findings_of(self.task)

    def node_of(self, other: Neighbour) -> TaskNode | None:
        return self.nodes.get(f"{other.dag_id}/{other.task_id}")

    def weight(self, limit: Limit, slots: int) -> int:
        return slots if limit.kind == "pool" else 1

    @cached_property
    def occupancies(self) -> list[Occupancy]:
        """Of each limit between `scheduled` and `queued`, in the order in which Airflow checks them."""
        limits = lane_of(self.task).pool, self.task.dag.active_tasks, *self.task.caps, self.deployment.parallelism
        return [self._occupancy(limit) for limit in limits if limit.capacity != inf]

    def _occupancy(self, limit: Limit) -> Occupancy:
        evidence = self.evidence
        sharing = [other for other in evidence.others if self._shares(other, limit)]
        held = ("queued", "running", "deferred") if limit.counts_deferred else ("queued", "running")
        holders = [other for other in sharing if other.state in held]
        used, is_known = sum(self.weight(limit, other.pool_slots) for other in holders), evidence.others_complete
        if limit.kind == "pool" and evidence.pool_occupied is not None:
            used, is_known = max(used, evidence.pool_occupied), True
        own = evidence.priority_weight or 1, -(evidence.scheduled_at or self.now).timestamp()
        ahead = [
            o
            for o in sharing
            if o.state == "scheduled" and (o.priority_weight, -(o.since or self.now).timestamp()) > own
        ]
        return Occupancy(
            limit,
            used,
            holders,
            [other for other in ahead if not self.findings_of(self.node_of(other))] if len(ahead) < 50 else ahead,
            is_known,
        )

    def _shares(self, other: Neighbour, limit: Limit) -> bool:
        if limit is self.deployment.parallelism:
            return True
        if limit.kind == "pool":
            return other.pool in (None, limit.resource)
        same_run = not limit.per_run or other.run_id in (None, self.evidence.run_id)
        same_task = limit not in self.task.caps or other.task_id == self.evidence.task_id
        return other.dag_id == self.evidence.dag_id and same_run and same_task

    def likely_start(self, occupancy: Occupancy) -> float | None:
        """Seconds until there is room, if those ahead go first and everything takes its usual time."""
        if not occupancy.holders:
            return None
        limit, now = occupancy.limit, 0.0
        ends = sorted((self._time_left(other), self.weight(limit, other.pool_slots)) for other in occupancy.holders)
        free = limit.capacity - sum(weight for _, weight in ends)
        line = [(self.weight(limit, other.pool_slots), self._usual(other)) for other in occupancy.ahead]
        for weight, length in [*line, (self.weight(limit, self.task.spec.pool_slots), 0)]:
            while free < weight and ends:
                now, freed = heapq.heappop(ends)
                free += freed
            free -= weight
            heapq.heappush(ends, (now + length, weight))
        return now

    def _usual(self, other: Neighbour) -> float:
        node = self.node_of(other)
        return node.mean if node else ASSUMED_DURATION

    def _time_left(self, other: Neighbour) -> float:
        node, elapsed = self.node_of(other), (self.now - (other.since or self.now)).total_seconds()
        if other.state == "queued" and node and node.lane and node.lane.route.is_unserved:
            # It lets go at each requeue, but takes its slots back at once unless this task outranks it.
            outranked = (self.evidence.priority_weight or 1) > other.priority_weight
            return max(
                (
                    self.deployment.plan.airflow.task_queued_timeout
                    if outranked
                    else self.deployment.time_to_fail_unserved
                )
                - elapsed,
                0,
            )
        return max(self._usual(other) - (elapsed if other.state != "queued" else 0), 0)
