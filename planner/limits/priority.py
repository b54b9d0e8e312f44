"""Effective priority: a task's own weight plus those of its distinct descendants or ancestors."""

from collections import defaultdict

from planner.limits.model import DagNode, TaskNode

Neighbours = dict[TaskNode, list[TaskNode]]


class Priorities(dict[TaskNode, int]):
    """Worked out a DAG at a time, on first use."""

    def __missing__(self, task: TaskNode) -> int:
        self.update(_of_dag(task.dag))
        return self[task]


def _of_dag(dag: DagNode) -> dict[TaskNode, int]:
    parents = {task: task.parents for task in dag.tasks}
    children: Neighbours = {task: [] for task in dag.tasks}
    for task in dag.tasks:
        for parent in task.parents:
            children[parent].append(task)
    rules = {task.weight_rule for task in dag.tasks}
    totals_by_rule = {}
    if "downstream" in rules:
        totals_by_rule["downstream"] = _total_weights(dag.tasks[::-1], children, parents)
    if "upstream" in rules:
        totals_by_rule["upstream"] = _total_weights(dag.tasks, parents, children)
    priorities = {}
    for task in dag.tasks:
        if task.weight_rule in totals_by_rule:
            priorities[task] = totals_by_rule[task.weight_rule][task]
        else:
            priorities[task] = task.priority_weight
    return priorities


def _total_weights(order: list[TaskNode], counts: Neighbours, counted_by: Neighbours) -> dict[TaskNode, int]:
    """Each task's weight, plus that of every task that it reaches through `counts`. Those come earlier in `order`.

    What a task reaches is a bit set. To save memory, it is dropped once no task is left to count it.
    """
    tasks_by_weight: dict[int, int] = defaultdict(int)
    reached_by: dict[TaskNode, int] = {}
    uses_left = {task: len(others) for task, others in counted_by.items()}
    totals: dict[TaskNode, int] = {}
    for index, task in enumerate(order):
        reached = 1 << index
        tasks_by_weight[task.priority_weight] |= reached
        neighbours = counts[task]
        for other in neighbours:
            reached |= reached_by[other]
            uses_left[other] -= 1
            if not uses_left[other]:
                del reached_by[other]
        if uses_left[task]:
            reached_by[task] = reached
        if len(neighbours) < 2:  # No task can be reached by two paths.
            totals[task] = task.priority_weight + sum(totals[other] for other in neighbours)
        else:
            totals[task] = sum(weight * (reached & tasks).bit_count() for weight, tasks in tasks_by_weight.items())
    return totals
