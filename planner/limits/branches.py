"""Branches and short circuits: which tasks each can skip, and how often."""

from collections import defaultdict

from planner.limits.model import Arm, Branch, DagNode, TaskNode
from planner.plan import schema


def branches_of(dag: DagNode, specs: list[schema.Task]) -> list[Branch]:
    kinds = {spec.task_id: spec.branch for spec in specs if spec.branch}
    rates = {spec.task_id: spec.branch_rate for spec in specs if spec.branch_rate is not None}
    children: dict[TaskNode, list[TaskNode]] = defaultdict(list)
    for task in dag.tasks:
        for parent in dict.fromkeys(task.parents):
            children[parent].append(task)
    branches = []
    for task in dag.tasks:
        kind = kinds.get(task.task_id)
        if kind is None or task.lane is None or not children[task]:
            continue
        if kind == "choose":
            branches.append(_choice(task, children, rates))
        else:
            skipped = _all_after(children[task], children) if kind == "short_circuit" else children[task]
            branches.append(
                _short_circuit(task, skipped, [rates[c.task_id] for c in children[task] if c.task_id in rates])
            )
    return branches


def _all_after(first: list[TaskNode], children: dict[TaskNode, list[TaskNode]]) -> list[TaskNode]:
    """These tasks and all that follow them."""
    found = dict.fromkeys(first)
    unvisited = list(found)
    while unvisited:
        for child in children[unvisited.pop()]:
            if child not in found:
                found[child] = None
                unvisited.append(child)
    return list(found)


def _choice(task: TaskNode, children: dict[TaskNode, list[TaskNode]], rates: dict[str, float]) -> Branch:
    """A child that also follows another child is a join. Airflow does not skip it if that other is chosen."""
    later = set(_all_after([grandchild for child in children[task] for grandchild in children[child]], children))
    heads = [child for child in children[task] if child not in later and not child.is_teardown]
    unrated = [head for head in heads if head.task_id not in rates]
    # Going straight to a join is a choice as well.
    choices = len(unrated) + any(child in later for child in children[task])
    left = max(1 - sum(rates.get(head.task_id, 0) for head in heads), 0)
    arms = [Arm(head, rates.get(head.task_id, left / max(choices, 1)), head.task_id not in rates) for head in heads]
    branch = Branch(task, arms, chooses=True, has_rates=not unrated)
    # With a single child, the only choice is between it and nothing.
    branch.may_take_no_arm = len(heads) < 2 or len(heads) < len(children[task])
    joins = set(children[task]).difference(heads)
    if joins:
        always_taken = set(joins)
        for child in children[task]:
            always_taken.intersection_update(_all_after([child], children))
        branch.skippable_joins = [child for child in children[task] if child in joins and child not in always_taken]
    return branch


def _short_circuit(task: TaskNode, skipped: list[TaskNode], rates: list[float]) -> Branch:
    """Without a rate, it is taken to go on every time."""
    rate = max(rates, default=1)
    return Branch(task, [Arm(other, rate, not rates) for other in skipped if not other.is_teardown], False, bool(rates))
