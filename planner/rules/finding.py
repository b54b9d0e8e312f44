"""What a rule reports."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum
from typing import Any, Literal

from planner.limits.limit import Limit
from planner.limits.model import TaskNode
from planner.plan.schema import Waiver
from planner.wording import count, listing, verb

Severity = Literal["error", "warning", "info"]
Verdict = Literal["blocked", "at-risk", "unknown", "ok"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")
VERDICTS: tuple[Verdict, ...] = ("blocked", "at-risk", "unknown", "ok")
MOST_NAMED_TASKS = 2  # A sentence only counts any more than this.
HOOK = "task_instance_mutation_hook in airflow_local_settings.py"


class Fate(Enum):
    """What becomes of a task that cannot run. A task with several faults meets the first of these."""

    NO_RUN = 1
    NEVER_ENDS = 2
    FAILED = 3
    UPSTREAM_FAILED = 4
    SKIPPED = 5


class PlanPart(StrEnum):
    """Where in a plan a fix is made. The values are the kinds of `plan/parts.py`, and are stored with findings."""

    NONE = ""
    SETTINGS = "settings"
    POOL = "pool"
    WORKER = "worker"
    DEPENDENCY = "dependency"
    BACKFILL = "backfill"
    DAG = "dag"
    TASK = "task"


@dataclass(slots=True)
class Fix:
    """A change to make."""

    text: str
    kind: PlanPart = PlanPart.NONE
    key: str = ""  # Which part of that kind.
    new: dict[str, Any] | None = None  # Set if the part has to be added, with the fields to start from.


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
    other_fates: dict[TaskNode, Fate] = field(default_factory=dict)  # For tasks whose fate may differ from `fate`.
    waits_in_vain: bool = False  # Its waiting tasks do start, and are stuck in their wait.
    shut_out: set[TaskNode] = field(default_factory=set)  # The exceptions to that, which get no slot to wait in.
    cause: "Finding | None" = None
    waiver: Waiver | None = None

    def fate_of(self, task: TaskNode) -> Fate | None:
        return self.other_fates.get(task, self.fate)

    @property
    def paused(self) -> bool:
        return bool(self.tasks) and self.tasks[0].dag.paused

    @property
    def is_set_aside(self) -> bool:
        return self.paused or self.waiver is not None

    @property
    def identity(self) -> str:
        """The same from one check to the next for as long as the cause lasts."""
        if self.cause:
            about = self.cause.identity
            says_paused = self.cause.paused
        else:
            about = self.subject or self.resource
            says_paused = False
        if self.paused == says_paused:
            return f"{self.rule}: {about}"
        if self.paused:
            return f"{self.rule}: {about} (paused)"
        return f"{self.rule}: {about} (not paused)"


def split_paused(tasks: Iterable[TaskNode]) -> list[list[TaskNode]]:
    """Tasks of paused DAGs get a finding of their own, because it is only information."""
    active = []
    paused = []
    for task in tasks:
        if task.dag.paused:
            paused.append(task)
        else:
            active.append(task)
    return [side for side in (active, paused) if side]


def split_faulty(tasks: Iterable[TaskNode]) -> list[list[TaskNode]]:
    """As `split_paused`. Tasks that have run despite the fault are set apart too, since theirs becomes drift."""
    sides = []
    for side in split_paused(tasks):
        sides.append([task for task in side if not task.ran_although_blocked])
        sides.append([task for task in side if task.ran_although_blocked])
    return [side for side in sides if side]


def who(tasks: list[TaskNode], singular: str = "", plural: str = "") -> str:
    """The subject of a sentence, with its verb: `etl/load asks` or `12 tasks ask`."""
    if len(tasks) > MOST_NAMED_TASKS:
        subject = count(len(tasks), "task")
    else:
        subject = listing(sorted(task.name for task in tasks))
    return f"{subject} {verb(len(tasks), singular, plural)}".rstrip()


def slots_asked(tasks: list[TaskNode]) -> str:
    weights = {task.pool_slots for task in tasks}
    most = count(max(weights), "slot")
    if len(weights) == 1:
        return most
    return f"{min(weights):,} to {most}"


def fix_tasks(text: str, tasks: list[TaskNode]) -> Fix:
    if len(tasks) == 1:
        return Fix(text, PlanPart.TASK, tasks[0].name)
    return Fix(text, PlanPart.TASK)


def fix_pool(text: str, tasks: list[TaskNode]) -> Fix:
    moved = [task for task in tasks if task.drift and task.drift.planned_pool]
    return _fix_task_or_hook(text, tasks, moved)


def fix_queue(text: str, tasks: list[TaskNode]) -> Fix:
    moved = [task for task in tasks if task.drift and task.drift.planned_queue]
    return _fix_task_or_hook(text, tasks, moved)


def _fix_task_or_hook(text: str, tasks: list[TaskNode], moved: list[TaskNode]) -> Fix:
    """Editing a task does not help if something else moves its attempts."""
    if not moved:
        return fix_tasks(text, tasks)
    text += f" For {who(moved)} it is not set in the DAG, so look for a {HOOK}."
    if len(moved) == len(tasks):
        return Fix(text)
    return fix_tasks(text, tasks)


def fix_first(culprits: list[TaskNode], cause: Finding) -> Fix:
    """For a finding that follows from another. It repeats the first fix of that cause."""
    if len(culprits) > MOST_NAMED_TASKS:
        names = f"{min(task.name for task in culprits)} and {count(len(culprits) - 1, 'other task')}"
    else:
        names = who(culprits)
    fix = cause.fixes[0]
    return replace(fix, text=f"Fix {names} first. {fix.text}")
