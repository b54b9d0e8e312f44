"""Which arm of which branch each task is on, and how often it runs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from planner.limits.model import Branch, DagNode, TaskNode
from planner.plan.trigger_rules import Ending

ROUNDING = 0.02  # Learnt rates need not add up to exactly 1.


class Turn(NamedTuple):
    """One arm of a choice."""

    branch: Branch
    head: TaskNode


Path = tuple[Turn, ...]  # The arms that a run must take to reach a task, the outermost first.
ByArm = dict[Branch, dict[TaskNode, list[TaskNode]]]  # Tasks by choice, and then by the head of their arm.


def _takes_one_arm(branch: Branch) -> bool:
    return branch.chooses and sum(arm.rate for arm in branch.arms) <= 1 + ROUNDING


def _is_skipped_with_any_parent(task: TaskNode) -> bool:
    return bool(task.trigger_rule.skips_on & Ending.SKIPPED)


def _is_skipped_with_its_parents(task: TaskNode) -> bool:
    return _is_skipped_with_any_parent(task) or bool(task.trigger_rule.needs_one)


class Arms:
    def __init__(self, dag: DagNode) -> None:
        self.dag = dag
        turns = {}
        for branch in dag.branches:
            if _takes_one_arm(branch):
                turns.update({arm.task: Turn(branch, arm.task) for arm in branch.arms})
        self.paths: dict[TaskNode, Path] = {}
        for task in dag.tasks:
            self.paths[task] = self._path(task, turns.get(task))

    def _path(self, task: TaskNode, turn: Turn | None) -> Path:
        if turn:
            to_branch = self.paths[turn.branch.task]
            if not to_branch or _is_skipped_with_its_parents(task):
                return *to_branch, turn
        if not task.parents or not _is_skipped_with_its_parents(task):
            return ()
        of_parents = [self.paths[parent] for parent in task.parents]
        if _is_skipped_with_any_parent(task):
            return max(of_parents, key=len)
        shared = []
        for turns in zip(*of_parents, strict=False):
            if len(set(turns)) > 1:
                break
            shared.append(turns[0])
        return tuple(shared)

    def split(self, tasks: Iterable[TaskNode], depth: int) -> tuple[list[TaskNode], ByArm]:
        """Those that are within only `depth` choices, and the others by the next choice on their path."""
        outside = []
        by_arm: ByArm = defaultdict(lambda: defaultdict(list))
        for task in tasks:
            path = self.paths[task]
            if len(path) > depth:
                by_arm[path[depth].branch][path[depth].head].append(task)
            else:
                outside.append(task)
        return outside, by_arm

    def mean_end(self, tasks: Iterable[TaskNode], mean_ends: Mapping[TaskNode, float], depth: int = 0) -> float:
        """When the last of these tasks ends, on average. Each arm adds its part, since a run takes only one."""
        outside, by_arm = self.split(tasks, depth)
        ends = [mean_ends[task] for task in outside]
        for branch, arms in by_arm.items():
            start = mean_ends[branch.task]
            ends.append(start + sum(self.mean_end(arm, mean_ends, depth + 1) - start for arm in arms.values()))
        return max(ends, default=0)

    def least_shares(self, work: Callable[[TaskNode], float]) -> dict[TaskNode, float]:
        """The share of runs in which each task runs. A branch with no rates goes the way that has least work."""
        work_on_arm: dict[TaskNode, float] = defaultdict(float)
        for task, path in self.paths.items():
            for turn in path:
                work_on_arm[turn.head] += work(task)
        rates: dict[TaskNode, list[tuple[TaskNode, float]]] = defaultdict(list)  # With the branch that decides.
        for branch in self.dag.branches:
            for task, rate in _least_rates(branch, work_on_arm).items():
                rates[task].append((branch.task, rate))
        shares: dict[TaskNode, float] = {}
        for task in self.dag.tasks:
            share = self._share_by_trigger_rule(task, shares)
            for decider, rate in rates[task]:
                not_skipped = shares[decider] * rate
                if not _is_skipped_with_its_parents(task):
                    not_skipped += 1 - shares[decider]
                share = min(share, not_skipped)
            shares[task] = share
        return shares

    def _share_by_trigger_rule(self, task: TaskNode, shares: dict[TaskNode, float]) -> float:
        if not task.parents or not _is_skipped_with_its_parents(task):
            return 1
        of_parents = [shares[parent] for parent in task.parents]
        if _is_skipped_with_any_parent(task):
            return min(of_parents)
        path = self.paths[task]
        of_its_arm = shares.get(path[-1].head, 1) if path else 1
        return min(sum(of_parents), of_its_arm)


def _least_rates(branch: Branch, work_on_arm: Mapping[TaskNode, float]) -> dict[TaskNode, float]:
    rates = {arm.task: arm.rate for arm in branch.arms}
    assumed = [arm.task for arm in branch.arms if arm.is_assumed]
    left = sum(rates[task] for task in assumed)
    rates.update(dict.fromkeys(assumed, 0))
    if assumed and not branch.may_take_no_arm:
        rates[min(assumed, key=work_on_arm.__getitem__)] = left
    return rates
