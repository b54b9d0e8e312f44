"""The plan document. This is the only validator: files, forms and the API all go through it.

The parts are slotted dataclasses because Pydantic builds those in under half the time of models.
Descriptions appear in the forms and in the OpenAPI schema.
"""

from dataclasses import dataclass, field
from datetime import date, datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import (
    MISSING,
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationInfo,
    field_validator,
)

from planner.plan.assets import check_condition
from planner.plan.schedule import cron_of
from planner.plan.trigger_rules import TRIGGER_RULES
from planner.plan.values import (
    LARGEST_COUNT,
    NAME_PATTERN,
    TEXT_PATTERN,
    Count,
    DayOrMoment,
    Delays,
    Id,
    IntervalText,
    Moment,
    Name,
    Names,
    PositiveCount,
    Schedule,
    Seconds,
    SignedSeconds,
    Status,
    TaskDuration,
    Timezone,
    Version,
    as_list,
    split_and_trim,
    split_executors,
    split_on_commas,
)

DEFAULT_POOL = "default_pool"
DEFAULT_POOL_SLOTS = 128
UNLIMITED = -1
NO_TEAM = "(none)"
MOST_RETRIES = 10_000

Positive = Annotated[Seconds, Field(gt=0)]
Reason = Annotated[str, Field(max_length=1000, pattern=NAME_PATTERN)]
if TYPE_CHECKING:
    TriggerRule = str
else:
    TriggerRule = Literal[tuple(TRIGGER_RULES)]


def about(description: str, default: Any = None) -> Any:
    if isinstance(default, list):
        return field(default_factory=default.copy, metadata={"description": description})
    return field(default=default, metadata={"description": description})


class Part:
    __slots__ = ()
    __pydantic_config__ = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


@dataclass(slots=True, kw_only=True)
class Team(Part):
    name: Name
    executors: Annotated[list[Name], BeforeValidator(split_executors)] = about("Its own. The first is its default.", [])


@dataclass(slots=True, kw_only=True)
class BrokenFile(Part):
    file: Annotated[str, Field(min_length=1, max_length=2000, pattern=NAME_PATTERN)]
    error: Name | None = about("The kind of exception.")


@dataclass(slots=True, kw_only=True)
class Airflow(Part):
    version: Version | None = about("Such as 2.10 or 3.1. Limits are counted differently in each.")
    executors: Annotated[list[Name], Field(min_length=1), BeforeValidator(split_executors)] = about(
        "As in [core] executor. The first is the default.", ["CeleryExecutor"]
    )
    parallelism: Count = about("Tasks that each scheduler may have queued or running.", 32)
    schedulers: Count = about("Each has its own parallelism.", 1)
    max_active_tasks_per_dag: Count = about("For DAGs that set no max_active_tasks.", 16)
    max_active_runs_per_dag: Count = about("For DAGs that set no max_active_runs.", 16)
    default_queue: Name = about("For tasks and Celery workers that name no queue.", "default")
    kubernetes_queue: Name = about("Tasks on it get a pod under Airflow 2's hybrid executors.", "kubernetes")
    task_queued_timeout: Positive = about("A task queued for longer is requeued twice, then failed.", 600)
    triggerers: Count = about("Deferred tasks need at least one.", 1)
    task_token_lifetime: Positive | None = about("[execution_api] jwt_expiration_time. Judged only if stated.")
    visibility_timeout: Positive | None = about("The broker delivers a longer task again. Judged only if stated.")
    logs: Literal["worker", "shared", "remote"] | None = about("Where task logs are kept. Judged only if stated.")
    max_tis_per_query: Count = about("Tasks that a scheduler examines in each loop. 0 means parallelism.", 16)
    max_dagruns_per_loop_to_schedule: PositiveCount = about("Runs that it examines in each loop.", 20)
    scheduler_delay: Annotated[Seconds, Field(ge=0.01, le=600)] | None = about("How long one scheduler loop takes.")
    start_delay: Seconds | None = about("From a free worker to a running task.")
    worker_pods_creation_batch_size: PositiveCount = about("Pods that KubernetesExecutor makes in each loop.", 1)
    triggerer_capacity: PositiveCount = about("Triggers that each triggerer runs at once.", 1000)
    triggerer_queues: Names | None = about("With [triggerer] queues_enabled, the queues that triggerers read.")
    teams: Annotated[list[Team], Field(max_length=1000)] | None = about("With [core] multi_team, the teams.")
    import_errors: Annotated[list[BrokenFile], Field(max_length=1000)] | None = about("DAG files that do not load.")


