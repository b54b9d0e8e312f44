"""What one task's retries cost, for its page."""

from dataclasses import dataclass

from planner.limits.model import TaskNode
from planner.limits.retries import is_permanent

MOST_DELAYS = 20


@dataclass
class DelayRange:
    least: float
    mean: float
    most: float


@dataclass
class FailureSummary:
    name: str
    permanent: bool
    most_attempts: int


@dataclass
class RetrySummary:
    attempts: float  # Expected, for one instance.
    added_slot_seconds: float
    futile_slot_seconds: float
    holds_slots: bool
    delays: list[DelayRange]
    failures: list[FailureSummary]


def retry_summary(task: TaskNode) -> RetrySummary:
    retries, load = task.retries, task.retries.load()
    delays = [retries.delay_after(attempt + 1) for attempt in range(min(retries.count, MOST_DELAYS))]
    return RetrySummary(
        attempts=load.attempts,
        added_slot_seconds=retries.slot_seconds(load.attempts - 1, load.sleep, task.mean),
        futile_slot_seconds=retries.slot_seconds(load.futile_attempts, load.futile_sleep, task.mean),
        holds_slots=retries.hold_slots,
        delays=[DelayRange(delay.least, delay.mean, delay.most) for delay in delays],
        failures=[
            FailureSummary(str(failure), is_permanent(failure), retries.most_attempts(failure))
            for failure in retries.failures
        ],
    )
