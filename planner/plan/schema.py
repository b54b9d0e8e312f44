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
# These fields of a task say what attempts showed. History replaces them, and forms do not offer them.
OBSERVED_FIELDS = ("ran_in_pool", "ran_on_queue", "seen_running", "changed_at")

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
    version: Version | None = about("Such as 2.10 or 3.1. Some limits work differently between versions.")
    executors: Annotated[list[Name], Field(min_length=1), BeforeValidator(split_executors)] = about(
        "As in [core] executor. The first is the default.", ["CeleryExecutor"]
    )
    parallelism: Count = about("Tasks that each scheduler may have queued or running.", 32)
    schedulers: Count = about("How many schedulers run. Parallelism applies to each one.", 1)
    max_active_tasks_per_dag: Count = about("For DAGs that set no max_active_tasks.", 16)
    max_active_runs_per_dag: Count = about("For DAGs that set no max_active_runs.", 16)
    default_queue: Name = about("For tasks and Celery workers that name no queue.", "default")
    kubernetes_queue: Name = about("With Airflow 2's hybrid executors, tasks on this queue run in pods.", "kubernetes")
    task_queued_timeout: Positive = about("A task queued for longer is requeued twice, then failed.", 600)
    triggerers: Count = about("Deferred tasks need at least one.", 1)
    task_token_lifetime: Positive | None = about("[execution_api] jwt_expiration_time. Checked only if set.")
    visibility_timeout: Positive | None = about(
        "The Celery broker redelivers a task that runs longer than this. Checked only if set."
    )
    logs: Literal["worker", "shared", "remote"] | None = about("Where task logs are kept. Checked only if set.")
    max_tis_per_query: Count = about(
        "Tasks that a scheduler examines in each loop. 0 means the value of parallelism.", 16
    )
    max_dagruns_per_loop_to_schedule: PositiveCount = about("DAG runs that a scheduler examines in each loop.", 20)
    scheduler_delay: Annotated[Seconds, Field(ge=0.01, le=600)] | None = about("How long one scheduler loop takes.")
    start_delay: Seconds | None = about("How long a task takes to start once a worker is free.")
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
    description: Annotated[str, Field(max_length=10_000, pattern=TEXT_PATTERN)] | None = about(
        "The pool's description in Airflow."
    )
    team_name: Name | None = about("The team that owns the pool, in a multi-team deployment.")
    policies: Annotated[list[PoolPolicy], Field(max_length=50)] | None = about(
        "If it is resized on a schedule. The latest to have come due gives its size."
    )


@dataclass(slots=True, kw_only=True)
class WorkerGroup(Part):
    name: Name
    queues: Annotated[list[Name], BeforeValidator(split_on_commas)] | MISSING | None = about(
        "The queues that these workers read. Case and spaces matter. Null means not known.", MISSING
    )
    concurrency: PositiveCount | None = about("Tasks that each replica runs at once.")
    replicas: Count = about("The number of workers. If the group autoscales, the minimum.", 1)
    max_replicas: Count | None = about("The maximum, if the group autoscales.")
    scales_on: Names | None = about("The queues that the autoscaler watches, if not all of them.")
    startup: Seconds = about("How long a new replica takes to accept work.", 0)
    executor: Literal["CeleryExecutor", "EdgeExecutor"] | None = about(
        "The executor that sends tasks to these workers."
    )
    provides: Names | None = about(
        "What these workers have that tasks may require, such as packages. If not set, it is unknown."
    )

    @field_validator("max_replicas")
    @classmethod
    def not_below_replicas(cls, value: int | None, info: ValidationInfo) -> int | None:
        if value is not None and value < info.data.get("replicas", 0):
            raise ValueError(f"This is below replicas ({info.data['replicas']}), which is the minimum.")
        return value


@dataclass(slots=True, kw_only=True)
class RateLimit(Part):
    burst: Annotated[float, Field(gt=0, le=1e12, description="The most tokens that can be used in one burst.")]
    per_second: Annotated[float, Field(ge=1e-9, le=1e12, description="Tokens added each second.")]
    scope: Literal["global", "process"] = about(
        "Whether all tasks share the limit (global), or each applies it on its own (process).", "global"
    )


@dataclass(slots=True, kw_only=True)
class Dependency(Part):
    name: Name
    max_concurrency: Count | None = about("The most connections that it allows at once.")
    rate_limit: RateLimit | None = about("Its rate limit, as a token bucket.")


@dataclass(slots=True, kw_only=True)
class Use(Part):
    name: Name
    connections: Count = about("Connections that each task instance holds while it works.", 1)
    requests: Count | None = about("Requests that each task instance makes.")
    cost: Annotated[float, Field(gt=0, le=1e12)] = about("Rate-limit tokens that each request uses.", 1)


