"""Workers as a limit: the one for which a task waits in `queued`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from math import inf

from planner.limits.limit import Claim, Limit
from planner.wording import shown


class Dispatch(Enum):
    """How an executor finds a place for a task."""

    CELERY = "CeleryExecutor"
    EDGE = "EdgeExecutor"
    LOCAL = "a process beside the scheduler"
    CONTAINER = "a container of its own"
    UNKNOWN = "an executor that Slotwise does not know"
    NOT_CONFIGURED = "an executor that is not configured"


# Their workers count a task's pool slots against their concurrency. To the others, each task is one.
COUNTS_POOL_SLOTS = (Dispatch.EDGE,)


@dataclass(slots=True, eq=False)
class Group:
    """Workers that are alike."""

    name: str
    dispatch: Dispatch
    queues: list[str] | None  # None if it reads every queue, or if they are not known.
    queues_known: bool
    concurrency: int
    min_replicas: int
    max_replicas: int
    startup: float
    provides: list[str] | None
    scales_on: list[str] | None

    def sleeps_through(self, queue: str) -> bool:
        """Whether tasks on this queue leave it at zero replicas."""
        return self.min_replicas == 0 and self.scales_on is not None and queue not in self.scales_on

    def lacks(self, required: Iterable[str]) -> set[str]:
        """What it is known not to provide."""
        if self.provides is None:
            return set()
        return set(required).difference(self.provides)

    @property
    def counts_pool_slots(self) -> bool:
        return self.dispatch in COUNTS_POOL_SLOTS

    @property
    def slots(self) -> int:
        return self.concurrency * self.max_replicas

    def fits(self, weight: int) -> int:
        """A task runs on one replica, so each holds only whole tasks."""
        return self.concurrency // weight * self.max_replicas


@dataclass(eq=False, kw_only=True)
class Route(Limit):
    """The workers that take one executor's tasks from one queue, which is its `resource`.

    Its capacity is infinite if the executor needs no workers, or if the plan may not list them all.
    """

    executor: str
    dispatch: Dispatch
    is_default: bool  # Tasks that name no queue come here.
    groups: list[Group] = field(default_factory=list)  # Those that read the queue and can have a replica.
    stopped_groups: list[Group] = field(default_factory=list)
    complete: bool = True  # False if workers that the plan does not show may read the queue too.

    def __str__(self) -> str:
        if self.dispatch is Dispatch.EDGE:
            return f"Edge queue {shown(self.queue)}"
        return f"queue {shown(self.queue)}"

    @property
    def title(self) -> str:
        return f"the workers on {self}"

    @property
    def queue(self) -> str:
        return self.resource

    @property
    def counts_pool_slots(self) -> bool:
        return self.dispatch in COUNTS_POOL_SLOTS

    def claim(self, pool_slots: int) -> Claim:
        return Claim(self, pool_slots if self.counts_pool_slots else 1)

    @cached_property
    def needs_worker(self) -> bool:
        return self.dispatch in (Dispatch.CELERY, Dispatch.EDGE)

    @property
    def is_unserved(self) -> bool:
        return self.needs_worker and self.complete and not self.groups

    @property
    def makes_containers(self) -> bool:
        return self.dispatch is Dispatch.CONTAINER

    @property
    def makes_pods(self) -> bool:
        return self.makes_containers and self.executor.endswith("KubernetesExecutor")

    @property
    def has_broker(self) -> bool:
        return self.dispatch is Dispatch.CELERY

    @property
    def is_configured(self) -> bool:
        return self.dispatch is not Dispatch.NOT_CONFIGURED

    @property
    def is_understood(self) -> bool:
        return self.dispatch is not Dispatch.UNKNOWN

    @cached_property
    def slots(self) -> int:
        """Those of the workers that the plan lists."""
        return sum(group.slots for group in self.groups)

    @property
    def startup(self) -> float:
        """The longest that a group takes to add a replica."""
        return max((group.startup for group in self.groups if group.min_replicas < group.max_replicas), default=0)

    def listed_workers_fit(self, weight: int) -> float:
        if not self.needs_worker:
            return inf
        return sum(group.fits(weight) for group in self.groups)

    def fits(self, weight: int) -> float:
        if not self.complete:
            return inf
        return self.listed_workers_fit(weight)

    def usable(self, weight: int) -> float:
        return self.listed_workers_fit(weight) * weight
