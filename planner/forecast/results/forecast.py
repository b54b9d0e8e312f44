"""The result of a forecast. A field that ends in `_s` is in seconds."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

IsoTime = Annotated[str, Field(json_schema_extra={"format": "date-time"})]
Range = tuple[float, float]  # It holds 90% of the replications.
EndsRange = tuple[IsoTime | None, IsoTime | None]  # None is for never.

ACCEPTABLE_MISS_CHANCE = 0.05


def wait_key(state: str, resource: str) -> str:
    """Names a wait in JSON, as in `scheduled/POOL` or `queued/QUEUE`."""
    return f"{state}/{resource}"


def split_wait_key(key: str) -> tuple[str, str]:
    state, _, resource = key.partition("/")
    return state, resource


@dataclass(kw_only=True)
class CauseShare:
    """The share of a wait that one limit caused."""

    limit: str
    share: float


@dataclass(kw_only=True)
class WaitInHistory:
    """The same wait, as history recorded it."""

    mean_s: float
    p95_s: float
    attempts: int


@dataclass(kw_only=True)
class WaitResult:
    """The waits in `scheduled` for one pool, or in `queued` for one queue. Counts are totals over the replications."""

    state: str
    resource: str
    attempts: int
    never_started: int
    expired_tokens: int = 0
    mean_s: float
    p50_s: float
    p95_s: float
    max_s: float
    mean_range_s: Range
    p95_range_s: Range
    owed_to: list[CauseShare]
    observed: WaitInHistory | None

    @property
    def key(self) -> str:
        return wait_key(self.state, self.resource)


@dataclass(kw_only=True)
class DagResult:
    """How one DAG's runs went. Counts are means over the replications."""

    dag_id: str
    runs: float
    failed: float
    skipped: float
    timed_out: float
    never_started: float
    unfinished: float
    mean_s: float | None  # None if no run ends.
    max_s: float | None
    deadline_s: float | None
    miss_chance: float | None  # None if it has no deadline, or no run.

    @property
    def is_late(self) -> bool:
        return self.miss_chance is not None and self.miss_chance > ACCEPTABLE_MISS_CHANCE

    @property
    def has_deadline_but_no_run(self) -> bool:
        return bool(self.deadline_s) and self.miss_chance is None

    @property
    def incomplete_runs(self) -> float:
        return self.unfinished + self.never_started + self.timed_out

    @property
    def unsuccessful_runs(self) -> float:
        return self.incomplete_runs + self.failed + self.skipped


@dataclass(frozen=True)
class DeadlineWithoutRun:
    """A deadline that cannot be checked, because its DAG has no run in the forecast."""

    dag_id: str
    reason: str
    next_run: IsoTime | None = None  # A forecast that covers this moment can check the deadline.
    paused: bool = False
    ended: bool = False  # Its DAG has no runs left.


@dataclass(kw_only=True)
class BackfillEnd:
    """When one of the plan's backfills ends. Null means that it never does."""

    dag_id: str
    ends: IsoTime | None
    ends_range: EndsRange


@dataclass(kw_only=True)
class DependencyPeak:
    name: str
    peak_connections: int
    budget: int | None


@dataclass(kw_only=True)
class Deadlock:
    cause: str
    chance: float


@dataclass(kw_only=True)
class ForecastResult:
    summary: str = ""
    ok: bool | None = None  # None in a result that was stored by 0.1.
    start: IsoTime
    days: float
    replications: int
    seed: int
    attempts: int
    never_started: int
    requeues: int
    expired_tokens: int = 0
    blocked_tasks: int = 0
    waits: list[WaitResult]  # The longest p95 first.
    dags: list[DagResult]  # Those in trouble first.
    deadlines_without_runs: list[DeadlineWithoutRun] = field(default_factory=list)
    backfills: list[BackfillEnd]
    dependencies: list[DependencyPeak]
    deadlocks: list[Deadlock]
    assumptions: list[str]

    @property
    def has_runs(self) -> bool:
        return any(dag.runs for dag in self.dags)


@dataclass(kw_only=True)
class RunResult:
    """One run. Its length counts from when it is due, over the replications in which it ends."""

    dag_id: str
    run_id: str
    due: IsoTime | None  # None if it is due only when a task triggers it.
    ends: IsoTime | None
    length_range_s: tuple[float, float] | None  # The shortest and the longest.


@dataclass(kw_only=True)
class ForecastWithRuns(ForecastResult):
    """What `slotwise forecast` prints."""

    runs: list[RunResult]


@dataclass(kw_only=True)
class HourlyUse:
    """The share of a pool's or a queue's slots that is in use, in each hour from the start."""

    state: str
    resource: str
    shares: list[float]


@dataclass(kw_only=True)
class StoredForecast(ForecastWithRuns):
    """The result of a forecast job. Long lists are cut short; the job's `dags/` lists every DAG."""

    use_by_hour: list[HourlyUse]


@dataclass(kw_only=True)
class Timeline:
    """A sample of one run's attempts. `times` has when each was scheduled, queued, started and ended."""

    due: float  # Seconds since the epoch.
    attempts: int
    names: list[str]
    times: list[list[float]]  # Seconds after the run was due.


@dataclass(kw_only=True)
class DagWithTimeline(DagResult):
    """How one DAG's runs went, with the timeline of its slowest run in the first replication."""

    timeline: Timeline | None
