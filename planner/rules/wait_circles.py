"""Tasks that wait for each other in a circle. Part of wait-deadlock."""

from collections.abc import Iterator
from functools import cache

from planner.limits.awaited_dates import IN_STEP
from planner.limits.circles import Graph, circles_in
from planner.limits.head_starts import behind_a_branch
from planner.limits.model import TaskNode
from planner.limits.order import awaited_parents
from planner.plan.trigger_rules import Ending
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, PlanPart
from planner.rules.stranding import fate_of_endless_wait
from planner.wording import listing

RULE = "wait-deadlock"


def circles_of_waits(awaited: Graph) -> list[list[TaskNode]]:
    """Through these waits and the order of tasks within each run."""
    graph: dict[TaskNode, list[TaskNode]] = {}
    awaited_dags = {work[0].dag for work in awaited.values()}
    for dag in dict.fromkeys(waiter.dag for waiter in awaited):
        if dag in awaited_dags:
            for task in dag.tasks:
                graph[task] = [*awaited_parents(task), *awaited.get(task, ())]
    return circles_in(graph)


def waits_for_earlier_runs(awaited: Graph) -> set[TaskNode]:
    """Those that only seem to close a circle, since each turn of it leads further into the past."""
    if not any(waiter.wait and waiter.wait.delta for waiter in awaited):
        return set()
    found: set[TaskNode] = set()
    for circle in circles_of_waits(awaited):
        deltas = {task: task.wait.delta or 0 for task in circle if task.wait and task in awaited}
        if min(deltas.values()) >= 0:
            found.update(task for task, delta in deltas.items() if delta > 0)
    return found


def certain_circles(context: Context) -> Iterator[Finding]:
    deltas = _known_deltas(context)
    awaited = context.deployment.awaited
    skippable = cache(behind_a_branch)
    for loose in circles_of_waits({waiter: awaited[waiter] for waiter in deltas}):
        circles = [loose]
        if not _comes_back_to_the_same_run(loose, deltas):
            circles = circles_of_waits({task: awaited[task] for task in loose if deltas.get(task) == 0})
        for circle in circles:
            can_be_skipped = any(task in skippable(task.dag) for task in circle)
            is_blocked_anyway = any(task in context.stranding.fates for task in circle)
            if not can_be_skipped and not is_blocked_anyway and not _is_broken_by_a_timeout(circle):
                yield _certain_finding(circle)


def _known_deltas(context: Context) -> dict[TaskNode, float]:
    deltas = {}
    for waiter in context.deployment.awaited:
        wait = waiter.wait
        if wait is None or wait.starts_the_run or wait.date_is_unknown or waiter.dag.paused:
            continue
        if wait.delta is not None:
            deltas[waiter] = wait.delta
        elif context.awaited_dates.of(waiter) is IN_STEP:
            deltas[waiter] = 0
    return deltas


def _comes_back_to_the_same_run(circle: list[TaskNode], deltas: dict[TaskNode, float]) -> bool:
    """Whether the deltas add up to nothing, along every way round."""
    members = set(circle)
    dates = {circle[0]: 0.0}
    unvisited = [circle[0]]
    while unvisited:
        task = unvisited.pop()
        steps = [(parent, dates[task]) for parent in awaited_parents(task)]
        if task in deltas and task.wait:
            steps += [(other, dates[task] - deltas[task]) for other in task.wait.work]
        for other, date in steps:
            if other not in members:
                continue
            if other not in dates:
                dates[other] = date
                unvisited.append(other)
            elif dates[other] != date:
                return False
    return True


def _is_broken_by_a_timeout(circle: list[TaskNode]) -> bool:
    """Once one task has failed, another may go on regardless."""
    can_time_out = any(task.dag.timeout or (task.wait and task.wait.timeout) for task in circle)
    return can_time_out and any(map(_goes_on_after_a_failure, circle))


def _goes_on_after_a_failure(task: TaskNode) -> bool:
    if task.wait and task.wait.if_it_fails == "proceed":
        return True
    return bool(task.parents) and not task.trigger_rule.fails_on & Ending.FAILED


def _certain_finding(circle: list[TaskNode]) -> Finding:
    finding = circle_finding(circle)
    finding.severity = "error"
    finding.verdict = "blocked"
    finding.fate = Fate.NEVER_ENDS
    finding.waits_in_vain = True
    finding.other_fates = {task: fate_of_endless_wait(task) for task in circle}
    for task in circle:
        # The first to time out fails those that are waiting for it.
        if task.wait and task.wait.if_it_fails == "fail" and Fate.FAILED in finding.other_fates.values():
            finding.other_fates[task] = Fate.FAILED
    finding.consequence = "Every run meets this, and none of these tasks ever succeeds."
    return finding


def circle_finding(tasks: list[TaskNode]) -> Finding:
    waiter = min(task.name for task in tasks if task.wait)
    if len(tasks) == 1:
        message = f"{waiter} waits for itself."
    else:
        message = f"{listing([task.name for task in tasks], most=6)} wait for each other in a circle."
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=waiter,
        subject=f"a circular wait through {waiter}",
        tasks=tasks,
        message=message,
        consequence="The wait never ends and downstream tasks never start, unless a sensor looks at an earlier run.",
        fixes=[Fix(f"Change what {waiter} waits for.", PlanPart.TASK, waiter)],
    )