def _only_cron(schedule: str | None) -> str:
    if schedule is None or cron_of(schedule) is None:
        raise ValueError("This takes a cron expression, such as 0 20 * * *.")
    return schedule


@dataclass(slots=True, kw_only=True)
class PoolPolicy(Part):
    recurrence: Annotated[Schedule, AfterValidator(_only_cron), Field(description="Cron, in UTC.")]
    slots: Annotated[int, Field(ge=UNLIMITED, le=LARGEST_COUNT, description="Its size from then on.")]


@dataclass(slots=True, kw_only=True)
class Pool(Part):
    name: Name
    slots: Annotated[int, Field(ge=UNLIMITED, le=LARGEST_COUNT, description="-1 is unlimited.")]
    include_deferred: bool = about("Deferred tasks keep their slots.", False)
    description: Annotated[str, Field(max_length=10_000, pattern=TEXT_PATTERN)] | None = about("As in Airflow.")
    team_name: Name | None = about("The team that owns it, where Airflow has several.")
    policies: Annotated[list[PoolPolicy], Field(max_length=50)] | None = about(
        "If it is resized on a schedule. The latest to have come due gives its size."
    )


@dataclass(slots=True, kw_only=True)
class WorkerGroup(Part):
    name: Name
    queues: Annotated[list[Name], BeforeValidator(split_on_commas)] | MISSING | None = about(
        "Exact text: case and spaces count. Null means that they are not known.", MISSING
    )
    concurrency: PositiveCount | None = about("Tasks that each replica runs at once.")
    replicas: Count = about("The minimum, if the group scales.", 1)
    max_replicas: Count | None = about("Set this if the group scales.")
    scales_on: Names | None = about("The queues that its autoscaler counts, if not all of them.")
    startup: Seconds = about("How long a new replica takes to accept work.", 0)
    executor: Literal["CeleryExecutor", "EdgeExecutor"] | None = about("The executor that it works for.")
    provides: Names | None = about("Packages or other things that tasks require. Unstated, they are not known.")

    @field_validator("max_replicas")
    @classmethod
    def not_below_replicas(cls, value: int | None, info: ValidationInfo) -> int | None:
        if value is not None and value < info.data.get("replicas", 0):
            raise ValueError(f"This is below replicas ({info.data['replicas']}), which is the minimum.")
        return value


@dataclass(slots=True, kw_only=True)
class RateLimit(Part):
    burst: Annotated[float, Field(gt=0, le=1e12, description="Tokens that the bucket holds.")]
    per_second: Annotated[float, Field(ge=1e-9, le=1e12, description="Tokens added each second.")]
    scope: Literal["global", "process"] = about("With process, each task keeps a bucket of its own.", "global")


@dataclass(slots=True, kw_only=True)
class Dependency(Part):
    name: Name
    max_concurrency: Count | None = about("Connections that it allows at once.")
    rate_limit: RateLimit | None = about("A token bucket.")


@dataclass(slots=True, kw_only=True)
class Use(Part):
    name: Name
    connections: Count = about("Held by each instance while it works.", 1)
    requests: Count | None = about("Made by each instance.")
    cost: Annotated[float, Field(gt=0, le=1e12)] = about("Tokens for each request.", 1)


@dataclass(slots=True, kw_only=True)
class Condition(Part):
    error: Name | None = about("An exception's name, or * for any.")
    status: Status | None = about("An HTTP status such as 429, or a class such as 5xx.")
    result: Literal["empty", "none"] | None = about("A returned value that counts as going wrong.")

    def __post_init__(self) -> None:
        if [self.error, self.status, self.result].count(None) != 2:
            raise ValueError("State exactly one of error, status and result.")

    def __str__(self) -> str:
        return self.error or (f"status {self.status}" if self.status else f"result {self.result}")


@dataclass(slots=True, kw_only=True)
class RetryCondition(Condition):
    max_attempts: PositiveCount | None = about("Including the first try.")
    retry: bool = about("Whether it is retried at all.", True)


@dataclass(slots=True, kw_only=True)
class Failure(Condition):
    rate: Annotated[float, Field(ge=0, le=1, description="The share of attempts that go wrong this way.")]
    permanent: bool | None = about("It fails the same way on every retry. Unstated, a 4xx other than 429 is.")


