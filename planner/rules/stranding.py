"""How a task that cannot run strands those after it, by Airflow's trigger rules."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from planner.limits.model import DagNode, TaskNode
from planner.rules.finding import SEVERITIES, Fate, Finding

NEVER, FAILED, UPSTREAM_FAILED, SKIPPED = Fate.NEVER_ENDS, Fate.FAILED, Fate.UPSTREAM_FAILED, Fate.SKIPPED
FAILURES = frozenset([FAILED, UPSTREAM_FAILED])

# One blocked parent with any of these fates is enough to rule the task out.
RULED_OUT_BY = {
    "all_success": {NEVER, SKIPPED, *FAILURES},
    "all_failed": {NEVER, SKIPPED},
    "all_done": {NEVER},
    "all_done_setup_success": {NEVER},
    "all_done_min_one_success": {NEVER, SKIPPED},
    "all_skipped": {NEVER, *FAILURES},
    "none_failed": {NEVER, *FAILURES},
    "none_failed_min_one_success": {NEVER, *FAILURES},
    "none_skipped": {NEVER, SKIPPED},
}
# These need a parent that can run, or else a blocked one with one of these fates.
NEEDS_ONE = {
    "one_success": frozenset[Fate](),
    "one_failed": FAILURES,
    "one_done": frozenset([FAILED]),
    "all_done_min_one_success": frozenset[Fate](),
    "none_failed_min_one_success": frozenset[Fate](),
}
# Parents that succeed do not meet these.
UNMET_BY_SUCCESS = frozenset(["one_failed", "all_failed", "all_skipped"])
# Without a bound, many faults joining ahead of many tasks would list every task under every fault.
MOST_CAUSES = 5


@dataclass
class Stranding:
    fates: dict[TaskNode, Fate] = field(default_factory=dict)
    faults: dict[TaskNode, list[Finding]] = field(default_factory=lambda: defaultdict(list))
    inherited: dict[TaskNode, list[Finding]] = field(default_factory=dict)
    waiting: dict[TaskNode, list[Finding]] = field(default_factory=dict)  # Those stranded through waits_for.
    bypassed: set[TaskNode] = field(default_factory=set)  # Faulty, but their trigger rule keeps them from the fault.

    def is_reached(self, task: TaskNode) -> bool:
        """Whether a run gets as far as scheduling this task."""
        return task not in self.inherited and task not in self.bypassed and self.fates.get(task) is not Fate.NO_RUN


def strand(findings: list[Finding], awaited: Mapping[TaskNode, list[TaskNode]]) -> Stranding:
    stranding = Stranding()
    fates, faults = stranding.fates, stranding.faults
    for finding in sorted(findings, key=lambda finding: finding.fate.value if finding.fate else 0):
        if finding.fate:
            for task in finding.tasks:
                faults[task].append(finding)
                fates.setdefault(task, finding.fate)
    waiters: dict[DagNode, list[TaskNode]] = defaultdict(list)
    for waiter, work in awaited.items():
        waiters[work[0].dag].append(waiter)
    unsettled = dict.fromkeys(task.dag for task in faults)
    while unsettled:
        dag = unsettled.popitem()[0]
        for task in dag.tasks:
            if task.parents and fates.get(task) is not Fate.NO_RUN:
                _inherit(task, stranding)
                _bypass(task, stranding)
        for waiter in waiters[dag]:
            if waiter not in fates and (obstacles := _never_succeeding(awaited[waiter], fates)):
                fates[waiter] = NEVER
                stranding.inherited[waiter] = stranding.waiting[waiter] = _causes(obstacles, stranding)
                unsettled[waiter.dag] = None
    return stranding


def _never_succeeding(work: list[TaskNode], fates: dict[TaskNode, Fate]) -> list[TaskNode]:
    """A whole run still succeeds if it ends and its last tasks do not fail."""
    blocked = [task for task in work if task in fates]
    if len(work) == 1 or not blocked:
        return blocked
    inner = {parent for task in work for parent in task.parents}
    return [t for t in blocked if fates[t] in (NEVER, Fate.NO_RUN) or (fates[t] in FAILURES and t not in inner)]


def _inherit(task: TaskNode, stranding: Stranding) -> None:
    fates, rule = stranding.fates, task.spec.trigger_rule
    blocked = [parent for parent in task.parents if parent in fates]
    if not blocked:
        return
    seen = {fates[parent] for parent in blocked}
    some_can_run = len(blocked) < len(task.parents)
    obstacles = [parent for parent in blocked if fates[parent] in RULED_OUT_BY.get(rule, ())]
    if not obstacles and rule in NEEDS_ONE and not some_can_run and seen.isdisjoint(NEEDS_ONE[rule]):
        obstacles = blocked
    if obstacles:
        fates[task] = _fate(rule, seen, some_can_run)
        stranding.inherited[task] = _causes(obstacles, stranding)


def _bypass(task: TaskNode, stranding: Stranding) -> None:
    """A faulty task never meets its fault if its trigger rule is unmet when the parents that can run succeed."""
    fates, rule = stranding.fates, task.spec.trigger_rule
    if rule not in UNMET_BY_SUCCESS or task not in stranding.faults or task in stranding.inherited:
        return
    seen = {fates[parent] for parent in task.parents if parent in fates}
    some_can_run = any(parent not in fates for parent in task.parents)
    if some_can_run and (rule != "one_failed" or seen.isdisjoint(FAILURES)):
        fates[task] = _fate(rule, seen, some_can_run)
        stranding.bypassed.add(task)


def _causes(obstacles: list[TaskNode], stranding: Stranding) -> list[Finding]:
    each = [stranding.faults.get(parent) or stranding.inherited[parent] for parent in obstacles]
    if len(each) == 1:
        return each[0]
    causes = {cause: None for causes in each for cause in causes}
    return sorted(causes, key=lambda cause: (SEVERITIES.index(cause.severity), cause.subject))[:MOST_CAUSES]


def _fate(rule: str, seen: set[Fate], some_succeed: bool) -> Fate:
    """The state that Airflow gives a task whose rule is not met, if the parents that can run succeed."""
    failed = not seen.isdisjoint(FAILURES)
    match rule:
        case "all_success" | "none_failed" | "none_failed_min_one_success" if failed:
            return UPSTREAM_FAILED
        case "all_success" | "all_failed" | "none_skipped" | "all_done_min_one_success" if SKIPPED in seen:
            return SKIPPED
        case "all_failed" | "all_skipped" if some_succeed:
            return SKIPPED
        case "all_skipped" if failed:
            return SKIPPED
        case _ if NEVER in seen:
            return NEVER
        case "one_success" | "all_done_min_one_success" if failed:
            return UPSTREAM_FAILED
    return SKIPPED
