"""The kernel's records. An index of -1 means none, and a `_from`, `_to` pair is a slice of another array."""

from typing import Any, NamedTuple

import numpy as np

NONE = -1
NEVER = np.inf

# What a run is, and what has become of it.
SCHEDULED, TRIGGERED, BACKFILL, BY_WAITER = range(4)
NOT_DUE, PENDING, OPEN, ENDED, SKIPPED_RUN, TIMED_OUT = range(6)
# How a task waits.
HOLDS, RESCHEDULES, DEFERS = range(3)
# What becomes of a task in a run.
UNDECIDED, RUNS, SUCCESS, FAILED, UPSTREAM_FAILED, SKIPPED = range(6)
# Where an instance is.
FREE, IN_SCHEDULED, IN_QUEUED, WORKING, AWAITING, RESTING = range(6)
# What a wait in `scheduled` is owed to.
SCHEDULER, POOL, PARALLELISM, ACTIVE_TASKS, CAP_PER_DAG, CAP_PER_RUN = range(6)
END_OF_WORK, RETURN, SCALED_UP, RUN_TIMEOUT = range(4)
TRIGGER_RULES = [
    "all_success",
    "all_failed",
    "all_done",
    "all_done_min_one_success",
    "all_skipped",
    "one_success",
    "one_failed",
    "one_done",
    "none_failed",
    "none_failed_min_one_success",
    "none_skipped",
    "always",
]
ALL_SUCCESS, ALL_FAILED, ALL_DONE, ALL_DONE_ONE_SUCCESS, ALL_SKIPPED, ONE_SUCCESS = range(6)
ONE_FAILED, ONE_DONE, NONE_FAILED, NONE_FAILED_ONE_SUCCESS, NONE_SKIPPED, ALWAYS = range(6, 12)

# Waits are counted in bins that grow by 3%, from this many seconds up.
SHORTEST_WAIT, BINS_PER_E, BINS = 0.05, 32, 640


def record(whole: str = "", real: str = "", links: str = "") -> np.dtype[Any]:
    """`links` are indexes that start as NONE; the other fields start as 0."""
    fields = [(name, "f8") for name in real.split()] + [(name, "i4") for name in (whole + " " + links).split()]
    dtype = np.dtype((np.record, np.dtype(fields, align=True)))
    LINKS[dtype] = links.split()
    return dtype


LINKS: dict[np.dtype[Any], list[str]] = {}


def table(dtype: np.dtype[Any], size: int, **columns: Any) -> Any:
    rows = np.zeros(size, dtype)
    for name, values in (dict.fromkeys(LINKS[dtype], NONE) | columns).items():
        rows[name] = values
    return rows


CLOCK = record(
    real="now stop loop_at last_loop sweep_at loop_period queued_timeout token_lifetime parallelism attempts",
    whole="seed batch held peak_held events instances_used next_arrival active_classes queued logged arrivals requeues "
    "tasks_per_run has_triggerer backfills_apart",
    links="free_instance ready_first ready_last changed_dag closing_run",
)
DAG = record(
    real="timeout",
    whole="tasks_from tasks_to leaders_from leaders_to max_runs max_backfill_runs max_tasks catchup "
    "open_runs open_backfill_runs active_tasks held cells_next is_changed",
    links="free_cells next_changed pending_first pending_last backfill_first backfill_last latest_tick",
)
TASK = record(
    # `owed_to_run_cap` is the part of `owed_to_cap` that max_active_tis_per_dagrun caused.
    real="median sigma priority owed_to_dag owed_to_cap owed_to_run_cap",
    whole="dag seed width weight parents rule mode is_empty always_fails holds_retries caps_count_deferred "
    "cap_per_dag cap_per_run children_from children_to failures_from failures_to delays_from delays_to "
    "uses_from uses_to widths_from widths_to retries is_capped active",
    # Of the tasks of one class in a DAG, the first (`leader`) keeps the heap of those that the DAG's limit holds.
    links="klass route leader link_slot held_by_dag held_by_cap",
)
RUN = record(
    real="due logical started_at ended_at width_draw",
    whole="dag seed kind state is_traced tasks_left active_tasks failed links_from awaited_from awaited_to",
    links="cells next",
)
# One task in one run.
CELL = record(
    whole="run task decision left failed active successes failures upstream_failures skips",
    links="next held_by_dag held_by_cap",
)
INSTANCE = record(
    real="priority logical scheduled_at queued_at started_at admitted_at since until loop_time_seen",
    # A mapped task's instances are made one by one as each is admitted; `stands_for` counts those still to come.
    whole="task run cell map_index tie stands_for attempt place is_repeat requeues is_held has_expired",
    # `held_by` is the limit of its DAG or task that last refused it. `is_held` says that it has not yet been let go.
    links="child next group failure held_by",
)
# Tasks that take the same number of slots from the same pool.
CLASS = record(
    # `loop_time` adds up the seconds in which the class waited only for the scheduler's next loop.
    real="accounted_at waiting loop_time owed_to_scheduler owed_to_pool owed_to_parallelism",
    whole="pool weight cause is_active",
    links="heap",
)
POOL_RECORD = record(real="capacity used peak", whole="counts_deferred")
ROUTE = record(
    real="start_delay", whole="resource needs_worker is_weighted groups_from groups_to length", links="first last"
)
GROUP = record(
    real="startup needed_at", whole="concurrency least most replicas starting busy peak routes_from routes_to turn"
)
# One waiting task's dependence on a task, or on a whole run.
LINK = record(whole="is_done", links="run task waiting")
FAILURE = record(real="rate", whole="most_attempts is_permanent")
DELAY = record(real="least most scale")
# One width of a mapped task. A run has the first whose `below` is above its draw.
WIDTH = record(real="below", whole="count")
USE = record(real="tokens", whole="dependency connections")
DEPENDENCY = record(real="burst per_second drained_until", whole="is_shared open peak")
EVENT = record(real="time", whole="kind subject")
TALLY = record(real="count total longest unserved expired")
LOGGED = record(real="scheduled_at queued_at started_at ended_at", whole="task run map_index attempt state")


class World(NamedTuple):
    clock: Any
    dags: Any
    tasks: Any
    runs: Any
    cells: Any
    instances: Any
    classes: Any
    pools: Any
    routes: Any
    groups: Any
    links: Any
    failures: Any
    delays: Any
    uses: Any
    widths: Any
    dependencies: Any
    events: Any
    lists: Any  # The slices of indexes that other records point into.
    active: Any  # The classes that have tasks waiting.
    tallies: Any  # This and the next two have a row for each pool, then for each queue.
    bins: Any  # The count and the total of the waits in each bin.
    hours: Any  # Slot-seconds used in each hour.
    log: Any


class OutOfRoom(Exception):
    """The arrays for instances, events or the log were too small. The caller tries again with larger ones."""
