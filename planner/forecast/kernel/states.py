"""The kinds and states that the kernel's rows can have."""

from enum import IntEnum

from planner.plan.trigger_rules import Ending


class RunKind(IntEnum):
    SCHEDULED = 0
    MANUAL = 1
    BACKFILL = 2
    TRIGGERED = 3  # By a task.
    ASSET_TRIGGERED = 4


class RunState(IntEnum):
    NOT_DUE = 0
    PENDING = 1  # It is due, and waits for max_active_runs.
    OPEN = 2
    ENDED = 3
    SKIPPED = 4  # A later tick came while it was pending, and the DAG does not catch up.
    TIMED_OUT = 5


class Place(IntEnum):
    """Where an instance is."""

    FREE = 0  # The row is not in use.
    SCHEDULED = 1
    QUEUED = 2
    WORKING = 3
    AWAITING = 4  # It waits for another task or run to end, or for room on a triggerer.
    RESTING = 5  # It waits for a time: of its retry, its next check or its trigger.


class Waiting(IntEnum):
    """What a task does with its slots for the length of its duration."""

    HOLDS = 0
    RESCHEDULES = 1
    DEFERS = 2
    AWAITS_INPUT = 3  # As if it deferred, but it needs no triggerer.


class Outcome(IntEnum):
    """As `Ending`, whose flags Numba cannot compile."""

    UNFINISHED = Ending.NONE.value
    SUCCESS = Ending.SUCCESS.value
    FAILED = Ending.FAILED.value
    UPSTREAM_FAILED = Ending.UPSTREAM_FAILED.value
    SKIPPED = Ending.SKIPPED.value


class EventKind(IntEnum):
    END_OF_WORK = 0  # Its subject is an instance.
    RETURN = 1  # An instance that was resting.
    SCALED_UP = 2  # A group.
    RUN_TIMEOUT = 3  # A run.
    WAIT_TIMEOUT = 4  # A wait.
    RESIZE = 5  # A row of `resizes`.


class Release(IntEnum):
    """Which of its claims an instance gives back."""

    ALL = 0
    ON_DEFERRING = 1  # Those on limits that do not count deferred tasks.
    AFTER_DEFERRING = 2  # The others.


class SeenAs(IntEnum):
    """What is known of a task when a simulation starts from the present."""

    DONE = 0
    RUNNING = 1
    DEFERRED = 2
    QUEUED = 3
    SCHEDULED = 4
