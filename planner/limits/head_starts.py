"""What is sure about when a task starts within its run, whatever else the deployment is doing."""

from planner.limits.model import SHORTEST_DURATION, DagNode, TaskNode
from planner.limits.order import awaited_parents


def starts_with_its_run(task: TaskNode) -> bool:
    """Nothing comes before it but an empty first task."""
    if not task.parents:
        return True
    is_after_empty_tasks = all(parent.lane is None and not parent.parents for parent in task.parents)
    return is_after_empty_tasks and task.trigger_rule.is_met_by_success


def earliest_starts(dag: DagNode) -> dict[TaskNode, float]:
    """For each task, the fewest seconds from the start of its run until it is ready."""
    starts: dict[TaskNode, float] = {}
    for task in dag.tasks:
        ends = [starts[parent] + _shortest(parent) for parent in awaited_parents(task)]
        starts[task] = max(ends, default=0)
    return starts


def earliest_ends(dag: DagNode) -> dict[TaskNode, float]:
    return {task: start + _shortest(task) for task, start in earliest_starts(dag).items()}


def _shortest(task: TaskNode) -> float:
    if task.lane is None:
        return 0
    duration = task.duration
    if duration is None or task.wait or not duration.p95:
        return SHORTEST_DURATION
    # Twice as far below the median as the p95 is above it. Fewer than one attempt in 1,000 is quicker.
    return max(duration.median * (duration.median / duration.p95) ** 2, SHORTEST_DURATION)


def behind_a_branch(dag: DagNode) -> set[TaskNode]:
    """The tasks that a branch or a short circuit may skip."""
    found = {arm.task for branch in dag.branches for arm in branch.arms}
    if not found:
        return found
    for task in dag.tasks:
        skippable = [parent in found for parent in task.parents]
        if any(skippable) and (task.trigger_rule.skips_on or all(skippable)):
            found.add(task)
    return found


def all_after(tasks: list[TaskNode]) -> set[TaskNode]:
    """These tasks, and those that cannot start in a run until one of them has ended."""
    found = set(tasks)
    for dag in {task.dag for task in tasks}:
        for task in dag.tasks:
            if not found.isdisjoint(awaited_parents(task)):
                found.add(task)
    return found
