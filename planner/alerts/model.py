"""Queue-age alerts: the thresholds for one pool or queue, and the busy windows that have their own."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, with_config

from planner.serializing import Json, Number, from_json

State = Literal["scheduled", "queued"]
Basis = Literal["history", "forecast", "configuration"]
Key = tuple[str, str]  # A state, and a pool or queue.
STATES: tuple[State, ...] = ("scheduled", "queued")

# The lowest thresholds, in seconds.
LEAST_WARN = 120
LEAST_PAGE = 300
LEAST_STALL = 60
# Airflow resets a queued task's age at task_queued_timeout, so both alerts should come before that: at these shares.
WARN_CEILING = 0.8
PAGE_CEILING = 0.9
DAY_NAMES = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
WEEKDAYS = [0, 1, 2, 3, 4]
DAY_MINUTES = 1440
WEEK_MINUTES = 7 * DAY_MINUTES
EVERY_FIELD_IS_WRITTEN = ConfigDict(json_schema_serialization_defaults_required=True)


@with_config(EVERY_FIELD_IS_WRITTEN)
@dataclass(kw_only=True)
class Levels:
    warn_after_s: Number
    page_after_s: Number
    no_progress_after_s: Number | None = None  # Pages if work has waited this long, and nothing started meanwhile.
    normal_wait_s: Number = 0


@dataclass(kw_only=True)
class Window(Levels):
    days: list[int]  # On which it begins. Monday is 0.
    start_minute: int
    minutes: int

    def spans(self) -> list[tuple[int, int]]:
        """Ranges of the minute of the week."""
        spans = []
        for day in self.days:
            start = day * DAY_MINUTES + self.start_minute
            end = start + self.minutes
            spans.append((start, min(end, WEEK_MINUTES)))
            if end > WEEK_MINUTES:
                spans.append((0, end - WEEK_MINUTES))
        return spans

    def __str__(self) -> str:
        if len(self.days) == 7:
            days = "daily"
        elif self.days == WEEKDAYS:
            days = "Mon to Fri"
        else:
            days = ", ".join(DAY_NAMES[day] for day in self.days)
        return f"{days} {_time_of_day(self.start_minute)} to {_time_of_day(self.start_minute + self.minutes)}"


def _time_of_day(minutes: int) -> str:
    hour, minute = divmod(minutes % DAY_MINUTES, 60)
    return f"{hour:02}:{minute:02}"


@dataclass(kw_only=True)
class Alert(Levels):
    """The thresholds of one pool or queue. They hold outside its busy windows, which have their own."""

    state: State
    resource: str
    for_s: Number = 0  # Age only rises while a task waits, so there is no flapping to smooth over.
    basis: Basis = "configuration"
    samples: int = 0
    few_samples: bool = False
    assumed_durations: bool = False
    capacity_problem: bool = False
    overridden: bool = False
    timezone: str = "UTC"
    windows: list[Window] = field(default_factory=list)
    reason: str

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        return from_json(cls, stored)

    @property
    def key(self) -> Key:
        return self.state, self.resource

    @property
    def all_levels(self) -> list[Levels]:
        return [self, *self.windows]

    @property
    def paging_on_normal_waits(self) -> list[Levels]:
        return [level for level in self.all_levels if level.page_after_s < level.normal_wait_s]

    def copy(self) -> Self:
        return replace(self, windows=[replace(window) for window in self.windows])


@with_config(EVERY_FIELD_IS_WRITTEN)
@dataclass
class Unwatched:
    """A pool or queue that has no threshold, and why."""

    state: State
    resource: str
    reason: str
    is_deliberate: bool = False  # It was closed on purpose, so work that waits in it must not page.

    @property
    def key(self) -> Key:
        return self.state, self.resource


@dataclass
class Suggestions:
    alerts: list[Alert] = field(default_factory=list)
    unwatched: list[Unwatched] = field(default_factory=list)
    queued_timeout: Annotated[float, Field(exclude=True)] = 600

    def for_any_other(self, state: State) -> Alert:
        """Work that waits where the plan expects none, such as on a queue with no worker, pages early."""
        page: float = LEAST_PAGE
        if state == "queued":
            page = min(page, PAGE_CEILING * self.queued_timeout)
        return Alert(state=state, resource="", warn_after_s=page, page_after_s=page, reason="No threshold of its own.")

    def covered(self, state: str) -> list[str]:
        """The resources that the rule for any other leaves alone."""
        watched = [alert.resource for alert in self.alerts if alert.state == state]
        closed = [item.resource for item in self.unwatched if item.state == state and item.is_deliberate]
        return watched + closed