# What can recover is retried, and what cannot is not. Other errors fall through to `retries`.
RETRY_PRESET: list[dict[str, Any]] = [{"status": "429"}, {"status": "5xx"}, {"status": "4xx", "retry": False}]
RETRY_PRESET += [{"error": name, "retry": False} for name in ("PermissionError", "ValueError", "TypeError", "KeyError")]


def _or_preset(value: Any) -> Any:
    return RETRY_PRESET if value == "preset" else value


def _named_uses(value: Any) -> Any:
    return [{"name": use} if isinstance(use, str | int) else use for use in as_list(split_and_trim(value))]


@dataclass(slots=True, kw_only=True)
class MapWidth(Part):
    count: Annotated[int, Field(ge=1, le=1_000_000, description="Instances in a run.")]
    share: Annotated[float, Field(gt=0, le=1, description="The share of runs that have this many.")]


def _in_one_dag(targets: list[str]) -> list[str]:
    if len({target.partition("/")[0] for target in targets}) > 1:
        raise ValueError("These must all be in one DAG.")
    return targets


def _one_or_several(targets: list[str]) -> str | list[str]:
    return targets[0] if len(targets) == 1 else targets


Target = Annotated[str, Field(min_length=1, max_length=503, pattern=NAME_PATTERN)]
Targets = Annotated[
    list[Target],
    Field(min_length=1),
    BeforeValidator(lambda value: as_list(split_and_trim(value)), list[Target] | Target),
    AfterValidator(_in_one_dag),
    PlainSerializer(_one_or_several),
]
AssetName = Annotated[str, Field(min_length=1, max_length=3000, pattern=NAME_PATTERN)]
AssetCondition = Annotated[
    str, Field(max_length=200_000, pattern=NAME_PATTERN), BeforeValidator(check_condition, str | list[str])
]


