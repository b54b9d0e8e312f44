"""Which DAGs do not start, because the tasks that should trigger them or update their assets do not succeed."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from planner.limits.arrivals import Origin
from planner.limits.model import DagNode, Deployment, TaskNode
from planner.plan.assets import ALIAS, Condition, assets_in, is_met
from planner.rules.finding import Finding, Fix, PlanPart, fix_first, who
from planner.rules.stranding import Stranding
from planner.wording import shown


@dataclass(frozen=True)
class Cause:
    """Why a task does not succeed. It is passed down a chain of DAGs, so that each names the first fault."""

    text: str
    fix: Fix
    warning: Finding | None = None  # Set if the task is only at risk.


@dataclass(frozen=True)
class Lack:
    """What a DAG lacks to start: an asset, or else a trigger."""

    asset: str | None
    tasks: tuple[TaskNode, ...] = field(compare=False)  # Those that should give it.
    dag: DagNode | None = None  # Set if the lack is this DAG's alone.


def _needed_assets(dag: DagNode) -> Condition | None:
    """The condition without which it has no run. With assets or a timetable, it has runs anyway."""
    if dag.arrivals.origin is Origin.ASSETS or dag.arrivals.waits_for_assets:
        return dag.arrivals.assets
    return None


def _first_unmet(condition: Condition, is_updated: Callable[[str], bool]) -> str:
    """An asset that keeps this condition from being met."""
    while not isinstance(condition, str):
        condition = next(part for part in condition.parts if not is_met(part, is_updated))
    return condition


def _kept_apart(producer: DagNode, consumer: DagNode) -> Cause:
    assert producer.team
    assert consumer.team
    team = shown(producer.team)
    text = f"Airflow passes team {team}'s events to team {shown(consumer.team)} only if producer_teams lists {team}"
    fix = f"In the schedule of {shown(consumer.dag_id)}, add {team} to producer_teams in the asset's access_control."
    return Cause(text, Fix(fix, PlanPart.DAG, consumer.dag_id))


class Starts:
    """Follows tasks that do not succeed to the DAGs that they should start, and on from there.

    With `only_certain`, a DAG counts as started if anything in the plan could start it.
    """

    def __init__(self, deployment: Deployment, only_certain: bool) -> None:
        self.deployment = deployment
        self.only_certain = only_certain
        self.consumers: dict[str, list[DagNode]] = defaultdict(list)
        for dag in deployment.dags:
            condition = _needed_assets(dag)
            if condition:
                for asset in assets_in(condition):
                    self.consumers[asset].append(dag)
        self.triggers: dict[DagNode, list[TaskNode]] = defaultdict(list)
        for task, triggered in deployment.triggered.items():
            if triggered:
                self.triggers[triggered].append(task)
        self.causes: dict[TaskNode, Cause] = {}
        self.lacks: dict[DagNode, Lack] = {}
        self._producers_left = {asset: len(tasks) for asset, tasks in deployment.producers.items()}
        self._aliases_left = {asset for asset in deployment.producers if asset.startswith(ALIAS)}
        self._still_trigger: set[TaskNode] = set()
        # Not every producer reaches a team's DAG, so these can lack an asset whose producers run.
        self._consumers_in_teams = {
            asset: [dag for dag in dags if dag.is_in_a_team] for asset, dags in self.consumers.items()
        }
        self._unvisited = [dag for dags in self._consumers_in_teams.values() for dag in dags]

    def stop(self, task: TaskNode, cause: Cause) -> None:
        if task in self.causes:
            return
        self.causes[task] = cause
        for asset in task.outlets:
            self._producers_left[asset] -= 1
            self._unvisited += self._consumers_in_teams.get(asset, [])
            if not self._producers_left[asset]:
                self._unvisited += self.consumers[asset]
                self._forget_alias(asset)
        self._visit_triggered_dag(task)

    def _visit_triggered_dag(self, task: TaskNode) -> None:
        triggered = self.deployment.triggered.get(task)
        if triggered:
            self._unvisited.append(triggered)

    def _forget_alias(self, asset: str) -> None:
        if asset in self._aliases_left:
            self._aliases_left.remove(asset)
            if not self._aliases_left:
                self._unvisited += self.deployment.dags

    def stop_blocked(self, stranding: Stranding) -> None:
        for task in stranding.fates:
            if (task.outlets or task.triggers) and not task.dag.paused and task not in self.causes:
                if task.wait and task.wait.starts_the_run and stranding.gets_to_wait(task):
                    self._still_trigger.add(task)  # It is stuck only once it has started the run.
                fault = (stranding.faults.get(task) or stranding.inherited[task])[0]
                culprits = [task] if task in stranding.faults else fault.tasks
                text = f"{who(culprits)} cannot run ({fault.rule}: {fault.subject})"
                self.stop(task, Cause(text, fix_first(culprits, fault)))

    def spread(self) -> bool:
        """Returns whether it found another DAG that does not start."""
        known = len(self.lacks)
        while self._unvisited:
            dag = self._unvisited.pop()
            lack = None if dag in self.lacks else self._lack_of(dag)
            if lack:
                self.lacks[dag] = lack
                for task in dag.tasks:
                    if task in self._still_trigger:
                        self._still_trigger.remove(task)
                        self._visit_triggered_dag(task)
                    self.stop(task, self.cause_of(lack))
        return len(self.lacks) > known

    def cause_of(self, lack: Lack) -> Cause:
        for task in lack.tasks:
            if lack.dag and task not in self.causes:
                return _kept_apart(task.dag, lack.dag)
        causes = [self.causes[task] for task in lack.tasks]
        return next((cause for cause in causes if cause.warning), causes[0])

    def _may_be_updated(self, dag: DagNode, asset: str) -> bool:
        """One with no producer may come from outside. What an alias stands for is known only at run time."""
        if self.only_certain and (self._aliases_left or asset.startswith(ALIAS)):
            return True
        if not dag.is_in_a_team or asset not in self._producers_left:
            return self._producers_left.get(asset, 1) > 0
        for producer in self.deployment.producers[asset]:
            is_heard = dag.gets_events_from(producer.dag)
            if producer not in self.causes and (is_heard or (is_heard is None and self.only_certain)):
                return True
        return False

    def _lack_of(self, dag: DagNode) -> Lack | None:
        triggers = self.triggers.get(dag, [])
        if any(task not in self.causes or task in self._still_trigger for task in triggers):
            return None
        has_other_runs = bool(dag.arrivals.extra_runs or dag.backfill)
        has_run = any(task.ran_although_blocked for task in dag.tasks)
        if self.only_certain and (has_other_runs or has_run or not self.deployment.lists_every_dag):
            return None
        condition = _needed_assets(dag)
        may_be_updated = partial(self._may_be_updated, dag)
        if condition and not is_met(condition, may_be_updated):
            asset = _first_unmet(condition, may_be_updated)
            is_kept_apart = self._producers_left[asset] > 0
            return Lack(asset, tuple(self.deployment.producers[asset]), dag if is_kept_apart else None)
        if self.only_certain or has_other_runs or dag.arrivals.origin is not Origin.ANOTHER_TASK:
            return None
        if all(task.dag.paused for task in triggers):
            return None  # It is a DAG that people can start, and nothing is broken.
        return Lack(None, tuple(triggers), dag)

    def tasks_by_lack(self) -> dict[Lack, list[TaskNode]]:
        tasks: dict[Lack, list[TaskNode]] = defaultdict(list)
        for dag, lack in self.lacks.items():
            tasks[lack] += dag.tasks
        return tasks
