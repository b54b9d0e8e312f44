"""What task order allows to overlap within one run."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence

from planner.limits.model import TaskNode

# The exact answer needs memory that grows with the square of a DAG's size.
LARGEST_EXACT_DAG = 2000

Weights = Mapping[TaskNode, float]


def awaited_parents(task: TaskNode) -> Sequence[TaskNode]:
    """The parents that are sure to have ended before the task starts."""
    rule = task.trigger_rule
    if rule.ignores_upstream or (rule.starts_early and len(task.parents) > 1):
        return ()
    return task.parents


def order_of(tasks: list[TaskNode]) -> "ExactOrder | Chains":
    return ExactOrder(tasks) if len(tasks) <= LARGEST_EXACT_DAG else Chains(tasks)


class ExactOrder:
    def __init__(self, tasks: list[TaskNode]) -> None:
        self.tasks = tasks
        self.bit = {task: 1 << index for index, task in enumerate(tasks)}
        self.before: dict[TaskNode, int] = {}
        for task in tasks:
            mask = 0
            for parent in awaited_parents(task):
                mask |= self.bit[parent] | self.before[parent]
            self.before[task] = mask

    def heaviest_overlap(self, weights: Weights) -> list[TaskNode]:
        """The heaviest set of these tasks in which none waits for another. They must come upstream first.

        This is a maximum-weight antichain, found as a flow: each task takes over the slots of tasks
        before it where it can, and the searches for slots that failed mark the cut.
        """
        flow = _HandOver(self)
        for task, weight in weights.items():
            needed = weight
            while needed and (taken := flow.take(task, needed)):
                needed -= taken
            flow.offer(task, weight)
        return [task for task in weights if task in flow.short and flow.givers & self.bit[task]]

    def members(self, mask: int) -> Iterator[TaskNode]:
        while mask:
            index = mask.bit_length() - 1
            mask ^= 1 << index
            yield self.tasks[index]


class _HandOver:
    def __init__(self, order: ExactOrder) -> None:
        self.order = order
        self.spare: dict[TaskNode, float] = {}
        self.given: dict[TaskNode, dict[TaskNode, float]] = {}
        self.with_spare = 0
        self.givers = 0  # Tasks whose slots a search could still win.
        self.short: set[TaskNode] = set()  # Tasks from which no search can succeed.

    def offer(self, task: TaskNode, slots: float) -> None:
        self.spare[task], self.given[task] = slots, {}
        self.with_spare |= self.order.bit[task]
        self.givers |= self.order.bit[task]

    def take(self, task: TaskNode, needed: float) -> float:
        """Find slots for the task, if need be by moving earlier takers on to other givers."""
        displaced_by: dict[TaskNode, tuple[TaskNode, TaskNode] | None] = {task: None}
        takers, unseen = deque([task]), self.givers
        while takers:
            taker = takers.popleft()
            options = self.order.before[taker] & unseen
            if free := options & self.with_spare:
                return self._shift(self.order.tasks[free.bit_length() - 1], taker, displaced_by, needed)
            unseen ^= options
            for giver in self.order.members(options):
                for holder, amount in self.given[giver].items():
                    if amount and holder not in displaced_by:
                        displaced_by[holder] = giver, taker
                        takers.append(holder)
        self.givers = unseen
        self.short.update(displaced_by)
        return 0

    def _shift(
        self,
        giver: TaskNode,
        taker: TaskNode,
        displaced_by: Mapping[TaskNode, tuple[TaskNode, TaskNode] | None],
        needed: float,
    ) -> float:
        amount, moves = min(needed, self.spare[giver]), [(giver, taker, 1)]
        while step := displaced_by[taker]:
            amount = min(amount, self.given[step[0]][taker])
            moves += [(step[0], taker, -1), (*step, 1)]
            taker = step[1]
        for source, target, sign in moves:
            self.given[source][target] = self.given[source].get(target, 0) + sign * amount
        self.spare[giver] -= amount
        if not self.spare[giver]:
            self.with_spare ^= self.order.bit[giver]
        return amount


class Chains:
    """A DAG cut into chains. At most one task of a chain runs at a time, which bounds any overlap."""

    def __init__(self, tasks: list[TaskNode]) -> None:
        self.chain: dict[TaskNode, int] = {}
        children_left = Counter(parent for task in tasks for parent in awaited_parents(task))
        ended: dict[TaskNode, list[int]] = {}  # Chains that a task's children may continue.
        for index, task in enumerate(tasks):
            free: list[int] = []
            for parent in awaited_parents(task):
                children_left[parent] -= 1
                if not children_left[parent]:
                    few, free = sorted((ended.pop(parent), free), key=len)
                    free += few
            lender = next((p for p in awaited_parents(task) if ended.get(p)), None)
            ended[task] = free or [ended[lender].pop() if lender else index]
            self.chain[task] = ended[task][-1]

    def heaviest_overlap(self, weights: Weights) -> list[TaskNode]:
        """Tasks that weigh at least as much as any that can overlap."""
        return list({self.chain[task]: task for task in sorted(weights, key=weights.__getitem__)}.values())


def relatives(task: TaskNode) -> set[TaskNode]:
    """The tasks that never overlap this one within a run: those it waits for, and those that wait for it."""
    after = {task}
    for other in task.dag.tasks:
        if not after.isdisjoint(awaited_parents(other)):
            after.add(other)
    before = {task}
    for other in reversed(task.dag.tasks):
        if other in before:
            before.update(awaited_parents(other))
    return before | after
