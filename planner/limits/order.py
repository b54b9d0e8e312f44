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
    if len(tasks) <= LARGEST_EXACT_DAG:
        return ExactOrder(tasks)
    return Chains(tasks)


class ExactOrder:
    """Sets of tasks are bit masks. `before` has, for each task, those that end before it starts."""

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
            while needed:
                taken = flow.take(task, needed)
                if not taken:
                    break
                needed -= taken
            flow.offer(task, weight)
        return [task for task in weights if task in flow.short and flow.givers & self.bit[task]]

    def members(self, mask: int) -> Iterator[TaskNode]:
        while mask:
            index = mask.bit_length() - 1
            mask ^= 1 << index
            yield self.tasks[index]


# A search reaches a task that holds some slots of a giver, which another task (the second of the pair) could use.
Displaced = dict[TaskNode, tuple[TaskNode, TaskNode] | None]


class _HandOver:
    """Slots pass from a task that has ended (the giver) to one that comes after it (the taker)."""

    def __init__(self, order: ExactOrder) -> None:
        self.order = order
        self.spare: dict[TaskNode, float] = {}  # Slots that a giver has not passed on.
        self.given: dict[TaskNode, dict[TaskNode, float]] = {}  # By giver, then by taker.
        self.with_spare = 0
        self.givers = 0  # Tasks whose slots a search could still win.
        self.short: set[TaskNode] = set()  # Tasks from which no search can succeed.

    def offer(self, task: TaskNode, slots: float) -> None:
        self.spare[task] = slots
        self.given[task] = {}
        self.with_spare |= self.order.bit[task]
        self.givers |= self.order.bit[task]

    def take(self, task: TaskNode, needed: float) -> float:
        """Find slots for the task, if need be by moving earlier takers on to other givers."""
        displaced_by: Displaced = {task: None}
        takers = deque([task])
        unseen = self.givers
        while takers:
            taker = takers.popleft()
            options = self.order.before[taker] & unseen
            free = options & self.with_spare
            if free:
                latest = self.order.tasks[free.bit_length() - 1]
                return self._shift(latest, taker, displaced_by, needed)
            unseen ^= options
            for giver in self.order.members(options):
                for holder, amount in self.given[giver].items():
                    if amount and holder not in displaced_by:
                        displaced_by[holder] = giver, taker
                        takers.append(holder)
        self.givers = unseen
        self.short.update(displaced_by)
        return 0

    def _shift(self, giver: TaskNode, taker: TaskNode, displaced_by: Displaced, needed: float) -> float:
        """Give spare slots to the taker, and pass what it held back along the path that the search took."""
        amount = min(needed, self.spare[giver])
        moves = [(giver, taker, 1)]
        step = displaced_by[taker]
        while step:
            old_giver, next_taker = step
            amount = min(amount, self.given[old_giver][taker])
            moves.append((old_giver, taker, -1))
            moves.append((old_giver, next_taker, 1))
            taker = next_taker
            step = displaced_by[taker]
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
        children_left: Counter[TaskNode] = Counter()
        for task in tasks:
            children_left.update(awaited_parents(task))
        ended: dict[TaskNode, list[int]] = {}  # Chains that a task's children may continue.
        for index, task in enumerate(tasks):
            parents = awaited_parents(task)
            free: list[int] = []
            for parent in parents:
                children_left[parent] -= 1
                if not children_left[parent]:
                    free = _joined(ended.pop(parent), free)
            if not free:
                free = [_borrow_chain(parents, ended, new_chain=index)]
            ended[task] = free
            self.chain[task] = free[-1]

    def heaviest_overlap(self, weights: Weights) -> list[TaskNode]:
        """Tasks that weigh at least as much as any that can overlap."""
        heaviest_of_chain = {}
        for task in sorted(weights, key=weights.__getitem__):
            heaviest_of_chain[self.chain[task]] = task
        return list(heaviest_of_chain.values())


def _joined(first: list[int], second: list[int]) -> list[int]:
    """The longer list takes in the shorter, so that a wide DAG is not copied again and again."""
    if len(first) > len(second):
        first += second
        return first
    second += first
    return second


def _borrow_chain(parents: Sequence[TaskNode], ended: dict[TaskNode, list[int]], new_chain: int) -> int:
    for parent in parents:
        if ended.get(parent):
            return ended[parent].pop()
    return new_chain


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