@dataclass(slots=True, kw_only=True)
class Task(Part):
    task_id: Id
    pool: Name = about("A pool that does not exist is flagged, not refused.", DEFAULT_POOL)
    pool_slots: PositiveCount = about("Slots that each instance takes from the pool.", 1)
    queue: Name | None = about("Exact text: case and spaces count.")
    upstream: Names = about("Tasks in this DAG that come first.", [])
    duration: TaskDuration | None = about("Fixed, or a median and a p95.")
    trigger_rule: TriggerRule = about("What must become of the upstream tasks.", "all_success")
    executor: Name | None = about("One of the configured executors.")
    map_count: Annotated[int, Field(ge=1, le=1_000_000)] = about(
        "Instances in each run, if mapped. With map_spread, in the widest.", 1
    )
    map_spread: Annotated[list[MapWidth], Field(max_length=150)] | None = about(
        "How the width varies from run to run. It holds unless map_count is set to other than its widest."
    )
    max_active_tis_per_dag: Count | None = about("Instances at once, over all runs.")
    max_active_tis_per_dagrun: Count | None = about("Instances at once in one run.")
    priority_weight: Annotated[int, Field(ge=-LARGEST_COUNT, le=LARGEST_COUNT)] = about("Its own weight.", 1)
    weight_rule: Literal["downstream", "upstream", "absolute"] = about(
        "Whose weights are added to its own.", "downstream"
    )
    empty: bool = about("An EmptyOperator with no callback or outlet: it needs no slot or worker.", False)
    sensor: Literal["poke", "reschedule", "deferred", "awaiting_input"] | None = about("How it waits, if it does.")
    waits_for: Targets | None = about("A DAG, or its tasks (dag_id/task_id) or groups (dag_id/group.*).")
    execution_delta: SignedSeconds | None = about(
        "It waits for the run whose logical date is this much before its own. Unstated, for the nearest run."
    )
    execution_date_fn: bool = about("A function picks the run that it waits for, so that run is not known.", False)
    if_awaited_fails: Literal["fail", "wait", "proceed"] = about("What it does if the awaited work fails.", "fail")
    timeout: Positive | None = about("It fails once it has waited this long.")
    triggers: Id | None = about("A DAG of which it starts a run. To wait for that run, set waits_for too.")
    outlets: Annotated[list[AssetName], BeforeValidator(split_and_trim)] | None = about(
        "Assets that it updates when it succeeds. An alias is alias:NAME."
    )
    branch: Literal["choose", "short_circuit", "short_circuit_children"] | None = about(
        "It chooses among its children, or may skip all that follows it, or may skip just its children."
    )
    branch_rate: Annotated[float, Field(ge=0, le=1)] | None = about(
        "How often the branch or short circuit just before it goes on to it."
    )
    depends_on_past: bool = about("It waits until it has ended in the run before.", False)
    wait_for_downstream: bool = about("It also waits until its children have.", False)
    max_iterations: PositiveCount | None = about("Of the loop that it is in.")
    iterations: Annotated[float, Field(ge=1, le=1e6)] | None = about("How many its loop makes on average.")
    sla: Positive | None = about("In Airflow 2. It gives the DAG a deadline, if that has none.")
    not_modelled: Names | None = about("What else about it bears on when it runs. It is then not judged.")
    ran_in_pool: Name | None = about("Where its latest attempt was, if not in its pool. It is judged by this.")
    ran_on_queue: Name | None = about("The same, for its queue.")
    seen_running: bool = about("It has run, although the plan says that it cannot.", False)
    requires: Names | None = about("What a worker must provide.")
    uses: Annotated[list[Use], BeforeValidator(_named_uses, list[Use | Name])] | None = about("Shared dependencies.")
    retries: Annotated[int, Field(ge=0, le=MOST_RETRIES)] = about("Tries after the first.", 0)
    retry_delay: Delays | None = about("One delay, or a list whose last entry repeats.")
    retry_backoff: Annotated[float, Field(ge=0, le=1000)] | None = about("The factor between delays, such as 2.")
    max_retry_delay: Seconds | None = about("A cap on delays that back off.")
    retry_jitter: Annotated[float, Field(ge=0, le=10)] = about("Not for the airflow style, whose jitter is fixed.", 0)
    retry_style: Literal["airflow", "prefect", "in-task"] = about(
        "An Airflow retry frees its slots; the others sleep holding them.", "airflow"
    )
    retry_on: (
        Annotated[
            list[RetryCondition],
            Field(max_length=50),
            BeforeValidator(_or_preset, list[RetryCondition] | Literal["preset"]),
        ]
        | None
    ) = about("The first match wins. Unmatched errors are retried; unmatched results are not.")
    failures: Annotated[list[Failure], Field(max_length=50)] | None = about("How attempts go wrong, and how often.")

    def __post_init__(self) -> None:
        if self.map_spread and self.map_count == 1:
            self.map_count = max(width.count for width in self.map_spread)

    @property
    def widths(self) -> list[MapWidth]:
        """The narrowest first. A map_count other than the spread's widest was stated since, and holds for every run."""
        widths = sorted(self.map_spread or (), key=lambda width: width.count)
        return widths if widths and widths[-1].count == self.map_count else []

    @field_validator("map_spread")
    @classmethod
    def shares_fit(cls, widths: list[MapWidth] | None) -> list[MapWidth] | None:
        if widths and abs((total := sum(width.share for width in widths)) - 1) > 0.02:
            raise ValueError(f"The shares add up to {total:.3g}, and must add up to 1.")
        return widths

    @field_validator("failures")
    @classmethod
    def rates_fit(cls, failures: list[Failure] | None) -> list[Failure] | None:
        if sum(failure.rate for failure in failures or ()) > 1 + 1e-9:
            raise ValueError("The rates add up to more than 1.")
        return failures


