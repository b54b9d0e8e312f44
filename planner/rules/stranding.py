"""How a task that cannot run strands those after it, by Airflow's trigger rules."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

from planner.limits.model import DagNode, TaskNode
from planner.plan.trigger_rules import ANY_FAILURE, Decision, Ending, TriggerRule
from planner.rules.finding import SEVERITIES, Fate, Finding

ENDINGS = {
    Fate.NO_RUN: Ending.NONE,
    Fate.NEVER_ENDS: Ending.NONE,
    Fate.FAILED: Ending.FAILED,
    Fate.UPSTREAM_FAILED: Ending.UPSTREAM_FAILED,
    Fate.SKIPPED: Ending.SKIPPED,
}
FATES = {Decision.WAIT: Fate.NEVER_ENDS, Decision.UPSTREAM_FAILED: Fate.UPSTREAM_FAILED, Decision.SKIP: Fate.SKIPPED}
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
                fates[waiter] = Fate.NEVER_ENDS
                stranding.inherited[waiter] = stranding.waiting[waiter] = _causes(obstacles, stranding)
                unsettled[waiter.dag] = None
    return stranding


def _never_succeeding(work: list[TaskNode], fates: dict[TaskNode, Fate]) -> list[TaskNode]:
    """A whole run still succeeds if it ends and its last tasks do not fail."""
    blocked = [task for task in work if task in fates]
    if len(work) == 1 or not blocked:
        return blocked
    inner = {parent for task in work for parent in task.parents}
    endless = (Fate.NEVER_ENDS, Fate.NO_RUN)
    return [
        task for task in blocked if fates[task] in endless or (ENDINGS[fates[task]] & ANY_FAILURE and task not in inner)
    ]


def _inherit(task: TaskNode, stranding: Stranding) -> None:
    """Strand the task if its trigger rule cannot be met, however the parents that can run end."""
    fates = stranding.fates
    blocked = [parent for parent in task.parents if parent in fates]
    if not blocked:
        return
    seen = frozenset(fates[parent] for parent in blocked)
    some_can_run = len(blocked) < len(task.parents)
    obstacles = _obstacles(task.trigger_rule, seen, some_can_run)
    if obstacles:
        fates[task] = _fate(task.trigger_rule, seen, some_can_run) or Fate.SKIPPED
        stranding.inherited[task] = _causes([parent for parent in blocked if fates[parent] in obstacles], stranding)


@cache
def _obstacles(rule: TriggerRule, seen: frozenset[Fate], some_can_run: bool) -> frozenset[Fate]:
    """Those of the blocked parents' fates that keep the rule from being met."""
    ruling_out = {fate for fate in seen if ENDINGS[fate] & (rule.fails_on | rule.skips_on)}
    if rule.waits_for_all and Fate.NEVER_ENDS in seen:
        ruling_out.add(Fate.NEVER_ENDS)
    if ruling_out:
        return frozenset(ruling_out)
    if rule.needs_one and not some_can_run and not any(ENDINGS[fate] & rule.needs_one for fate in seen):
        return seen
    return frozenset()


def _bypass(task: TaskNode, stranding: Stranding) -> None:
    """A faulty task never meets its fault if its trigger rule is unmet when the parents that can run succeed."""
    fates = stranding.fates
    if task not in stranding.faults or task in stranding.inherited or task.trigger_rule.is_met_by_success:
        return
    if all(parent in fates for parent in task.parents):
        return
    seen = frozenset(fates[parent] for parent in task.parents if parent in fates)
    if fate := _fate(task.trigger_rule, seen, some_succeed=True):
        fates[task] = fate
        stranding.bypassed.add(task)


def _causes(obstacles: list[TaskNode], stranding: Stranding) -> list[Finding]:
    each = [stranding.faults.get(parent) or stranding.inherited[parent] for parent in obstacles]
    if len(each) == 1:
        return each[0]
    causes = {cause: None for causes in each for cause in causes}
    return sorted(causes, key=lambda cause: (SEVERITIES.index(cause.severity), cause.subject))[:MOST_CAUSES]


@cache
def _fate(rule: TriggerRule, seen: frozenset[Fate], some_succeed: bool) -> Fate | None:
    """What becomes of a task whose blocked parents have these fates. None if it runs."""
    endings = Ending.SUCCESS if some_succeed else Ending.NONE
    for fate in seen:
        endings |= ENDINGS[fate]
    return FATES.get(rule.decide(endings, all_ended=Fate.NEVER_ENDS not in seen))
