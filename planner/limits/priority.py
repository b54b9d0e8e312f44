"""Effective priority: a task's own weight plus those of its distinct descendants or ancestors."""

from collections import defaultdict

from planner.limits.model import DagNode, TaskNode


class Priorities(dict[TaskNode, int]):
    """Worked out a DAG at a time, on first use."""

    def __missing__(self, task: TaskNode) -> int:
        self.update(_of_dag(task.dag))
        return self[task]


def _of_dag(dag: DagNode) -> dict[TaskNode, int]:
    found = {task: task.priority_weight for task in dag.tasks}
    rules = {task.weight_rule for task in dag.tasks}
    children: dict[TaskNode, list[TaskNode]] = {task: [] for task in dag.tasks}
    for task in dag.tasks:
        for parent in task.parents:
            children[parent].append(task)
    parents = {task: task.parents for task in dag.tasks}
    for rule, order, relatives, readers in (
        ("downstream", dag.tasks[::-1], children, parents),
        ("upstream", dag.tasks, parents, children),
    ):
        if rule in rules:
            totals = _closure_weights(order, relatives, readers)
            found.update((task, totals[task]) for task in order if task.weight_rule == rule)
    return found


def _closure_weights(
    order: list[TaskNode], relatives: dict[TaskNode, list[TaskNode]], readers: dict[TaskNode, list[TaskNode]]
) -> dict[TaskNode, int]:
    """Closures are bit sets, dropped once their last reader is done."""
    with_weight: dict[int, int] = defaultdict(int)
    closures: dict[TaskNode, int] = {}
    unread = {task: len(own) for task, own in readers.items()}
    totals: dict[TaskNode, int] = {}
    for index, task in enumerate(order):
        closure, own = 1 << index, relatives[task]
        with_weight[task.priority_weight] |= closure
        for other in own:
            closure |= closures[other]
            unread[other] -= 1
            if not unread[other]:
                del closures[other]
        if unread[task]:
            closures[task] = closure
        if len(own) < 2:
            totals[task] = task.priority_weight + sum(totals[other] for other in own)
        else:
            totals[task] = sum(weight * (closure & tasks).bit_count() for weight, tasks in with_weight.items())
    return totals