@dataclass(slots=True, kw_only=True)
class Dag(Part):
    dag_id: Id
    owner: Name | None = about("Findings can be filtered by owner.")
    schedule: Schedule | None = about(
        "Cron (several with ; between), @daily, an interval such as 30m or 1mo, Asset or unknown. Blank is manual."
    )
    max_active_runs: Count | None = about("Runs at once.")
    max_active_tasks: Count | None = about("Tasks at once: per DAG in Airflow 2, per run in Airflow 3.")
    paused: bool = about("A paused DAG adds no load, and its findings are only information.", False)
    dagrun_timeout: Positive | None = about("A run that lasts longer is failed.")
    timezone: Timezone = about("The zone that cron and bare dates are read in: a name, or an offset.", "UTC")
    catchup: bool | None = about("Whether missed ticks are all run.")
    deadline: Positive | None = about("A run should end this long after it is due.")
    triggered_at: Annotated[list[Moment], BeforeValidator(split_and_trim)] | None = about("Extra runs, at given times.")
    start_date: DayOrMoment | None = about("No run has an earlier logical date.")
    end_date: DayOrMoment | None = about("No run has a later one. A bare date includes its whole day.")
    phase: Moment | None = about("For an interval: any one time at which a run is due.")
    data_intervals: bool | None = about(
        "A run is due one tick after its logical date. Unstated, that is so in Airflow 2 and not in 3."
    )
    logical_date_lag: IntervalText | None = about("A run's logical date is this long before it is due, not a tick.")
    has_run: bool = about("For @once: Airflow has already made its run.", False)
    assets: AssetCondition | None = about("The assets that start it, such as orders & (fx | rates).")
    waits_for_assets: bool = about("Its scheduled runs wait for those assets, which start no run themselves.", False)
    batch_asset_events: bool | None = about("Events that pile up make one run. Unstated, that is so before 3.4.")
    team_name: Name | None = about("Where Airflow has teams: that of its bundle, or (none). Unstated, it is not known.")
    not_modelled: Names | None = about("What else about it bears on when it runs. Its tasks are then not judged.")
    tasks: list[Task] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class Backfill(Part):
    dag_id: Id
    runs: PositiveCount | None = about("Logical dates to run. Unstated, there are enough to fill its cap.")
    max_active_runs: Count = about("Added to the DAG's own cap in Airflow 3; unused in Airflow 2.", 10)
    start: Moment | None = about("When it is started. Unstated, at once.")


@dataclass(slots=True, kw_only=True)
class Waiver(Part):
    rule: Annotated[Id, Field(description="The rule's id, such as closed-limit.")]
    resource: Name | None = about("The finding's resource. Unstated, every finding of the rule is waived.")
    reason: Reason | None = about("Why it is acceptable.")
    until: date | None = about("The last day on which it holds, in UTC.")


@dataclass(slots=True, kw_only=True)
class AlertOverride(Part):
    state: Annotated[Literal["scheduled", "queued"], Field(description="scheduled for a pool, queued for a queue.")]
    resource: Name
    page_after: Positive | None = about("Unstated, as suggested. A busy window keeps its own, if that is later.")
    warn_after: Positive | None = about("Unstated, as suggested. If it is not before the page, 0.8 of that.")
    no_progress_after: Positive | None = about(
        "Page if work waits and nothing starts for this long. Unstated, as suggested."
    )
    at_all_times: bool = about("What is stated here holds in the busy windows too.", False)
    reason: Reason | None = about("Why it differs from the suggestion.")

    def __post_init__(self) -> None:
        if not (self.page_after or self.warn_after or self.no_progress_after):
            raise ValueError("State at least one of page_after, warn_after and no_progress_after.")


@dataclass(slots=True, kw_only=True)
class Incident(Part):
    name: Name
    start: Annotated[Moment, Field(description="In UTC unless it names a zone.")]
    end: Annotated[Moment, Field(description="When the backlog had cleared.")]

    @field_validator("end")
    @classmethod
    def after_start(cls, end: datetime, info: ValidationInfo) -> datetime:
        if end < info.data.get("start", end):
            raise ValueError("This is before the start.")
        return end


@dataclass(slots=True, kw_only=True)
class Plan(Part):
    version: Annotated[int, Field(ge=1, le=1)] = about("The version of this file format.", 1)
    name: Name = about("Importing a plan updates the stored plan of the same name.", "unnamed")
    partial: Annotated[list[Literal["pools", "workers", "dags"]], BeforeValidator(split_and_trim)] = about(
        "Lists that may be incomplete. What is not in them is unknown, not missing.", []
    )
    false_pages_per_week: Annotated[float, Field(ge=0.001, le=1000)] = about(
        "The budget for all queue-age alerts together.", 1
    )
    airflow: Airflow = field(default_factory=Airflow)
    pools: list[Pool] | None = None
    workers: list[WorkerGroup] | None = None
    dependencies: list[Dependency] = field(default_factory=list)
    dags: list[Dag] = field(default_factory=list)
    backfills: list[Backfill] = field(default_factory=list)
    waivers: list[Waiver] = field(default_factory=list)
    alert_overrides: list[AlertOverride] = field(default_factory=list)
    incidents: list[Incident] = field(default_factory=list)

    def is_complete(self, listed: Literal["pools", "workers", "dags"]) -> bool:
        return getattr(self, listed) is not None and listed not in self.partial
