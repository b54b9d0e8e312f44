"""What a rule is given."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from planner.limits.awaited_dates import AwaitedDates
from planner.limits.busy_times import BusyTimes
from planner.limits.dependencies import DependencyUsage, dependency_usage
from planner.limits.limit import Limit
from planner.limits.load import Load, by_dag, grouped, pool_of, route_of
from planner.limits.model import DagNode, Deployment, Lane, TaskNode
from planner.limits.priority import Priorities
from planner.limits.workers import Route
from planner.rules.finding import Fate, Finding
from planner.rules.starts import Cause, Starts
from planner.rules.stranding import Stranding, strand
from planner.wording import NearMatches


@dataclass
class Context:
    deployment: Deployment
    faults: list[Finding] = field(default_factory=list)  # From the rules that block a task outright.
    priorities: Priorities = field(default_factory=Priorities)
    possible_deadlocks: list[Finding] | None = None  # Kept by wait_deadlock, since two rules need them.
    only: set[Limit] | None = None  # Set for a second look, in which a costly rule can skip other limits.

    def with_faults(self, faults: list[Finding]) -> "Context":
        """For when more are found. What does not depend on them is kept."""
        context = Context(self.deployment, faults, self.priorities)
        context.awaited_dates = self.awaited_dates
        return context

    @cached_property
    def awaited_dates(self) -> AwaitedDates:
        return AwaitedDates(self.deployment)

    @cached_property
    def dag_ids(self) -> NearMatches:
        return NearMatches(dag.dag_id for dag in self.deployment.dags)

    def examines(self, limit: Limit) -> bool:
        return self.only is None or limit in self.only

    @cached_property
    def stranding(self) -> Stranding:
        return strand(self.faults, self.deployment.awaited)

    def tasks_that_can_run(self, dag: DagNode) -> list[TaskNode]:
        """Unlike `by_dag`, this has empty tasks and those of a paused DAG."""
        blocked = self.stranding.fates
        return [task for task in dag.tasks if task not in blocked]

    def stranded_behind(
        self, findings: list[Finding], known_faults: Sequence[Finding] = ()
    ) -> dict[TaskNode, list[Finding]]:
        """Suppose that these findings' tasks never end. Gives the tasks that this strands, and which findings do."""
        originals = {replace(finding, fate=Fate.NEVER_ENDS): finding for finding in findings}
        supposed = strand([*known_faults, *originals], self.deployment.awaited)
        stranded = {}
        for task, causes in supposed.inherited.items():
            if task not in supposed.faults and task not in self.stranding.fates:
                stranded[task] = [originals[cause] for cause in causes if cause in originals]
        return stranded

    def add_stranded_tasks(self, findings: list[Finding]) -> None:
        """To each warning, add the tasks that are stranded or never started if its own never end."""
        if not findings:
            return
        starts = Starts(self.deployment, only_certain=False)
        starts.stop_blocked(self.stranding)
        starts.spread()
        while True:
            self._add_stranded_once(findings)
            for finding in findings:
                for task in finding.tasks:
                    if task.outlets or task.triggers:
                        starts.stop(task, Cause(finding.message, finding.fixes[0], finding))
            known = len(starts.lacks)
            if not starts.spread():
                return
            for dag, lack in list(starts.lacks.items())[known:]:
                warning = starts.cause_of(lack).warning
                if warning and warning.paused == dag.paused:
                    warning.tasks += self.tasks_that_can_run(dag)
            for finding in findings:
                finding.tasks = list(dict.fromkeys(finding.tasks))

    def _add_stranded_once(self, findings: list[Finding]) -> None:
        for task, causes in self.stranded_behind(findings).items():
            for cause in causes:
                if cause.paused == task.dag.paused:
                    cause.tasks.append(task)

    @cached_property
    def load(self) -> Load:
        """The load from tasks that can run."""
        return Load(self.deployment, absent=self.stranding.fates)

    @cached_property
    def by_pool(self) -> dict[Limit, list[TaskNode]]:
        return grouped(self.load.tasks, pool_of)

    @cached_property
    def by_route(self) -> dict[Route, list[TaskNode]]:
        return grouped(self.load.tasks, route_of)

    @cached_property
    def by_shared_limit(self) -> dict[Limit, list[TaskNode]]:
        users: dict[Limit, list[TaskNode]] = {self.deployment.parallelism: self.load.tasks}
        users.update(self.by_pool)
        users.update(self.by_route.items())
        return users

    @cached_property
    def by_dag(self) -> dict[DagNode, list[TaskNode]]:
        return by_dag(self.load.tasks)

    @cached_property
    def lanes_of(self) -> dict[Limit, list[Lane]]:
        lanes: dict[Limit, list[Lane]] = {}
        for lane in self.deployment.lanes:
            lanes.setdefault(lane.pool, []).append(lane)
        return lanes

    @cached_property
    def busy_times(self) -> BusyTimes:
        return BusyTimes(self.load)

    @cached_property
    def dependencies(self) -> list[DependencyUsage]:
        return dependency_usage(self.load)
