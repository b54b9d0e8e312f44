"""What a rule is given."""

from dataclasses import dataclass, field
from functools import cached_property

from planner.limits.busy_times import BusyTimes
from planner.limits.dependencies import DependencyUsage, dependency_usage
from planner.limits.limit import Limit
from planner.limits.load import Load, grouped, lane_of
from planner.limits.model import Deployment, Lane, TaskNode
from planner.limits.priority import Priorities
from planner.limits.workers import Route
from planner.rules.finding import Finding
from planner.rules.stranding import Stranding, strand


@dataclass
class Context:
    deployment: Deployment
    faults: list[Finding] = field(default_factory=list)  # From the rules that block a task outright.
    priorities: Priorities = field(default_factory=Priorities)
    only: set[Limit] | None = None  # Set for a second look, in which a costly rule can skip other limits.

    def examines(self, limit: Limit) -> bool:
        return self.only is None or limit in self.only

    @cached_property
    def stranding(self) -> Stranding:
        return strand(self.faults, self.deployment.awaited)

    @cached_property
    def load(self) -> Load:
        """The load from tasks that can run."""
        return Load(self.deployment, absent=self.stranding.fates)

    @cached_property
    def by_pool(self) -> dict[Limit, list[TaskNode]]:
        return grouped(self.load.tasks, lambda task: lane_of(task).pool)

    @cached_property
    def by_route(self) -> dict[Route, list[TaskNode]]:
        return grouped(self.load.tasks, lambda task: lane_of(task).route)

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
