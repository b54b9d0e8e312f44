"""What can overlap within one run of a DAG whose branches each take one arm."""

from planner.limits.arms import Arms
from planner.limits.model import TaskNode
from planner.limits.order import ExactOrder, Weights

# After this many searches, the arms that are left count as running together.
MOST_SEARCHES = 100
DEEPEST_CHOICE = 50

Choice = list[list[TaskNode]]  # The tasks on each arm.


class ArmOverlap:
    def __init__(self, order: ExactOrder, arms: Arms) -> None:
        self.order = order
        self.arms = arms
        self._searches_left = 0

    def heaviest_overlap(self, weights: Weights) -> list[TaskNode]:
        """As `ExactOrder.heaviest_overlap`, with no two tasks from different arms of one choice."""
        self._searches_left = MOST_SEARCHES
        weights = dict(weights)
        tangled = self._settle_choices(list(weights), 0, weights)
        return self._search(weights, tangled)

    def _settle_choices(self, tasks: list[TaskNode], depth: int, weights: dict[TaskNode, float]) -> list[Choice]:
        """Keep only the heaviest arm of each choice for which that is sure to be best. Gives the other choices."""
        if depth > DEEPEST_CHOICE:
            return []
        tangled: list[Choice] = []
        _, by_arm = self.arms.split(tasks, depth)
        for by_head in by_arm.values():
            arms = list(by_head.values())
            inner = []
            for arm in arms:
                inner += self._settle_choices(arm, depth + 1, weights)
            arms = [[task for task in arm if task in weights] for arm in arms]
            if len(arms) == 1:
                tangled += inner
            elif inner or not self._look_alike_from_outside(arms, weights):
                tangled += [arms, *inner]
            else:
                self._keep_heaviest(arms, weights)
        return tangled

    def _look_alike_from_outside(self, arms: Choice, weights: Weights) -> bool:
        """Whether every other task comes before all of these, or after all, or can overlap all."""
        order = self.order
        members = [task for arm in arms for task in arm]
        inside = sum(order.bit[task] for task in members)
        outside = 0
        for task in weights:
            if not order.bit[task] & inside:
                outside |= order.bit[task]
                if order.before[task] & inside not in (0, inside):
                    return False
        return len({order.before[task] & outside for task in members}) == 1

    def _keep_heaviest(self, arms: Choice, weights: dict[TaskNode, float]) -> None:
        def peak(arm: list[TaskNode]) -> float:
            return _total(self.order.heaviest_overlap({task: weights[task] for task in arm}), weights)

        heaviest = max(arms, key=peak)
        for arm in arms:
            if arm is not heaviest:
                for task in arm:
                    del weights[task]

    def _search(self, weights: Weights, choices: list[Choice]) -> list[TaskNode]:
        """If the heaviest overlap uses two arms of a choice, try each of its arms alone."""
        overlap = self.order.heaviest_overlap(weights)
        members = set(overlap)
        for arms in choices:
            arms_used = sum(not members.isdisjoint(arm) for arm in arms)
            if arms_used > 1 and len(arms) <= self._searches_left:
                self._searches_left -= len(arms)
                tries = [self._search(_with_only(arm, arms, weights), choices) for arm in arms]
                return max(tries, key=lambda tasks: _total(tasks, weights))
        return overlap


def _with_only(taken: list[TaskNode], arms: Choice, weights: Weights) -> Weights:
    skipped = {task for arm in arms if arm is not taken for task in arm}
    return {task: weight for task, weight in weights.items() if task not in skipped}


def _total(tasks: list[TaskNode], weights: Weights) -> float:
    return sum(weights[task] for task in tasks)
