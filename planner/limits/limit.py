"""Limits, and the claims that tasks make on them."""

from dataclasses import dataclass
from enum import Enum
from math import inf
from typing import NamedTuple

from planner.wording import shown


class State(Enum):
    """The states of a task instance that matter to limits."""

    NONE = "none"
    SCHEDULED = "scheduled"
    QUEUED = "queued"
    RUNNING = "running"
    DEFERRED = "deferred"
    AWAITING_INPUT = "awaiting_input"


ONCE_ADMITTED = frozenset([State.QUEUED, State.RUNNING])
DEFERRED_TOO = ONCE_ADMITTED | {State.DEFERRED}
UNTIL_IT_ENDS = DEFERRED_TOO | {State.AWAITING_INPUT}


class Status(Enum):
    KNOWN = "known"
    UNKNOWN = "unknown"  # The plan does not say, so it is taken as unlimited.
    MISSING = "missing"  # It does not exist, so nothing gets through.


@dataclass(frozen=True, eq=False)
class Kind:
    name: str  # Airflow's word for it.
    level: str  # Whose limit it is, as a task's page heads its row.
    waits_in: State | None  # Where a task that is short of it waits. None if Airflow does not know of the limit.
    counts_slots: bool = False  # Tasks differ in how much of it they take.
    if_missing: str = ""  # Why nothing gets through one that is missing.


class Setting(NamedTuple):
    """The field of the plan that gives a limit its capacity. `part` and `key` are as in `plan/parts.py`."""

    part: str
    key: str
    field: str


@dataclass(slots=True, eq=False)
class Limit:
    kind: Kind
    resource: str  # The pool, DAG, task or queue that has it. For the whole deployment, the name of the setting.
    capacity: float  # Infinite if it is unlimited or not known.
    setting: Setting
    per_run: bool = False  # Each run of the DAG has the whole capacity to itself.
    held_in: frozenset[State] = ONCE_ADMITTED
    status: Status = Status.KNOWN

    def __str__(self) -> str:
        return self.kind.name

    @property
    def title(self) -> str:
        """A name that tells it from every other limit."""
        return f"{self.kind.name} of {shown(self.resource)}"

    @property
    def is_known(self) -> bool:
        return self.status is not Status.UNKNOWN

    @property
    def is_missing(self) -> bool:
        return self.status is Status.MISSING

    @property
    def counts_deferred(self) -> bool:
        return State.DEFERRED in self.held_in

    @property
    def own_setting(self) -> Setting:
        """The setting that changes this limit alone. A DAG's own takes the place of the deployment's default."""
        if self.setting.part == "settings" and self.setting.field.endswith("_per_dag"):
            return Setting("dag", self.resource, self.kind.name)
        return self.setting

    def fits(self, weight: int) -> float:
        """How many instances of this weight it has room for at once."""
        if self.capacity == inf:
            return inf
        return self.capacity // weight

    def usable(self, weight: int) -> float:
        """The most that can be in use once an instance of this weight has been let in."""
        return self.capacity


class Claim(NamedTuple):
    """What one instance of a task takes from a limit, while it is in one of the limit's `held_in` states."""

    limit: Limit
    weight: int = 1

    @property
    def fits(self) -> float:
        return self.limit.fits(self.weight)
