"""How the scheduler picks tasks, and how long it lets them stay queued."""

from dataclasses import dataclass
from math import ceil, inf

from planner.limits.versions import Behaviour
from planner.plan import schema

USUAL_LOOP = 1.1  # A scheduler with little to do sleeps for a second in each loop.
# Airflow looks for tasks stuck in `queued` this often, and fails one the third time that it finds it.
SWEEP_INTERVAL = 120.0
MOST_REQUEUES = 2
CONTAINER_START = 15
NO_LOGICAL_DATE = inf


def admission_order(priority: float, logical_date: float, map_index: int) -> tuple[float, float, int]:
    """Of the instances in `scheduled`, the one with the least of these is tried first. The kernel compiles this."""
    return -priority, logical_date, map_index


@dataclass(frozen=True)
class QueuedTimeout:
    requeue_after: float  # task_queued_timeout
    token_lifetime: float  # Infinite unless a task's token can expire before it would be requeued.

    @property
    def token_expires_first(self) -> bool:
        return self.token_lifetime < self.requeue_after

    @property
    def seconds(self) -> float:
        """The longest that a task can safely be queued."""
        return min(self.requeue_after, self.token_lifetime)

    @property
    def setting(self) -> str:
        return "task_token_lifetime" if self.token_expires_first else "task_queued_timeout"

    @property
    def fails_after(self) -> float:
        """How long a task that no worker takes stays queued, on average."""
        return (MOST_REQUEUES + 1) * (self.requeue_after + SWEEP_INTERVAL / 2)


@dataclass(frozen=True)
class Scheduler:
    count: int
    parallelism: float  # Of them all.
    pool_slots: float  # Of all the pools.
    max_tis_per_query: float
    runs_per_loop: int
    pods_per_loop: int  # Of them all.
    stated_loop: float | None  # Seconds, if the plan says.
    stated_start_delay: float | None
    usual_start_delay: float  # From a free worker to a running task, on an idle cluster of this version.
    prefilters_candidates: bool  # It takes no more candidates from a run than max_active_tasks.
    examines_backfills_last: bool
    queued_timeout: QueuedTimeout

    @property
    def loop(self) -> float:
        return self.stated_loop or USUAL_LOOP

    def batch(self, admitted: float = 0) -> float:
        """How many candidates one scheduler looks at in a loop, while this many instances are queued or running."""
        free_slots = max(self.parallelism - admitted, 0)
        if free_slots != inf and self.count:
            free_slots = ceil(free_slots / self.count)
        return min(self.max_tis_per_query, free_slots, max(self.pool_slots - admitted, 0))


def scheduler_of(airflow: schema.Airflow, behaviour: Behaviour, parallelism: float, pool_slots: float) -> Scheduler:
    token_lifetime = inf
    if behaviour.token_has_own_lifetime and airflow.task_token_lifetime:
        if airflow.task_token_lifetime < airflow.task_queued_timeout:
            token_lifetime = airflow.task_token_lifetime
    return Scheduler(
        count=airflow.schedulers,
        parallelism=parallelism,
        pool_slots=pool_slots,
        max_tis_per_query=airflow.max_tis_per_query or inf,
        runs_per_loop=airflow.max_dagruns_per_loop_to_schedule,
        pods_per_loop=airflow.worker_pods_creation_batch_size * max(airflow.schedulers, 1),
        stated_loop=airflow.scheduler_delay,
        stated_start_delay=airflow.start_delay,
        usual_start_delay=behaviour.start_delay,
        prefilters_candidates=behaviour.prefilters_candidates,
        examines_backfills_last=behaviour.examines_backfills_last,
        queued_timeout=QueuedTimeout(airflow.task_queued_timeout, token_lifetime),
    )