@dataclass(slots=True, kw_only=True)
class Condition(Part):
    error: Name | None = about("An exception's name, or * for any.")
    status: Status | None = about("An HTTP status such as 429, or a class such as 5xx.")
    result: Literal["empty", "none"] | None = about("A return value that counts as a failure.")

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
    rate: Annotated[float, Field(ge=0, le=1, description="The share of attempts that fail this way.")]
    permanent: bool | None = about("Every retry fails the same way. By default, true for a 4xx other than 429.")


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
    pool: Name = about("You can name a pool that does not exist. It is reported as a finding.", DEFAULT_POOL)
    pool_slots: PositiveCount = about("Slots that each instance takes from the pool.", 1)
    queue: Name | None = about("Must match a worker's queue exactly, including case and spaces.")
    upstream: Names = about("The ids of its direct upstream tasks.", [])
    duration: TaskDuration | None = about("Fixed, or a median and a p95.")
    trigger_rule: TriggerRule = about("How the upstream tasks must end for this task to run.", "all_success")
    executor: Name | None = about("One of the configured executors.")
    map_count: Annotated[int, Field(ge=1, le=1_000_000)] = about(
        "Mapped instances in each run. If the number varies, the largest.", 1
    )
    map_spread: Annotated[list[MapWidth], Field(max_length=150)] | None = about(
        "How the number of mapped instances varies between runs. Ignored if map_count differs from its largest count."
    )
    max_active_tis_per_dag: Count | None = about("The most instances at once, across all runs.")
    max_active_tis_per_dagrun: Count | None = about("The most instances at once in one run.")
    priority_weight: Annotated[int, Field(ge=-LARGEST_COUNT, le=LARGEST_COUNT)] = about(
        "Tasks with a higher weight are scheduled first.", 1
    )
    weight_rule: Literal["downstream", "upstream", "absolute"] = about(
        "Which other tasks' weights are added to this task's.", "downstream"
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
    changed_at: Moment | None = about("Attempts from before this time do not show where or whether it runs now.")
    requires: Names | None = about("What it needs on the worker, such as packages. See a worker group's provides.")
    uses: Annotated[list[Use], BeforeValidator(_named_uses, list[Use | Name])] | None = about(
        "The shared databases and APIs that it uses."
    )
    retries: Annotated[int, Field(ge=0, le=MOST_RETRIES)] = about("Tries after the first.", 0)
    retry_delay: Delays | None = about("One delay, or a list whose last entry repeats.")
    retry_backoff: Annotated[float, Field(ge=0, le=1000)] | None = about("The factor between delays, such as 2.")
    max_retry_delay: Seconds | None = about("The longest delay that backoff can reach.")
    retry_jitter: Annotated[float, Field(ge=0, le=10)] = about(
        "Random variation, as a share of the delay. Ignored for the airflow style, which has its own.", 0
    )
    retry_style: Literal["airflow", "prefect", "in-task"] = about(
        "An airflow retry frees its slots while it waits. The other styles keep them.", "airflow"
    )
    retry_on: (
        Annotated[
            list[RetryCondition],
            Field(max_length=50),
            BeforeValidator(_or_preset, list[RetryCondition] | Literal["preset"]),
        ]
        | None
    ) = about("The first matching condition applies. If none matches, an error is retried and a result is not.")
    failures: Annotated[list[Failure], Field(max_length=50)] | None = about("How attempts fail, and how often.")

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
    max_active_runs: Count | None = about("The most runs that can be active at once.")
    max_active_tasks: Count | None = about("The most tasks at once: per DAG in Airflow 2, per run in Airflow 3.")
    paused: bool = about("A paused DAG adds no load, and its findings are only information.", False)
    dagrun_timeout: Positive | None = about("A run that lasts longer is failed.")
    timezone: Timezone = about("The time zone of cron expressions and bare dates: a name, or an offset.", "UTC")
    catchup: bool | None = about("Whether Airflow creates a run for every missed interval.")
    deadline: Positive | None = about("How soon after its scheduled time a run should finish.")
    triggered_at: Annotated[list[Moment], BeforeValidator(split_and_trim)] | None = about(
        "The times of extra runs, such as manual ones."
    )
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
    producer_teams: Annotated[list[Name], BeforeValidator(split_and_trim)] | None = about(
        "Where Airflow has teams: the other teams whose asset events can start it. Unstated, they are not known."
    )
    team_name: Name | None = about("Where Airflow has teams: that of its bundle, or (none). Unstated, it is not known.")
    not_modelled: Names | None = about("What else about it bears on when it runs. Its tasks are then not judged.")
    tasks: list[Task] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class Backfill(Part):
    dag_id: Id
    runs: PositiveCount | None = about("How many logical dates to run. If not set, enough to reach max_active_runs.")
    max_active_runs: Count = about("In Airflow 3, on top of the DAG's max_active_runs. Ignored in Airflow 2.", 10)
    start: Moment | None = about("When the backfill starts. If not set, immediately.")


@dataclass(slots=True, kw_only=True)
class Waiver(Part):
    rule: Annotated[Id, Field(description="The rule's id, such as closed-limit.")]
    resource: Name | None = about(
        "The resource that the finding names. If not set, all of the rule's findings are waived."
    )
    reason: Reason | None = about("Why it is acceptable.")
    until: date | None = about("The last day on which the waiver applies, in UTC.")


@dataclass(slots=True, kw_only=True)
class AlertOverride(Part):
    state: Annotated[Literal["scheduled", "queued"], Field(description="scheduled for a pool, queued for a queue.")]
    resource: Name
    page_after: Positive | None = about(
        "If not set, the suggested value. A busy window keeps its own threshold if that is higher."
    )
    warn_after: Positive | None = about(
        "If not set, the suggested value. If it is not below the time to page, 80% of that time is used."
    )
    no_progress_after: Positive | None = about(
        "Page if tasks are waiting and none starts for this long. If not set, the suggested value."
    )
    at_all_times: bool = about("Use these thresholds in the busy windows too.", False)
    reason: Reason | None = about("Why it differs from the suggestion.")

    def __post_init__(self) -> None:
        if not (self.page_after or self.warn_after or self.no_progress_after):
            raise ValueError("State at least one of page_after, warn_after and no_progress_after.")


@dataclass(slots=True, kw_only=True)
class Incident(Part):
    name: Name
    start: Annotated[Moment, Field(description="In UTC, unless it includes a time zone.")]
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
        "Lists that may be incomplete. What is not in them is reported as unknown, not as missing.", []
    )
    false_pages_per_week: Annotated[float, Field(ge=0.001, le=1000)] = about(
        "How many false pages a week you accept from all the queue-age alerts together.", 1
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
