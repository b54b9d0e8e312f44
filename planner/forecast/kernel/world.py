"""The kernel's state. Times are seconds from the start of the forecast.

A field named after a table is an index into it, and a `_from`, `_to` pair is a slice of one. A slice of indexes is
kept in `World.indexes`. A `next` field threads rows into a list.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner.forecast.kernel.records import NEVER, NONE, Table
from planner.forecast.kernel.states import EventKind, Outcome, Place, RunKind, RunState, SeenAs, Waiting
from planner.plan.trigger_rules import Decision

# Waits are counted in bins that grow by 3%, from this many seconds up.
SHORTEST_WAIT = 0.05
BINS_PER_E = 32
BINS = 640


class Clock:
    """The one row of state that belongs to the whole deployment."""

    now: float
    stop: float  # Nothing later is simulated.
    seed: int
    loop_period: float  # Seconds that a scheduler loop takes.
    batch: int  # The most instances that one loop admits, over all schedulers.
    queued_timeout: float  # Seconds after which a queued instance is requeued.
    token_lifetime: float  # Seconds after which it fails when it starts.
    trigger_capacity: float  # Of all the triggerers.
    triggers: int  # Running now.
    triggers_first: int = NONE  # The list of deferred instances whose triggers wait for room.
    triggers_last: int = NONE
    pod_interval: float  # Seconds between two pods, at the rate at which the executor makes them.
    next_pod_at: float
    loop_at: float = NEVER  # The next scheduler loop, if there is anything for one to do.
    last_loop: float = -NEVER
    sweep_at: float = NEVER  # The next search for instances stuck in `queued`.
    arrivals: int  # Runs that come due by the clock. They are the first rows of `runs`.
    next_arrival: int
    events: int  # Rows of `events` in use.
    instances_used: int  # Rows of `instances` ever used.
    free_instance: int = NONE  # The list of those that can be used again.
    logged: int  # Rows of `log` in use.
    active_cohorts: int  # Entries of `active` in use.
    ready_first: int = NONE  # The list of cells that the next loop schedules or ends.
    ready_last: int = NONE
    changed_dag: int = NONE  # The list of DAGs that may be able to start a run.
    closing_run: int = NONE  # The list of runs that have ended since the last loop.
    queued: int  # Instances that wait for a worker now.
    attempts: float  # So far.
    requeues: int  # So far.
    watched_is_scheduled: bool  # An instance is watched, and has not been admitted yet.
    watched_is_waiting: bool  # It has not started yet.
    watched_starts_at: float = NEVER


class Dag:
    tasks_from: int
    tasks_to: int
    run_limits_from: int  # Indexes of the first copy of each limit that its runs have to themselves.
    run_limits_to: int
    wait_slots: int  # Rows of `waits` that each of its runs has.
    timeout: float  # Seconds that a run may be open.
    catchup: bool
    max_runs: int
    backfill_has_own_cap: bool
    max_backfill_runs: int
    open_runs: int
    open_backfill_runs: int  # Counted apart only if the backfill has its own cap.
    cells_from: int  # Each open run has a slot: a block of cells from here on, and a copy of each limit.
    slots_used: int
    free_cells: int = NONE  # The list of blocks that can be used again.
    pending_first: int = NONE  # The list of its runs that are due.
    pending_last: int = NONE
    backfill_first: int = NONE  # The same, of its backfill.
    backfill_last: int = NONE
    latest_tick: int = NONE  # Without catchup, the one scheduled run that is due.
    last_opened: int = NONE  # Its latest run to have started.
    last_backfill_opened: int = NONE
    has_past: bool  # One of its tasks depends on the run before.
    conditions_from: int  # Its condition on assets. The first row is the whole of it.
    conditions_to: int
    waits_for_assets: bool  # They hold back its scheduled runs, and start none.
    batches_asset_events: bool
    has_asset_run_pending: bool
    asset_runs_from: int  # The runs that are kept ready for asset events and not used yet.
    asset_runs_to: int
    is_changed: bool  # It is in `Clock.changed_dag`.
    next_changed: int = NONE


class Task:
    dag: int
    seed: int
    priority: float  # Effective.
    median: float  # Of its duration, in seconds.
    sigma: float  # Of the logarithm of its duration.
    waiting: Waiting
    is_empty: bool  # It ends without being scheduled.
    always_fails: bool
    width: int  # Instances in a run, unless `widths` says otherwise.
    widths_from: int
    widths_to: int
    parents: int  # How many.
    rule: int  # Its trigger rule's row of `decisions`.
    children_from: int  # Indexes of tasks.
    children_to: int
    decides_run: bool  # If it fails, its run does.
    arms_from: int  # If it is a branch or a short circuit.
    arms_to: int
    depends_on_past: bool
    waits_for_downstream: bool
    past_waiters_from: int  # Indexes of the tasks that, in the next run, wait for this one to end.
    past_waiters_to: int
    outlets_from: int  # Indexes of the conditions that name an asset that it updates.
    outlets_to: int
    has_triggerer: bool
    cohort: int = NONE
    claims_from: int  # Those that its cohort does not make for it.
    claims_to: int
    route: int = NONE
    worker_weight: int  # Slots of a worker that an instance takes.
    wait_slot: int = NONE  # If it waits for other work, which of its run's `waits` says so.
    trigger_slot: int = NONE  # If it triggers a run, which of them names that run.
    slots: int = 1  # More if it is mapped, and each of its instances triggers a run.
    wait_timeout: float = NEVER  # Seconds.
    retries: int  # After its token has expired. Other failures have their own count.
    holds_retries: bool  # It sleeps between tries without giving its slots back.
    failures_from: int
    failures_to: int
    delays_from: int
    delays_to: int
    uses_from: int
    uses_to: int


class Run:
    dag: int
    seed: int
    kind: RunKind
    state: RunState
    due: float
    logical_date: float
    started_at: float = NEVER
    ended_at: float = NEVER
    width_draw: float  # From 0 to 1. It picks the widths of its mapped tasks.
    is_traced: bool  # Its attempts go into the log.
    slot: int  # Which of its DAG's slots it has while it is open.
    cells: int = NONE  # The first of them.
    tasks_left: int
    failed: bool  # A task that decides it has.
    previous: int = NONE  # The run of its DAG that started before it. A backfill's runs go by each other.
    following: int = NONE
    waits_from: int  # The first of its own `waits`.
    waiters_from: int  # Indexes of the `waits` that are for this run.
    waiters_to: int
    next: int = NONE


class Cell:
    """One task in one open run."""

    run: int
    task: int
    decision: Decision
    parents_ended: int
    endings: int  # The `Outcome`s of those, as flags.
    instances_left: int
    has_failed: bool  # One of its instances has.
    has_ended: bool
    next: int


class Instance:
    task: int
    run: int
    cell: int
    map_index: int
    stands_for: int  # A mapped task's instances are made one by one as each is admitted. This many are left.
    priority: float
    logical_date: float
    seed: int  # It also breaks ties, which Airflow leaves to the database.
    place: Place
    attempt: int  # From 1.
    is_repeat: bool  # This attempt has been on a worker before: it is a further check, or back from its trigger.
    requeues: int
    scheduled_at: float  # These three are of the attempt's first pass.
    queued_at: float
    started_at: float
    admitted_at: float  # The latest time that it took its claims.
    since: float  # When it came to where it is: a limit's line, a queue or a worker.
    until: float  # When its work is done.
    failure: int  # How this attempt goes wrong, if it does.
    has_expired: bool  # Its token has.
    group: int  # Whose worker it is on.
    held_by: int  # The claim for which it was last put in a line.
    is_held: bool  # It is still in that line.
    loop_time_seen: float  # Its cohort's `loop_time` when it left the line.
    is_watched: bool
    child: int  # In a heap.
    next: int


class Cohort:
    """Tasks whose lanes make the same claims. Their scheduled instances are in one heap."""

    claims_from: int
    claims_to: int
    tally: int  # Of their pool.
    heap: int = NONE
    waiting: float  # Instances in the heap, with those that they stand for.
    is_active: bool  # It is in `World.active`.
    held_by: int = NONE  # The first of its claims that does not fit. With none, it waits for the next loop.
    accounted_at: float
    loop_time: float  # Seconds in which it has waited only for a loop.
    waited_for_loop: float  # The same, added up over its instances.


class Limit:
    """A limit of the model. One that each run has to itself has a row for each of its DAG's slots."""

    capacity: float
    used: float
    peak: float
    counts_deferred: bool
    counts_awaiting_input: bool
    tally: int = NONE  # Where its use through the day is added up.
    lines_from: int
    lines_to: int
    held: int  # Instances in its lines.
    admitted_first: int  # Instances that took it ahead of the watched one.


