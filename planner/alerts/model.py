"""Queue-age alerts: the thresholds for one pool or queue, and the busy windows that have their own."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self

State = Literal["scheduled", "queued"]
LEAST_WARN, LEAST_PAGE, LEAST_STALL = 120, 300, 60
# Airflow resets a queued task's age at task_queued_timeout, so both alerts should come before that.
WARN_CEILING, PAGE_CEILING = 0.8, 0.9
DAY_NAMES = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
DAY_MINUTES, WEEK_MINUTES = 1440, 10080


@dataclass(kw_only=True)
class Levels:
    warn_after_s: float
    page_after_s: float
    no_progress_after_s: float | None = None  # Pages if work has waited this long and nothing has started in that time.
    normal_wait_s: float = 0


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
            spans.append((start, min(start + self.minutes, WEEK_MINUTES)))
            if start + self.minutes > WEEK_MINUTES:
                spans.append((0, start + self.minutes - WEEK_MINUTES))
        return spans

    def __str__(self) -> str:
        days = {7: "daily"}.get(len(self.days)) or (
            "Mon to Fri" if self.days == [0, 1, 2, 3, 4] else ", ".join(DAY_NAMES[day] for day in self.days)
        )
        start, end = (
            divmod(minute % DAY_MINUTES, 60) for minute in (self.start_minute, self.start_minute + self.minutes)
        )
        return "{} {:02}:{:02} to {:02}:{:02}".format(days, *start, *end)


@dataclass(kw_only=True)
class Alert(Levels):
    state: State
    resource: str
    for_s: float = 0  # Age only rises while a task waits, so there is no flapping to smooth over.
    basis: Literal["history", "forecast", "configuration"] = "configuration"
    samples: int = 0
    few_samples: bool = False
    assumed_durations: bool = False
    capacity_problem: bool = False
    overridden: bool = False
    timezone: str = "UTC"
    windows: list[Window] = field(default_factory=list)
    reason: str

    @classmethod
    def from_json(cls, stated: dict[str, Any]) -> Self:
        return replace(cls(**stated), windows=[Window(**window) for window in stated["windows"]])

    @property
    def key(self) -> tuple[str, str]:
        return self.state, self.resource

    @property
    def paging_on_normal_waits(self) -> list[Levels]:
        levels: list[Levels] = [self, *self.windows]
        return [level for level in levels if level.page_after_s < level.normal_wait_s]


@dataclass
class Unwatched:
    state: State
    resource: str
    reason: str
    is_deliberate: bool = False


@dataclass
class Suggestions:
    alerts: list[Alert] = field(default_factory=list)
    unwatched: list[Unwatched] = field(default_factory=list)
    queued_timeout: float = 600

    def as_json(self) -> dict[str, Any]:
        return {"alerts": [asdict(alert) for alert in self.alerts], "unwatched": [asdict(u) for u in self.unwatched]}

    def for_any_other(self, state: State) -> Alert:
        """Work that waits where the plan expects none, such as on a queue with no worker, pages early."""
        page = min(LEAST_PAGE, PAGE_CEILING * self.queued_timeout) if state == "queued" else LEAST_PAGE
        return Alert(state=state, resource="", warn_after_s=page, page_after_s=page, reason="No threshold of its own.")

    def covered(self, state: str) -> list[str]:
        """The resources that the rule for any other leaves alone."""
        own = [alert.resource for alert in self.alerts if alert.state == state]
        return own + [item.resource for item in self.unwatched if item.state == state and item.is_deliberate]
