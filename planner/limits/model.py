"""A deployment as limits and routes. Everything that judges a plan reads this, not the plan."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from math import inf
from typing import Literal

from planner.limits.versions import Behaviour
from planner.plan import schema
from planner.wording import shown

ASSUMED_DURATION = 300
SHORTEST_DURATION = 1
USUAL_LOOP = 1.1  # A scheduler with little to do sleeps for a second in each loop.
ONE_CHECK = 2  # Seconds for which a sensor that frees its slots has them each time.
# Airflow looks for tasks stuck in `queued` this often, and fails one the third time that it finds it.
STUCK_SWEEP_INTERVAL = 120
STUCK_ROUNDS = 3


@dataclass(slots=True, eq=False)
class Limit:
    """A capacity that tasks hold from `queued` until they end. `kind` is Airflow's word for it."""

    kind: str
    resource: str
    capacity: float  # Infinite if it is unlimited or not known.
    per_run: bool = False
    status: Literal["known", "unknown", "missing"] = "known"
    counts_deferred: bool = False

    def __str__(self) -> str:
        return f"pool {shown(self.resource)}" if self.kind == "pool" else self.kind

    @property
    def title(self) -> str:
        return str(self) if self.kind in ("pool", self.resource) else f"{self.kind} of {shown(self.resource)}"

    def fits(self, weight: int) -> float:
        return self.capacity if self.capacity == inf else self.capacity // weight


class Dispatch(Enum):
    """How an executor finds a place for a task."""

    CELERY = "CeleryExecutor"
    EDGE = "EdgeExecutor"
    LOCAL = "a process beside the scheduler"
    CONTAINER = "a container of its own"
    UNKNOWN = "an executor that Slotwise does not know"
    NOT_CONFIGURED = "an executor that is not configured"


@dataclass(slots=True, eq=False)
class Group:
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
        return self.min_replicas == 0 and self.scales_on is not None and queue not in self.scales_on

    def lacks(self, required: Iterable[str]) -> set[str]:
        """What it is known not to provide."""
        return set() if self.provides is None else set(required).difference(self.provides)

    @property
    def slots(self) -> int:
        return self.concurrency * self.max_replicas

    def fits(self, pool_slots: int) -> int:
        """Only Edge workers count a task's pool slots against their concurrency."""
        weight = pool_slots if self.dispatch is Dispatch.EDGE else 1
        return self.concurrency // weight * self.max_replicas


@dataclass(eq=False)
class Route:
    executor: str
    dispatch: Dispatch
    queue: str
    groups: list[Group] = field(default_factory=list)  # Those that read the queue and can have a replica.
    stopped_groups: list[Group] = field(default_factory=list)
    complete: bool = True  # False if workers that the plan does not show may read the queue too.

    def __str__(self) -> str:
        return f"{'Edge ' if self.dispatch is Dispatch.EDGE else ''}queue {shown(self.queue)}"

    @property
    def is_unserved(self) -> bool:
        return self.needs_worker and self.complete and not self.groups

    @cached_property
    def needs_worker(self) -> bool:
        return self.dispatch in (Dispatch.CELERY, Dispatch.EDGE)

    @cached_property
    def slots(self) -> int:
        return sum(group.slots for group in self.groups)

    @property
    def startup(self) -> float:
        return max((g.startup for g in self.groups if g.min_replicas < g.max_replicas), default=0)

    def known_room(self, pool_slots: int) -> float:
        return sum(group.fits(pool_slots) for group in self.groups) if self.needs_worker else inf

    def room(self, pool_slots: int) -> float:
        return self.known_room(pool_slots) if self.complete else inf


@dataclass(slots=True, eq=False)
class Lane:
    """Tasks that ask the same of a pool and of the workers. Most rules judge a lane once, not each task."""

    pool: Limit
    weight: int
    route: Route
    tasks: list["TaskNode"] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class DagNode:
    spec: schema.Dag
    max_active_runs: int
    active_tasks: Limit
    backfill: schema.Backfill | None
    backfill_runs: int  # Runs that its backfill can have open on top of max_active_runs.
    tasks: list["TaskNode"] = field(default_factory=list)  # Upstream tasks come first.
    assumed_duration: float = ASSUMED_DURATION  # For its tasks that state none.

    @property
    def run_cap(self) -> int:
        return self.max_active_runs + self.backfill_runs


@dataclass(slots=True, eq=False)
class TaskNode:
    name: str
    spec: schema.Task
    dag: DagNode
    lane: Lane | None  # None if it takes the EmptyOperator shortcut.
    caps: tuple[Limit, ...]
    parents: list["TaskNode"]

    @property
    def p95(self) -> float:
        if self.lane is None:
            return 0
        return self.spec.duration.p95 if self.spec.duration else self.dag.assumed_duration

    @property
    def mean(self) -> float:
        return self.spec.duration.mean if self.spec.duration and self.lane else self.p95

    @property
    def frees_slots(self) -> bool:
        """Whether it gives up its worker while it waits."""
        return self.spec.sensor in ("reschedule", "deferred")

    def keeps(self, limit: Limit) -> bool:
        """Whether it holds this limit for its whole duration."""
        return not self.frees_slots or (limit.counts_deferred and self.spec.sensor == "deferred")

    @property
    def held_p95(self) -> float:
        return self.p95 if self.lane is None or self.keeps(self.lane.pool) else min(self.p95, ONE_CHECK)


@dataclass(eq=False)
class Deployment:
    plan: schema.Plan
    behaviour: Behaviour
    parallelism: Limit
    startup_fault: str  # The executor that stops the scheduler from starting, if there is one.
    notes: list[str]
    pools: dict[str, Limit]  # Those that exist, and those that tasks name.
    groups: list[Group]
    routes: list[Route] = field(default_factory=list)
    lanes: list[Lane] = field(default_factory=list)
    dags: list[DagNode] = field(default_factory=list)
    tasks: list[TaskNode] = field(default_factory=list)
    unknown_executors: dict[str, list[TaskNode]] = field(default_factory=dict)
    awaited: dict[TaskNode, list[TaskNode]] = field(default_factory=dict)  # For each waits_for that names something.
    assumes_durations: bool = True

    @contextmanager
    def without_assumed_durations(self) -> Iterator[None]:
        """Meanwhile, a task that states no duration is over at once. What is then still found needs no assumption."""
        self.assumes_durations = False
        for dag in self.dags:
            dag.assumed_duration = SHORTEST_DURATION
        try:
            yield
        finally:
            self.assumes_durations = True
            for dag in self.dags:
                dag.assumed_duration = ASSUMED_DURATION

    @property
    def queued_limit(self) -> tuple[float, str]:
        """The longest that a task can safely be queued, and the setting that says so."""
        airflow = self.plan.airflow
        token = airflow.task_token_lifetime if self.behaviour.token_has_own_lifetime else None
        if token and token < airflow.task_queued_timeout:
            return token, "task_token_lifetime"
        return airflow.task_queued_timeout, "task_queued_timeout"

    @property
    def time_to_fail_unserved(self) -> float:
        return STUCK_ROUNDS * (self.plan.airflow.task_queued_timeout + STUCK_SWEEP_INTERVAL / 2)
