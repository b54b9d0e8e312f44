"""A deployment as the rules, the forecast and triage see it. They read this, and never the plan's own settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal, NamedTuple

from planner.limits.arrivals import Arrivals, Backfill
from planner.limits.kinds import Budget, GlobalLimit, Pool
from planner.limits.limit import Claim, Limit, State
from planner.limits.retries import Retries
from planner.limits.scheduler import Scheduler
from planner.limits.workers import Group, Route
from planner.plan.schema import NO_TEAM, BrokenFile, MapWidth
from planner.plan.trigger_rules import TriggerRule
from planner.plan.values import Duration

ASSUMED_DURATION = 300
SHORTEST_DURATION = 1
ONE_CHECK = 2.0  # Seconds for which a sensor that frees its slots has them each time.
POKE_INTERVAL = 60.0


class Mode(Enum):
    """How a task spends its duration."""

    WORKS = None
    POKES = "poke"
    RESCHEDULES = "reschedule"
    DEFERS = "deferred"
    AWAITS_INPUT = "awaiting_input"


class Past(Enum):
    """What must have ended in the run before, for a task to start."""

    NOTHING = 0
    ITSELF = 1
    ITS_CHILDREN_TOO = 2


class Drift(NamedTuple):
    """Where attempts differ from the plan. The task's lane is the one that they really had."""

    planned_pool: str | None  # Set if they were in another.
    planned_queue: str | None
    ran_although_blocked: bool


class Use(NamedTuple):
    """What one instance of a task asks of an outside system."""

    budget: Budget
    connections: int
    requests: int | None
    cost: float  # Tokens for each request.


@dataclass(slots=True, eq=False)
class Wait:
    """A task's wait for work in another run."""

    dag_id: str
    dag: "DagNode | None"  # None if the plan has no such DAG.
    work: list["TaskNode"]  # All of it must end.
    missing: list[str]  # What it names and the plan lacks.
    is_for_whole_run: bool
    delta: float | None  # The awaited logical date is this much before its own. None: the nearest run.
    date_is_unknown: bool
    if_it_fails: Literal["fail", "wait", "proceed"]
    timeout: float | None
    starts_the_run: bool = False  # It waits for a run that it triggers, so dates play no part.


class Arm(NamedTuple):
    task: "TaskNode"
    rate: float  # The share of the branch's runs in which it is not skipped.
    is_assumed: bool = False


@dataclass(slots=True, eq=False)
class Branch:
    task: "TaskNode"
    arms: list[Arm]  # The tasks that it can skip directly, whatever their trigger rules.
    chooses: bool  # It takes one arm and skips the others. Otherwise it skips all of them or none.
    has_rates: bool  # They are stated or learnt, and not assumed.
    may_take_no_arm: bool = True
    skippable_joins: list["TaskNode"] = field(default_factory=list)  # Children that some choice does not lead to.


@dataclass(slots=True, eq=False)
class Lane:
    """Tasks that ask the same of a pool and of the workers. Most rules judge a lane once, not each task."""

    pool: Pool
    weight: int  # In the pool.
    route: Route
    claims: tuple[Claim, ...]  # What its tasks need to leave `scheduled`, other than their DAG's and their own.
    worker_claim: Claim
    tasks: list["TaskNode"] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class DagNode:
    dag_id: str
    owner: str | None
    paused: bool
    timeout: float | None
    deadline: float | None
    arrivals: Arrivals
    runs: Limit
    backfill: Backfill | None
    claims: tuple[Claim, ...]  # Those that each of its tasks makes.
    team: str | None  # schema.NO_TEAM if it has none. None if that is not known.
    producer_teams: list[str] | None  # The other teams whose asset events reach it. None if they are not known.
    not_modelled: list[str]
    branches: list[Branch] = field(default_factory=list)
    tasks: list["TaskNode"] = field(default_factory=list)  # Upstream tasks come first.
    serial_tasks: set["TaskNode"] = field(default_factory=set)  # Only one run at a time can be at each of these.
    assumed_duration: float = ASSUMED_DURATION  # For its tasks that state none.

    @property
    def adds_load(self) -> bool:
        """A DAG that has ended can still be backfilled."""
        return not self.paused and (self.backfill is not None or not self.arrivals.has_ended)

    @property
    def is_in_a_team(self) -> bool:
        return self.team not in (None, NO_TEAM)

    def gets_events_from(self, producer: "DagNode") -> bool | None:
        """Airflow keeps one team's asset events from another, unless that one lists it. None if it is not known."""
        if not self.is_in_a_team or not producer.is_in_a_team or producer.team == self.team:
            return True
        if self.producer_teams is None:
            return None
        return producer.team in self.producer_teams

    @property
    def active_tasks(self) -> Limit:
        return self.claims[0].limit

    @property
    def max_active_runs(self) -> int:
        return int(self.runs.capacity)

    @property
    def backfill_runs(self) -> int:
        """Runs that its backfill can have open on top of max_active_runs."""
        if self.backfill and self.backfill.has_own_cap:
            return self.backfill.open_runs
        return 0

    @property
    def run_cap(self) -> int:
        return self.max_active_runs + self.backfill_runs


