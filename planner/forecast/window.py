"""The stretch of time that is simulated, and how the deployment stands at its start."""

from dataclasses import dataclass, field

from planner.forecast.observed import Observed
from planner.limits.limit import State


@dataclass(frozen=True)
class OpenInstance:
    task: str  # dag_id/task_id
    state: State
    since: float  # In seconds since the epoch, like every time here.
    priority: float
    map_index: int = 0
    is_watched: bool = False


@dataclass
class OpenRun:
    dag_id: str
    is_backfill: bool
    logical_date: float
    instances: list[OpenInstance] = field(default_factory=list)


@dataclass
class Present:
    """The work that is under way. In an open run, a task that neither is one of these nor follows one is done."""

    runs: list[OpenRun]
    backfill_dates: dict[str, list[float]]  # For each backfill that has begun, the logical dates still to come.
    stand_ins: set[str] = field(default_factory=set)  # Tasks that exist only as instances of these runs.


@dataclass
class Window:
    start: float
    seconds: float
    observed: Observed
    present: Present | None = None  # Without it, the deployment starts idle.

    @property
    def end(self) -> float:
        return self.start + self.seconds
