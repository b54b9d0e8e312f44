"""Retries as load: which failures are retried, after what delay, and what that costs."""

import builtins
from dataclasses import asdict, dataclass
from math import ceil, exp, log2
from typing import Any

from planner.limits.versions import Behaviour
from planner.plan.schema import Condition, Failure, RetryCondition, Task

DEFAULT_DELAY = 300
LONGEST_AIRFLOW_DELAY = 86400  # [core] max_task_retry_delay
LONGEST_DELAY = 1e12
MOST_SHOWN = 20
CATCH_ALL = ("*", "Exception", "BaseException")


def matches(condition: Condition, event: Condition) -> bool:
    """Whether the condition covers all of `event`. An HTTP status is an error too; a result is not."""
    if condition.error in CATCH_ALL:
        return event.result is None
    if condition.error and event.error:
        general, particular = (getattr(builtins, name, None) for name in (condition.error, event.error))
        inherits = isinstance(general, type) and isinstance(particular, type) and issubclass(particular, general)
        return inherits or condition.error.rpartition(".")[2] == event.error.rpartition(".")[2]
    if condition.status and event.status:
        return event.status.startswith(condition.status.rstrip("x"))
    return condition.result is not None and condition.result == event.result


def recovers(status: str) -> bool:
    return status == "429" or not status.startswith("4")


def is_permanent(failure: Failure) -> bool:
    return bool(failure.status and not recovers(failure.status)) if failure.permanent is None else failure.permanent


def condition_for(task: Task, event: Condition) -> RetryCondition | None:
    return next((condition for condition in task.retry_on or () if matches(condition, event)), None)


def most_attempts(task: Task, event: Condition) -> int:
    condition = condition_for(task, event)
    if condition is None:
        return 1 if event.result else task.retries + 1
    return min(condition.max_attempts or task.retries + 1, task.retries + 1) if condition.retry else 1


@dataclass(frozen=True)
class Delay:
    least: float
    mean: float
    most: float


def delay_after(task: Task, attempt: int, behaviour: Behaviour) -> Delay:
    """The wait between this attempt, counted from 1, and the next."""
    delays = task.retry_delay or [DEFAULT_DELAY]
    base, cap = delays[min(attempt, len(delays)) - 1], task.max_retry_delay or LONGEST_DELAY
    factor = task.retry_backoff if task.retry_backoff and task.retry_backoff > 1 else None
    if factor and task.retry_style == "airflow" and not behaviour.backoff_takes_a_factor:
        factor = 2
    if factor:
        base = min(base * factor ** min(attempt - 1, 100), LONGEST_DELAY)
    if task.retry_style == "airflow":
        return _airflow_backoff(base, min(cap, LONGEST_AIRFLOW_DELAY)) if factor else Delay(base, base, base)
    base = min(base, cap)
    if task.retry_style == "prefect" and task.retry_jitter:
        return _prefect_jitter(base, task.retry_jitter)
    least, most = max(0, base * (1 - task.retry_jitter)), base * (1 + task.retry_jitter)
    return Delay(least, (least + most) / 2, most)


def _airflow_backoff(base: float, cap: float) -> Delay:
    """Airflow adds a hash modulo the base, so every whole second from b to 2b - 1 is as likely."""
    least = max(1, ceil(base))
    below_cap = min(least, max(0, ceil(cap - least)))
    mean = (below_cap * (least + (below_cap - 1) / 2) + (least - below_cap) * cap) / least
    return Delay(min(least, cap), mean, min(2 * least - 1, cap))


def _prefect_jitter(base: float, jitter: float) -> Delay:
    """An exponential draw of mean `base`, cut off so that its median stays there."""
    high = 1 + jitter
    low = -log2(1 - 2**-high)
    mean = ((low + 1) * exp(-low) - (high + 1) * exp(-high)) / (exp(-low) - exp(-high))
    return Delay(base * low, base * mean, base * high)


@dataclass
class RetryLoad:
    """Expected values for one instance of a task."""

    attempts: float = 1
    sleep: float = 0
    futile_attempts: float = 0
    futile_sleep: float = 0

    def slot_time(self, task: Task, duration: float, futile: bool = False) -> float:
        """Slot-seconds that retries add. A failed attempt is taken to last as long as a good one."""
        attempts, sleep = (self.futile_attempts, self.futile_sleep) if futile else (self.attempts - 1, self.sleep)
        return task.pool_slots * (attempts * duration + (0 if task.retry_style == "airflow" else sleep))


def retry_load(task: Task, behaviour: Behaviour) -> RetryLoad:
    load = RetryLoad()
    failures = [(f.rate, most_attempts(task, f), is_permanent(f)) for f in task.failures or ()]
    fresh, doomed = 1.0, [0.0] * len(failures)  # The chance of this attempt, by whether it is sure to fail.
    for attempt in range(1, task.retries + 1):
        doomed = [
            (chance + fresh * rate) * (permanent and attempt < most)
            for chance, (rate, most, permanent) in zip(doomed, failures, strict=True)
        ]
        fresh *= sum(rate for rate, most, permanent in failures if not permanent and attempt < most)
        if (again := fresh + sum(doomed)) < 1e-12:
            break
        delay = delay_after(task, attempt, behaviour).mean
        load.attempts += again
        load.sleep += again * delay
        load.futile_attempts += sum(doomed)
        load.futile_sleep += sum(doomed) * delay
    return load


def describe_retries(task: Task, duration: float, behaviour: Behaviour) -> dict[str, Any]:
    load = retry_load(task, behaviour)
    return {
        "attempts": load.attempts,
        "added_slot_seconds": load.slot_time(task, duration),
        "futile_slot_seconds": load.slot_time(task, duration, futile=True),
        "holds_slots": task.retry_style != "airflow",
        "delays": [
            asdict(delay_after(task, attempt + 1, behaviour)) for attempt in range(min(task.retries, MOST_SHOWN))
        ],
        "failures": [
            {"name": str(failure), "permanent": is_permanent(failure), "most_attempts": most_attempts(task, failure)}
            for failure in task.failures or ()
        ],
    }
