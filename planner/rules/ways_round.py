"""Whether branches and short circuits can take a run round the tasks that are blocked.

Where there are few choices, every combination is tried. With more that would take too long. So each task gets the set
of outcomes that it can have with every choice left open, and then each choice in turn is fixed both ways. An outcome
that neither way allows is impossible. What is left may hold an outcome too many, but never one too few, so no task that
can run is called blocked.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from planner.limits.model import DagNode, TaskNode
from planner.plan.trigger_rules import TriggerRule
from planner.rules.branch_choices import Case, Switch, every_mix, switches_of
from planner.rules.fates import fate_after, obstacles_to
from planner.rules.finding import Fate

# Choices are fixed until this many tasks and edges have been looked at.
MOST_STEPS = 500_000
MOST_SWITCHES_TRIED_TOGETHER = 8

Outcomes = frozenset[Fate | None]  # None: the task runs.
RUNS: Outcomes = frozenset([None])
SKIPPED: Outcomes = frozenset([Fate.SKIPPED])
NOTHING: Outcomes = frozenset()


@dataclass
class Possible:
    outcomes: dict[TaskNode, Outcomes]
    reached: set[TaskNode]  # Those whose trigger rule can be met.
    run_can_succeed: bool

    def add(self, other: "Possible") -> None:
        for task, outcomes in other.outcomes.items():
            self.outcomes[task] |= outcomes
        self.reached |= other.reached
        self.run_can_succeed |= other.run_can_succeed

    def narrow_to(self, other: "Possible") -> None:
        for task, outcomes in other.outcomes.items():
            self.outcomes[task] &= outcomes
        self.reached &= other.reached
        self.run_can_succeed &= other.run_can_succeed


def possible_in(dag: DagNode, own_fates: Mapping[TaskNode, Fate]) -> Possible:
    """`own_fates` says what becomes of each faulty task, if a run reaches it."""
    run = _Run(dag, own_fates)
    possible = run.given({})
    steps_for_case = sum(1 + len(task.parents) for task in dag.tasks)
    steps = 0
    for cases in run.alternatives():
        steps += steps_for_case * len(cases)
        if steps > MOST_STEPS:
            break
        in_any_case = run.given(cases[0])
        for case in cases[1:]:
            in_any_case.add(run.given(case))
        possible.narrow_to(in_any_case)
    return possible


class _Run:
    def __init__(self, dag: DagNode, own_fates: Mapping[TaskNode, Fate]) -> None:
        self.dag = dag
        self.own_fates = own_fates
        self.by_branch = {branch: switches_of(branch) for branch in dag.branches}
        self.switches = [switch for switches in self.by_branch.values() for switch in switches]
        self.switches_of: dict[TaskNode, list[Switch]] = defaultdict(list)
        for switch in self.switches:
            for task in switch.tasks:
                self.switches_of[task].append(switch)
        self.with_children = {parent for task in dag.tasks if not task.is_teardown for parent in task.parents}

    def alternatives(self) -> Iterator[list[Case]]:
        """Lists of cases, of which at least one holds in any run."""
        for branch, switches in self.by_branch.items():
            if branch.chooses and not branch.may_take_no_arm:
                yield [{arm: True} for arm in switches[: len(branch.arms)]]
        for switch in self.switches:
            yield [{switch: True}, {switch: False}]
        if 1 < len(self.switches) <= MOST_SWITCHES_TRIED_TOGETHER:
            yield every_mix(self.by_branch)

    def given(self, case: Case) -> Possible:
        possible = Possible({}, set(), run_can_succeed=True)
        for task in self.dag.tasks:
            outcomes = self._outcomes(task, case, possible)
            possible.outcomes[task] = outcomes
            if not self._lets_run_succeed(task, outcomes):
                possible.run_can_succeed = False
        return possible

    def _outcomes(self, task: TaskNode, case: Case, possible: Possible) -> Outcomes:
        skipped = NOTHING
        skipped_by = None  # A branch that is sure to skip it, if that branch runs.
        for switch in self.switches_of.get(task, ()):
            branch_outcomes = possible.outcomes[switch.branch]
            if None not in branch_outcomes or case.get(switch):
                continue
            skipped = SKIPPED
            if switch in case:
                if branch_outcomes == RUNS:
                    return SKIPPED
                skipped_by = switch.branch
        combinations = frozenset([NOTHING])
        for parent in task.parents:
            of_parent = possible.outcomes[parent]
            if parent is skipped_by:
                of_parent -= RUNS
            combinations = _with_parent(combinations, of_parent)
        outcomes, is_reached = _by_rule(task.trigger_rule, combinations, self.own_fates.get(task))
        if is_reached:
            possible.reached.add(task)
        if task.ran_although_blocked:
            outcomes |= RUNS
        return outcomes | skipped

    def _lets_run_succeed(self, task: TaskNode, outcomes: Outcomes) -> bool:
        if None in outcomes or Fate.SKIPPED in outcomes:
            return True
        can_end = Fate.FAILED in outcomes or Fate.UPSTREAM_FAILED in outcomes
        return can_end and (task in self.with_children or task.is_teardown)


@cache
def _with_parent(combinations: frozenset[Outcomes], of_parent: Outcomes) -> frozenset[Outcomes]:
    """Each combination is the outcomes that a task's parents can have together."""
    return frozenset(combination | {outcome} for combination in combinations for outcome in of_parent)


@cache
def _by_rule(rule: TriggerRule, combinations: frozenset[Outcomes], own_fate: Fate | None) -> tuple[Outcomes, bool]:
    """The task's outcomes, and whether its trigger rule can be met."""
    outcomes: set[Fate | None] = set()
    is_reached = False
    for combination in combinations:
        seen = frozenset(fate for fate in combination if fate)
        some_run = None in combination
        if seen and obstacles_to(rule, seen, some_run):
            outcomes.add(fate_after(rule, seen, some_run) or Fate.SKIPPED)
            continue
        is_reached = True
        if own_fate and some_run:  # As elsewhere, the tasks that run are taken to succeed.
            outcomes.add(fate_after(rule, seen, some_run) or own_fate)
        else:
            outcomes.add(own_fate)
    return frozenset(outcomes), is_reached
