"""How often assets and triggers start a DAG, worked out from the schedules at the head of each chain."""

from collections import Counter, defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from math import ceil

from planner.limits.arrivals import Origin
from planner.limits.model import DagNode, Deployment, TaskNode
from planner.plan.assets import Condition, assets_in
from planner.plan.schedule import most_ticks_within

MOST_AT_ONCE = 1_000_000  # Mapped tasks multiply down a chain.


@dataclass
class Flow:
    """Runs, or the events that start them."""

    per_second: float = 0
    # How many come of one tick of each schedule. None stands for a run that someone starts.
    per_tick: Counter[str | None] = field(default_factory=Counter)

    def add(self, other: "Flow", times: int = 1, share: float = 1) -> None:
        self.per_second = min(self.per_second + other.per_second * times * share, MOST_AT_ONCE)
        for schedule, number in other.per_tick.items():
            self.per_tick[schedule] = min(self.per_tick[schedule] + number * times, MOST_AT_ONCE)


class StartedRuns:
    def __init__(self, deployment: Deployment, absent: Collection[TaskNode]) -> None:
        self.deployment = deployment
        self.absent = absent
        self._shares: dict[DagNode, dict[TaskNode, float]] = {}

    @cached_property
    def _triggers(self) -> dict[DagNode, list[TaskNode]]:
        triggers = defaultdict(list)
        for task, dag in self.deployment.triggered.items():
            if dag and not task.dag.paused:
                triggers[dag].append(task)
        return triggers

    def _starting_assets(self, dag: DagNode) -> Condition | None:
        return None if dag.arrivals.waits_for_assets else dag.arrivals.assets

    @cached_property
    def causes(self) -> dict[DagNode, list[DagNode]]:
        """For each DAG that others start, those others. Causes come first, and a circle of them is left out."""
        graph: dict[DagNode, list[DagNode]] = {}
        for dag in self.deployment.dags:
            tasks = list(self._triggers.get(dag, ()))
            condition = self._starting_assets(dag)
            if condition:
                for asset in assets_in(condition):
                    tasks += self.deployment.producers.get(asset, ())
            dags = list(dict.fromkeys(task.dag for task in tasks if not task.dag.paused))
            if dags:
                graph[dag] = dags
        order = TopologicalSorter(graph)
        with suppress(CycleError):  # It still gives every DAG that no circle holds up.
            order.prepare()
        causes = {}
        while ready := order.get_ready():
            causes.update({dag: graph[dag] for dag in ready if dag in graph})
            order.done(*ready)
        return causes

    def has_outside_causes(self, dag: DagNode) -> bool:
        """Whether something that the plan does not show can start it, besides people."""
        condition = self._starting_assets(dag)
        if condition is None:
            return dag.arrivals.origin is Origin.ASSETS
        return any(asset not in self.deployment.producers for asset in assets_in(condition))

    @cached_property
    def _flows(self) -> dict[DagNode, Flow]:
        """The runs that other DAGs start."""
        flows: dict[DagNode, Flow] = {}
        for dag in self.causes:
            flow = Flow()
            for task in self._triggers.get(dag, ()):
                self._add_task(flow, task, task.width, flows)
            condition = self._starting_assets(dag)
            if condition:
                flow.add(self._events(condition, dag.arrivals.batches_asset_events, flows))
            flows[dag] = flow
        return flows

    def _events(self, condition: Condition, are_batched: bool, flows: dict[DagNode, Flow]) -> Flow:
        flow = Flow()
        if isinstance(condition, str):
            for task in self.deployment.producers.get(condition, ()):
                self._add_task(flow, task, 1 if are_batched else task.width, flows)
            return flow
        parts = [self._events(part, are_batched, flows) for part in condition.parts]
        if condition.needs_all:
            return min(parts, key=lambda part: part.per_second)
        for part in parts:
            flow.add(part)
        return flow

    def _add_task(self, flow: Flow, task: TaskNode, times: int, flows: dict[DagNode, Flow]) -> None:
        if task in self.absent or not task.dag.adds_load:
            return
        runs = Flow()
        cadence = task.dag.arrivals.cadence
        if cadence and not task.dag.arrivals.has_ended:
            runs = Flow(1 / cadence.mean_gap, Counter([task.dag.arrivals.schedule]))
        elif task.dag not in flows:
            runs = Flow(0, Counter([None]))
        runs.add(flows.get(task.dag, Flow()))
        share = self._share(task)
        if times > 1:
            share *= task.mean_width / task.width
        flow.add(runs, times, share)

    def _share(self, task: TaskNode) -> float:
        """Of its DAG's runs, those in which no branch skips it."""
        dag = task.dag
        if not dag.branches:
            return 1
        if dag not in self._shares:
            rates = {arm.task: arm.rate for branch in dag.branches for arm in branch.arms}
            shares = self._shares[dag] = {}
            for other in dag.tasks:
                of_parents = [shares[parent] for parent in other.parents] or [1.0]
                share = min(of_parents) if other.trigger_rule.skips_on else min(sum(of_parents), 1)
                shares[other] = min(share, rates.get(other, 1))
        return self._shares[dag][task]

    def by_others_per_second(self, dag: DagNode) -> float:
        flow = self._flows.get(dag)
        return flow.per_second if flow else 0

    def per_second(self, dag: DagNode) -> float:
        """With those of its own timetable."""
        cadence = dag.arrivals.cadence
        by_the_clock = 1 / cadence.mean_gap if cadence and not dag.arrivals.has_ended else 0
        return by_the_clock + self.by_others_per_second(dag)

    def most_within(self, dag: DagNode, seconds: float) -> int:
        """Of the runs that other DAGs start. Different schedules are taken to fire at different times."""
        flow = self._flows.get(dag)
        if flow is None:
            return 0
        bursts = [number * most_ticks_within(schedule, seconds) for schedule, number in flow.per_tick.items()]
        return max(ceil(flow.per_second * seconds), max(bursts, default=0))
