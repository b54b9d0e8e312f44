"""The result of advice."""

from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

from pydantic import Field

from planner.forecast.results.forecast import DeadlineWithoutRun

# What kind of change it is, such as "Raising pool p". Only a job's result has it.
LeverTitle = Annotated[str, Field(exclude_if=lambda title: not title)]


@dataclass(frozen=True)
class FieldChange:
    """Sets one field of one part of the plan. It can be sent as a change in a scenario."""

    kind: str
    name: str | None
    field: str
    value: Any
    remove: ClassVar[bool] = False


@dataclass(kw_only=True)
class Suggestion:
    """A change that helps. `size` is how large it is, and `gain` how much of the way to the goal it goes."""

    summary: LeverTitle = ""
    change: str
    size: int | float
    changes: list[FieldChange]
    gain: float
    meets_goal: bool
    result: str
    binds: str  # The bottleneck once the change is made.
    caveat: str = ""
    stuck: list[str] = field(default_factory=list)  # The keys of the waits in which work still never starts.
    blocked: int = 0  # Tasks that still can never run.

    @property
    def gain_for_size(self) -> float:
        return self.gain / self.size


@dataclass(kw_only=True)
class NoHelp:
    """A change that was tried, and does not help."""

    summary: LeverTitle = ""
    change: str
    why: str


@dataclass(kw_only=True)
class Saving:
    """A pool or a worker group that could be smaller without making anything worse."""

    change: str
    changes: list[FieldChange]


@dataclass(kw_only=True)
class Advice:
    """`now` and `goal_met` are about the plan as it is. The best suggestion comes first."""

    summary: str
    now: str
    goal_met: bool
    suggestions: list[Suggestion]
    no_help: list[NoHelp]
    could_shrink: list[Saving]
    deadlines_without_runs: list[DeadlineWithoutRun] = field(default_factory=list)
    assumptions: list[str]
