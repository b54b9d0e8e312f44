"""What Airflow did differs from what the plan says."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from planner.limits.model import TaskNode
from planner.rules.context import Context
from planner.rules.finding import HOOK, Finding, Fix, fix_tasks, split_paused, who
from planner.wording import shown

RULE = "drift"


class Move(NamedTuple):
    field: str  # pool or queue
    planned: str
    actual: str


def check(context: Context) -> Iterator[Finding]:
    moved: dict[Move, list[TaskNode]] = defaultdict(list)
    for task in context.deployment.drifting:
        if task.drift and task.lane:
            if task.drift.planned_pool:
                moved[Move("pool", task.drift.planned_pool, task.lane.pool.resource)].append(task)
            if task.drift.planned_queue:
                moved[Move("queue", task.drift.planned_queue, task.lane.route.queue)].append(task)
    for move, all_tasks in moved.items():
        for tasks in split_paused(all_tasks):
            yield _moved(move, tasks)

    behind: dict[Finding, list[TaskNode]] = defaultdict(list)
    for task, cause in context.stranding.ran_anyway.items():
        behind[cause].append(task)
    for cause, all_tasks in behind.items():
        for tasks in split_paused(all_tasks):
            reason = f"That is because of a task further up ({cause.rule}: {cause.subject})."
            yield _ran_anyway(tasks, cause, f"upstream, {cause.subject}", reason)


def believe_what_ran(faults: list[Finding]) -> list[Finding]:
    """A task that has been seen to run is taken out of the faults that block it, and is reported as drift."""
    findings = []
    for fault in faults:
        ran = [task for task in fault.tasks if task.ran_although_blocked]
        if not ran or fault.verdict != "blocked":
            findings.append(fault)
            continue
        findings.append(_ran_anyway(ran, fault, fault.subject, fault.message))
        fault.tasks = [task for task in fault.tasks if not task.ran_although_blocked]
        if fault.tasks:
            findings.append(fault)
    return findings


def _moved(move: Move, tasks: list[TaskNode]) -> Finding:
    planned = shown(move.planned)
    actual = shown(move.actual)
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="ok",
        resource=move.actual,
        subject=f"{move.field} {actual} instead of {planned}",
        tasks=tasks,
        message=f"{who(tasks, 'declares', 'declare')} {move.field} {planned}, but the latest attempts had {actual}.",
        consequence=f"Slotwise judges these tasks by {move.field} {actual}. If a hook sets it, changing the "
        f"{move.field} in the DAG has no effect.",
        fixes=[
            Fix(f"Look for a {HOOK} that sets the {move.field}."),
            fix_tasks(f"If {actual} is intended, declare it on the task.", tasks),
        ],
    )


def _ran_anyway(tasks: list[TaskNode], fault: Finding, subject: str, reason: str) -> Finding:
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=fault.resource,
        subject=f"ran despite {fault.rule}, {subject}",
        tasks=tasks,
        message=f"{who(tasks, 'has', 'have')} run, although the plan says that this cannot happen. {reason}",
        consequence="The plan is out of date or incomplete, or Airflow has changed since. Slotwise goes by what "
        "happened, so it does not call these tasks, or those after them, blocked.",
        fixes=[Fix(f"Compare {fault.subject} in the plan with Airflow, and read the sources again.")],
    )