class Claim:
    limit: int
    weight: int
    per_run: bool
    line: int  # Which of the limit's lines an instance joins if it does not fit.
    waited: float  # Seconds that instances have spent in `scheduled` for want of it.


class Line:
    """The instances of one cohort and weight that a limit has refused."""

    heap: int = NONE
    weight: int


class Route:
    tally: int  # Of its queue.
    start_delay: float  # Seconds from a free worker to a running task.
    needs_worker: bool
    makes_pods: bool
    groups_from: int  # Indexes of the groups that read it.
    groups_to: int
    first: int = NONE  # The list of its queued instances.
    last: int = NONE
    length: int  # Worker slots that they want.
    started_first: int  # Instances that left it ahead of the watched one.


class Group:
    concurrency: int
    min_replicas: int
    max_replicas: int
    startup: float  # Seconds that a new replica takes.
    routes_from: int  # Indexes of the routes that it reads.
    routes_to: int
    replicas: int
    starting: int  # Replicas on their way.
    needed_at: float  # When its last replica was last in use.
    busy: int  # Slots.
    peak: int
    turn: int  # The route that it took from last.


class Wait:
    """What one task of one run waits for, or the run that it triggers."""

    run: int = NONE
    tasks_from: int  # Indexes of the awaited tasks. With none, it is for the whole run.
    tasks_to: int
    tasks_ended: int
    needs_success: bool
    outlasts_a_skip: bool  # If the work is skipped or its run is never made, it goes on waiting.
    outlasts_a_failure: bool  # The same, if the work fails.
    is_for_nearest_run: bool  # If that run is never made, there is nothing to wait for.
    is_hopeless: bool  # Only its timeout can end it now.
    is_timed: bool  # Its timeout has been planned.
    is_over: bool
    has_failed: bool
    waiting: int = NONE  # The list of instances to wake.


