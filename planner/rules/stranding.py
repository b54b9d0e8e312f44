"""How a task that cannot run strands those after it, by Airflow's trigger rules."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain

from planner.limits.model import DagNode, TaskNode
from planner.rules.fates import fate_after, obstacles_to
from planner.rules.finding import SEVERITIES, Fate, Finding
from planner.rules.ways_round import Possible, possible_in

# Without a bound, many faults joining ahead of many tasks would list every task under every fault.
MOST_CAUSES = 5


@dataclass
class Stranding:
    fates: dict[TaskNode, Fate] = field(default_factory=dict)  # Of every task that cannot run.
    faults: dict[TaskNode, list[Finding]] = field(default_factory=lambda: defaultdict(list))  # Of the task itself.
    inherited: dict[TaskNode, list[Finding]] = field(default_factory=dict)  # From the tasks that it depends on.
    waiting: dict[TaskNode, list[Finding]] = field(default_factory=dict)  # Those stranded through waits_for.
    bypassed: set[TaskNode] = field(default_factory=set)  # Faulty, but their trigger rule keeps them from the fault.
    unless_skipped: dict[TaskNode, list[Finding]] = field(default_factory=dict)  # Stranded only on some branches.
    avoidable: set[TaskNode] = field(default_factory=set)  # Blocked, but a run that skips them can succeed.
    ran_anyway: dict[TaskNode, Finding] = field(default_factory=dict)  # Seen to run, though this should strand them.

    def is_reached(self, task: TaskNode) -> bool:
        """Whether a run gets as far as scheduling this task."""
        return task not in self.inherited and task not in self.bypassed and self.fates.get(task) is not Fate.NO_RUN

    def gets_to_wait(self, task: TaskNode) -> bool:
        """Whether a waiting task starts, so that nothing but its wait stands in its way."""
        if task in self.waiting:
            return self.inherited[task] is self.waiting[task]
        faults = self.faults.get(task, ())
        return self.is_reached(task) and all(fault.waits_in_vain and task not in fault.shut_out for fault in faults)


def fate_of_endless_wait(task: TaskNode) -> Fate:
    if task.wait and task.wait.timeout:
        return Fate.FAILED
    return Fate.NEVER_ENDS


def strand(findings: list[Finding], awaited: Mapping[TaskNode, list[TaskNode]]) -> Stranding:
    if_all_arms_are_taken = _strand(findings, awaited, follows_branches=False)
    if not any(task.dag.branches for task in if_all_arms_are_taken.fates):
        return if_all_arms_are_taken
    stranding = _strand(findings, awaited, follows_branches=True)
    for task, causes in if_all_arms_are_taken.inherited.items():
        if task not in stranding.fates:
            stranding.unless_skipped[task] = causes
    return stranding


def _strand(findings: list[Finding], awaited: Mapping[TaskNode, list[TaskNode]], follows_branches: bool) -> Stranding:
    stranding = _of_faulty_tasks(findings)
    fates = stranding.fates
    waiters_for: dict[DagNode, list[TaskNode]] = defaultdict(list)
    for waiter, work in awaited.items():
        waiters_for[work[0].dag].append(waiter)
    unsettled = dict.fromkeys(task.dag for task in stranding.faults)  # An ordered set.
    while unsettled:
        dag, _ = unsettled.popitem()
        for task in dag.tasks:
            if task.parents and fates.get(task) is not Fate.NO_RUN:
                _inherit(task, stranding)
                _bypass(task, stranding)
        if follows_branches and dag.branches:
            _free_by_branches(dag, stranding)
        for waiter in waiters_for[dag]:
            if _strand_waiter(waiter, awaited[waiter], stranding):
                unsettled[waiter.dag] = None
    return stranding


def _of_faulty_tasks(findings: list[Finding]) -> Stranding:
    stranding = Stranding()
    for fate in Fate:  # In order, so that a task with several faults gets the first fate.
        for finding in findings:
            if finding.fate is fate and not finding.waits_in_vain:
                for task in finding.tasks:
                    stranding.faults[task].append(finding)
                    stranding.fates.setdefault(task, fate)
    for finding in findings:  # A task meets any other fault before it gets to wait.
        if finding.fate and finding.waits_in_vain:
            for task in finding.tasks:
                stranding.faults[task].append(finding)
                stranding.fates.setdefault(task, finding.other_fates.get(task, finding.fate))
    return stranding


def _strand_waiter(waiter: TaskNode, work: list[TaskNode], stranding: Stranding) -> bool:
    """Strand it if what it waits for never succeeds. Returns whether that is news."""
    if waiter in stranding.fates:
        return False
    wait, fates = waiter.wait, stranding.fates
    assert wait
    obstacles = [task for task in work if task in fates]
    if wait.is_for_whole_run:
        obstacles = [task for task in obstacles if task not in stranding.avoidable]
        obstacles = _failing_the_run(obstacles, work, fates)
    endless = [task for task in obstacles if _is_endless(task, fates[task])]
    if wait.if_it_fails == "proceed":
        obstacles = endless
    if not obstacles:
        return False
    causes = list(_causes(obstacles, stranding))
    if waiter.ran_although_blocked:
        stranding.ran_anyway[waiter] = causes[0]
        return False
    # A run has not failed until all of it has ended. Among tasks, one that fails is enough.
    sees_a_failure = not endless if wait.is_for_whole_run else len(endless) < len(obstacles)
    if sees_a_failure and wait.if_it_fails == "fail":
        fates[waiter] = Fate.FAILED
    else:
        fates[waiter] = fate_of_endless_wait(waiter)
    stranding.inherited[waiter] = causes
    stranding.waiting[waiter] = causes
    return True


def _is_endless(task: TaskNode, fate: Fate) -> bool:
    return fate is Fate.NO_RUN or (fate is Fate.NEVER_ENDS and not task.dag.timeout)


def _failing_the_run(blocked: list[TaskNode], run: list[TaskNode], fates: dict[TaskNode, Fate]) -> list[TaskNode]:
    """A whole run still succeeds if it ends and its last tasks do not fail."""
    if not blocked:
        return blocked
    with_children: set[TaskNode] = set()
    for task in run:
        if not task.is_teardown:
            with_children.update(task.parents)
    obstacles = []
    for task in blocked:
        never_ends = fates[task] in (Fate.NEVER_ENDS, Fate.NO_RUN)
        is_last = task not in with_children and not task.is_teardown
        if never_ends or (is_last and fates[task] in (Fate.FAILED, Fate.UPSTREAM_FAILED)):
            obstacles.append(task)
    return obstacles


def _inherit(task: TaskNode, stranding: Stranding) -> None:
    """Strand the task if its trigger rule cannot be met, however the parents that can run end."""
    fates = stranding.fates
    blocked = [parent for parent in task.parents if parent in fates]
    if not blocked:
        return
    seen = frozenset(fates[parent] for parent in blocked)
    some_can_run = len(blocked) < len(task.parents)
    obstacles = obstacles_to(task.trigger_rule, seen, some_can_run)
    if not obstacles:
        return
    causes = _causes([parent for parent in blocked if fates[parent] in obstacles], stranding)
    if task.ran_although_blocked:
        stranding.ran_anyway[task] = causes[0]
    else:
        fates[task] = fate_after(task.trigger_rule, seen, some_can_run) or Fate.SKIPPED
        stranding.inherited[task] = causes


def _free_by_branches(dag: DagNode, stranding: Stranding) -> None:
    """Take back what was inherited by the tasks that a run reaches if its branches go another way."""
    own_fates = {}
    for task in dag.tasks:
        if task in stranding.faults:
            fault = stranding.faults[task][0]
            assert fault.fate
            own_fates[task] = fault.other_fates.get(task, fault.fate)
        elif task in stranding.waiting:
            own_fates[task] = fate_of_endless_wait(task)
    if Fate.NO_RUN in own_fates.values():
        return
    possible = possible_in(dag, own_fates)
    for task in dag.tasks:
        if task in possible.reached and task.parents and not task.wait:
            stranding.ran_anyway.pop(task, None)
        if task in possible.reached and task in stranding.inherited and task not in stranding.waiting:
            del stranding.inherited[task]
            del stranding.fates[task]
            if task in own_fates:
                stranding.fates[task] = own_fates[task]
                _bypass(task, stranding)
    _note_left_waiting(dag, possible, stranding)
    stranding.avoidable.difference_update(dag.tasks)
    if possible.run_can_succeed:
        stranding.avoidable.update(task for task in dag.tasks if task in stranding.fates)


def _note_left_waiting(dag: DagNode, possible: Possible, stranding: Stranding) -> None:
    """A task that runs when every arm is taken can still be left with a stuck parent, if the others are skipped."""
    for task in dag.tasks:
        stranding.unless_skipped.pop(task, None)
        if task in stranding.fates or Fate.NEVER_ENDS not in possible.outcomes[task]:
            continue
        causes: dict[Finding, None] = {}
        for parent in task.parents:
            if parent in stranding.fates:
                causes.update(dict.fromkeys(_causes([parent], stranding)))
            else:
                causes.update(dict.fromkeys(stranding.unless_skipped.get(parent, ())))
        if causes:
            stranding.unless_skipped[task] = list(causes)[:MOST_CAUSES]


def _bypass(task: TaskNode, stranding: Stranding) -> None:
    """A faulty task never meets its fault if its trigger rule is unmet when the parents that can run succeed."""
    fates = stranding.fates
    if task not in stranding.faults or task in stranding.inherited or task.trigger_rule.is_met_by_success:
        return
    if all(parent in fates for parent in task.parents):
        return
    seen = frozenset(fates[parent] for parent in task.parents if parent in fates)
    fate = fate_after(task.trigger_rule, seen, some_succeed=True)
    if fate:
        fates[task] = fate
        stranding.bypassed.add(task)


def _causes(obstacles: list[TaskNode], stranding: Stranding) -> list[Finding]:
    of_each = [stranding.faults.get(task) or stranding.inherited[task] for task in obstacles]
    if len(of_each) == 1:
        return of_each[0]
    causes = dict.fromkeys(chain.from_iterable(of_each))
    return sorted(causes, key=lambda cause: (SEVERITIES.index(cause.severity), cause.subject))[:MOST_CAUSES]