@dataclass(slots=True, eq=False)
class TaskNode:
    name: str  # dag_id/task_id
    task_id: str
    dag: DagNode
    parents: list["TaskNode"]
    trigger_rule: TriggerRule
    lane: Lane | None  # None if it takes the EmptyOperator shortcut, and so claims nothing.
    own_claims: tuple[Claim, ...]
    pool_slots: int
    width: int  # Instances in its widest run.
    duration: Duration | None  # In a loop, of all its iterations.
    mode: Mode
    priority_weight: int  # Its own. See priority.py for the effective one.
    weight_rule: str
    retries: Retries
    requires: list[str] | None
    uses: tuple[Use, ...] = ()
    widths: tuple[MapWidth, ...] = ()  # If its runs differ, the narrowest first.
    wait: Wait | None = None
    triggers: str | None = None  # The DAG of which it starts a run.
    outlets: tuple[str, ...] = ()
    awaits_past: Past = Past.NOTHING
    triggerers: Limit | None = None  # Those that can take its trigger, if it defers.
    not_modelled: tuple[str, ...] = ()
    drift: Drift | None = None

    @property
    def admission_claims(self) -> tuple[Claim, ...]:
        """What an instance needs to leave `scheduled`."""
        if self.lane is None:
            return ()
        return self.lane.claims + self.dag.claims + self.own_claims

    @property
    def caps(self) -> list[Limit]:
        return [claim.limit for claim in self.own_claims]

    @property
    def p95(self) -> float:
        if self.lane is None:
            return 0
        if self.duration is None:
            return self.dag.assumed_duration
        return self.duration.p95

    @property
    def mean(self) -> float:
        if self.duration and self.lane:
            return self.duration.mean
        return self.p95

    @property
    def mean_width(self) -> float:
        """For work over many runs. What one run can ask for is `width`."""
        if not self.widths:
            return self.width
        return sum(width.count * width.share for width in self.widths) / sum(width.share for width in self.widths)

    @property
    def is_teardown(self) -> bool:
        return self.trigger_rule.is_for_teardowns

    @property
    def ran_although_blocked(self) -> bool:
        return self.drift is not None and self.drift.ran_although_blocked

    @property
    def defers(self) -> bool:
        return self.mode is Mode.DEFERS

    @property
    def frees_slots(self) -> bool:
        """Whether it gives up its worker while it waits."""
        return self.mode is not Mode.WORKS and self.mode is not Mode.POKES

    def keeps(self, limit: Limit) -> bool:
        """Whether it holds this limit for its whole duration."""
        if self.mode is Mode.DEFERS:
            return limit.counts_deferred
        if self.mode is Mode.AWAITS_INPUT:
            return State.AWAITING_INPUT in limit.held_in
        return self.mode is not Mode.RESCHEDULES

    @property
    def held_p95(self) -> float:
        """How long it has its pool slots at a stretch."""
        if self.lane is None or self.keeps(self.lane.pool):
            return self.p95
        return min(self.p95, ONE_CHECK)


@dataclass(eq=False, kw_only=True)
class Deployment:
    version: str  # The one whose rules were applied, for people to read.
    executors: list[str]  # As they are configured.
    startup_fault: str  # The executor that stops the scheduler from starting, if there is one.
    scheduler: Scheduler
    parallelism: GlobalLimit
    triggerers: GlobalLimit
    triggerer_count: int
    pools: dict[str, Pool]  # Those that exist, and those that tasks name.
    budgets: list[Budget]  # Those that the plan lists.
    groups: list[Group]
    routes: list[Route]
    lanes: list[Lane]
    dags: list[DagNode]
    tasks: list[TaskNode]
    unknown_executors: dict[str, list[TaskNode]]
    awaited: dict[TaskNode, list[TaskNode]]  # The work of each wait that names some.
    triggered: dict[TaskNode, DagNode | None]  # For each task that triggers a DAG. None if there is no such DAG.
    producers: dict[str, list[TaskNode]]  # By asset.
    lists_every_dag: bool
    has_teams: bool
    # Few tasks are in these, so the rules about them need not look at every task.
    deferring: list[TaskNode]
    drifting: list[TaskNode]
    not_modelled: list[TaskNode]
    executor_depends_on_team: set[TaskNode]  # And their team is not known.
    import_errors: list[BrokenFile]
    visibility_timeout: float | None
    workers_keep_logs: bool
    backfills_have_own_cap: bool  # For planning a new one.
    notes: list[str]
    assumes_durations: bool = True

    def admission_claims(self) -> Iterator[tuple[Claim, list[TaskNode]]]:
        """Every claim that a task must meet to leave `scheduled`, with the tasks that it is for."""
        for lane in self.lanes:
            for claim in lane.claims:
                yield claim, lane.tasks
        for dag in self.dags:
            for claim in dag.claims:
                yield claim, dag.tasks
        for task in self.tasks:
            for claim in task.own_claims:
                yield claim, [task]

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
