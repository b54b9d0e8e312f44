"""What a rule reports."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Literal

from planner.limits.limit import Limit
from planner.limits.model import TaskNode
from planner.plan.schema import Waiver
from planner.wording import count, listing

Severity = Literal["error", "warning", "info"]
Verdict = Literal["blocked", "at-risk", "unknown", "ok"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")
VERDICTS: tuple[Verdict, ...] = ("blocked", "at-risk", "unknown", "ok")


class Fate(Enum):
    """What becomes of a task that cannot run. A task with several faults meets the first of these."""

    NO_RUN = 1
    NEVER_ENDS = 2
    FAILED = 3
    UPSTREAM_FAILED = 4
    SKIPPED = 5


@dataclass(slots=True)
class Fix:
    """A change to make. `kind` and `key` name the part of the plan; with `new`, it has to be added."""

    text: str
    kind: str = ""
    key: str = ""
    new: dict[str, Any] | None = None


@dataclass(slots=True, eq=False, kw_only=True)
class Finding:
    rule: str
    severity: Severity
    verdict: Verdict
    resource: str
    tasks: list[TaskNode]
    message: str
    consequence: str
    fixes: list[Fix] = field(default_factory=list)
    subject: str = ""  # The limit or fault that it is about, such as "pool warehouse".
    limit: Limit | None = None  # Set if it is about one link of its tasks' chains.
    fate: Fate | None = None
    cause: "Finding | None" = None
    waiver: Waiver | None = None

    @property
    def paused(self) -> bool:
        return bool(self.tasks) and self.tasks[0].dag.paused

    @property
    def is_set_aside(self) -> bool:
        return self.paused or self.waiver is not None

    @property
    def identity(self) -> str:
        """The same from one check to the next for as long as the cause lasts."""
        about = self.cause.identity if self.cause else self.subject or self.resource
        differs = self.paused != (self.cause.paused if self.cause else False)
        return f"{self.rule}: {about}" + ((" (paused)" if self.paused else " (not paused)") if differs else "")


def split_paused(tasks: Iterable[TaskNode]) -> Iterator[list[TaskNode]]:
    """Tasks of paused DAGs get a finding of their own, because it is only information."""
    sides: tuple[list[TaskNode], list[TaskNode]] = [], []
    for task in tasks:
        sides[task.dag.paused].append(task)
    return filter(None, sides)


def who(tasks: list[TaskNode], singular: str = "", plural: str = "") -> str:
    """The subject of a sentence, with its verb: `etl/load asks` or `12 tasks ask`."""
    subject = listing(sorted(task.name for task in tasks)) if len(tasks) < 3 else count(len(tasks), "task")
    return f"{subject} {singular if len(tasks) == 1 else plural}".rstrip()


def fix_tasks(text: str, tasks: list[TaskNode]) -> Fix:
    return Fix(text, "task", tasks[0].name if len(tasks) == 1 else "")


def slots_asked(tasks: list[TaskNode]) -> str:
    weights = {task.pool_slots for task in tasks}
    return (f"{min(weights):,} to " if len(weights) > 1 else "") + count(max(weights), "slot")
