"""Retries as load: which failures are retried, after what delay, and what that costs."""

import builtins
from dataclasses import dataclass, replace
from math import ceil, exp, log2

from planner.limits.versions import Behaviour
from planner.plan.schema import Condition, Failure, RetryCondition, Task

DEFAULT_DELAY = 300
LONGEST_AIRFLOW_DELAY = 86400  # [core] max_task_retry_delay
LONGEST_DELAY = 1e12
NEGLIGIBLE_CHANCE = 1e-12
CATCH_ALL = ("*", "Exception", "BaseException")


def matches(condition: Condition, event: Condition) -> bool:
    """Whether the condition covers all of `event`. An HTTP status is an error too; a result is not."""
    if condition.error in CATCH_ALL:
        return event.result is None
    if condition.error and event.error:
        general, particular = getattr(builtins, condition.error, None), getattr(builtins, event.error, None)
        inherits = isinstance(general, type) and isinstance(particular, type) and issubclass(particular, general)
        return inherits or condition.error.rpartition(".")[2] == event.error.rpartition(".")[2]
    if condition.status and event.status:
        return event.status.startswith(condition.status.rstrip("x"))
    return condition.result is not None and condition.result == event.result


def recovers(status: str) -> bool:
    return status == "429" or not status.startswith("4")


def is_permanent(failure: Failure) -> bool:
    if failure.permanent is not None:
        return failure.permanent
    return failure.status is not None and not recovers(failure.status)


@dataclass(frozen=True)
class Delay:
    least: float
    mean: float
    most: float
    scale: float = 0  # Set if it is an exponential draw, cut off at both ends. Otherwise it is uniform.


@dataclass
class RetryLoad:
    """Expected values for one instance of a task. The futile part follows a permanent failure."""

    attempts: float = 1
    sleep: float = 0
    futile_attempts: float = 0
    futile_sleep: float = 0


class Retries:
    """How a task's attempts go wrong, and what it does then."""

    __slots__ = ("_behaviour", "_task")

    def __init__(self, task: Task, behaviour: Behaviour) -> None:
        self._task = task
        self._behaviour = behaviour

    @property
    def count(self) -> int:
        return self._task.retries

    @property
    def conditions(self) -> list[RetryCondition]:
        return self._task.retry_on or []

    @property
    def failures(self) -> list[Failure]:
        return self._task.failures or []

    @property
    def hold_slots(self) -> bool:
        """Whether they sleep inside the task. Airflow's own retries give the slots back."""
        return self._task.retry_style != "airflow"

    def if_always(self, failure: Failure) -> "Retries":
        return Retries(replace(self._task, failures=[replace(failure, rate=1)]), self._behaviour)

    def condition_for(self, event: Condition) -> RetryCondition | None:
        return next((condition for condition in self.conditions if matches(condition, event)), None)

    def most_attempts(self, event: Condition) -> int:
        allowed = self.count + 1
        condition = self.condition_for(event)
        if condition is None:
            return 1 if event.result else allowed
        if not condition.retry:
            return 1
        return min(condition.max_attempts or allowed, allowed)

    def delay_after(self, attempt: int) -> Delay:
        """The wait between this attempt, counted from 1, and the next."""
        task = self._task
        delays = task.retry_delay or [DEFAULT_DELAY]
        base = delays[min(attempt, len(delays)) - 1]
        cap = task.max_retry_delay or LONGEST_DELAY
        factor = self._backoff_factor()
        if factor:
            base = min(base * factor ** min(attempt - 1, 100), LONGEST_DELAY)
        if task.retry_style == "airflow":
            if factor:
                return _airflow_backoff(base, min(cap, LONGEST_AIRFLOW_DELAY))
            return Delay(base, base, base)
        base = min(base, cap)
        if task.retry_style == "prefect" and task.retry_jitter:
            return _prefect_jitter(base, task.retry_jitter)
        least, most = max(0, base * (1 - task.retry_jitter)), base * (1 + task.retry_jitter)
        return Delay(least, (least + most) / 2, most)

    def _backoff_factor(self) -> float | None:
        factor = self._task.retry_backoff
        if not factor or factor <= 1:
            return None
        if self._task.retry_style == "airflow" and not self._behaviour.backoff_takes_a_factor:
            return 2
        return factor

    def load(self) -> RetryLoad:
        load = RetryLoad()
        failures = [(failure.rate, self.most_attempts(failure), is_permanent(failure)) for failure in self.failures]
        hopeful = 1.0  # The chance that this attempt is made and may succeed.
        doomed = [0.0] * len(failures)  # For each permanent failure, the chance that it is made after one.
        for attempt in range(1, self.count + 1):
            retried_share = 0.0
            for index, (rate, most, permanent) in enumerate(failures):
                if attempt >= most:
                    doomed[index] = 0
                elif permanent:
                    doomed[index] += hopeful * rate
                else:
                    retried_share += rate
            hopeful *= retried_share
            again = hopeful + sum(doomed)
            if again < NEGLIGIBLE_CHANCE:
                break
            delay = self.delay_after(attempt).mean
            load.attempts += again
            load.sleep += again * delay
            load.futile_attempts += sum(doomed)
            load.futile_sleep += sum(doomed) * delay
        return load

    def slot_seconds(self, attempts: float, sleep: float, duration: float) -> float:
        """What these further attempts take from the pool. A failed one is taken to last as long as a good one."""
        seconds = attempts * duration
        if self.hold_slots:
            seconds += sleep
        return self._task.pool_slots * seconds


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
    return Delay(base * low, base * mean, base * high, scale=base)