class Arm:
    """A task that a branch skips, unless the branch's draw falls within `rate` after `start`. Draws go round at 1."""

    task: int
    start: float
    rate: float


class Condition:
    """An asset in a DAG's condition, or some of them joined."""

    dag: int
    parent: int = NONE
    needed: int  # How many of its parts must be met. An asset needs one event.
    met: int


class Resize:
    time: float
    limit: int
    capacity: float


class Failure:
    rate: float  # The share of attempts.
    most_attempts: int
    is_permanent: bool


class Delay:
    """Seconds before a retry, as in `limits.retries.Delay`."""

    least: float
    most: float
    scale: float


class Width:
    """A run has the first of its task's widths whose `below` is above the run's draw."""

    below: float
    count: int


class Use:
    dependency: int
    connections: int
    tokens: float


class Dependency:
    burst: float  # Tokens that its bucket holds.
    per_second: float  # 0 if it has no bucket.
    is_shared: bool  # All its users draw on one bucket.
    drained_until: float = -NEVER  # The tokens that come before this are spoken for.
    open: int  # Connections.
    peak: int


class Event:
    time: float
    kind: EventKind
    subject: int


class Tally:
    """The waits for one pool or queue."""

    count: float
    total: float  # Seconds.
    longest: float
    unserved: float  # Those that never got out.
    expired: float  # Those whose token had expired when they did.


class Attempt:
    """A row of the log."""

    task: int
    run: int
    map_index: int
    attempt: int
    outcome: Outcome
    scheduled_at: float
    queued_at: float
    started_at: float
    ended_at: float


class Seen:
    """An instance, or a task that is done, in a run that is already open when the simulation starts."""

    run: int
    task: int
    seen_as: SeenAs
    map_index: int
    priority: float
    since: float  # When it came into that state, which is at or before 0.
    is_watched: bool  # The simulation stops when it starts.


class World(NamedTuple):
    clock: Table[Clock]
    dags: Table[Dag]
    tasks: Table[Task]
    runs: Table[Run]  # Those that come due by the clock are first, in that order.
    cells: Table[Cell]
    instances: Table[Instance]
    cohorts: Table[Cohort]
    limits: Table[Limit]
    claims: Table[Claim]
    lines: Table[Line]
    routes: Table[Route]
    groups: Table[Group]
    waits: Table[Wait]
    arms: Table[Arm]
    conditions: Table[Condition]
    resizes: Table[Resize]  # In order of time.
    failures: Table[Failure]
    delays: Table[Delay]
    widths: Table[Width]
    uses: Table[Use]
    dependencies: Table[Dependency]
    events: Table[Event]  # A binary heap, the earliest first.
    seen: Table[Seen]
    log: Table[Attempt]
    tallies: Table[Tally]  # This and the next two have a row for each pool, then for each queue.
    bins: NDArray[np.float64]  # By tally and bin: the count of waits, and their total.
    hours: NDArray[np.float64]  # By tally and hour: slot-seconds used.
    decisions: NDArray[np.int8]  # By trigger rule, the upstream endings seen, and whether all have ended.
    indexes: NDArray[np.int32]
    active: NDArray[np.int32]  # The cohorts that have instances waiting.


class OutOfRoom(Exception):
    """The tables of instances, events or the log were too small. The caller tries again with larger ones."""
