"""Blocked tasks that get far enough to take slots, and then keep them."""

from enum import Enum
from typing import NamedTuple

from planner.limits.limit import Limit, State
from planner.limits.model import TaskNode
from planner.plan.schedule import DAY
from planner.rules import exceeds_budget, missing_requirement
from planner.rules.context import Context
from planner.rules.fates import obstacles_to
from planner.rules.finding import Fate, Finding
from planner.rules.stranding import Stranding

FOR_EVER = 3660 * DAY  # Long enough for any schedule to use up its max_active_runs.
FAILS_AT_ONCE = (missing_requirement.RULE, exceeds_budget.RULE)


class Why(Enum):
    NO_WORKER = 1
    NO_TRIGGERER = 2
    ENDLESS_WAIT = 3


class Holder(NamedTuple):
    task: TaskNode
    why: Why
    seconds: float  # In each run.
    cause: Finding

    def holds(self, limit: Limit) -> bool:
        if self.why is Why.NO_WORKER:
            return State.QUEUED in limit.held_in
        return self.task.keeps(limit)


def stuck_holders(context: Context) -> dict[TaskNode, Holder]:
    stranding = context.stranding
    holders = {}
    for task, fate in stranding.fates.items():
        if task.lane is None or fate is Fate.NO_RUN:
            continue
        if not task.lane.worker_claim.fits:
            if fate is Fate.FAILED and stranding.is_reached(task):
                seconds = context.deployment.scheduler.queued_timeout.fails_after
                holders[task] = Holder(task, Why.NO_WORKER, seconds, stranding.faults[task][0])
        elif (task.defers or task.wait) and _starts(task, stranding):
            holder = _while_waiting(task, fate, context)
            if holder:
                holders[task] = holder
    return holders


def _starts(task: TaskNode, stranding: Stranding) -> bool:
    if task in stranding.bypassed or not all(claim.fits for claim in task.admission_claims):
        return False
    if any(task in fault.shut_out for fault in stranding.faults.get(task, ())):
        return False
    if task not in stranding.waiting:
        return task not in stranding.inherited
    blocked = [stranding.fates[parent] for parent in task.parents if parent in stranding.fates]
    return not blocked or not obstacles_to(task.trigger_rule, frozenset(blocked), len(blocked) < len(task.parents))


def _while_waiting(task: TaskNode, fate: Fate, context: Context) -> Holder | None:
    stranding = context.stranding
    causes = stranding.faults.get(task) or stranding.inherited[task]
    if any(fault.rule in FAILS_AT_ONCE for fault in stranding.faults.get(task, ())):
        return None
    timeout = task.wait.timeout if task.wait else None
    if task.triggerers and not task.triggerers.capacity:
        return Holder(task, Why.NO_TRIGGERER, timeout or FOR_EVER, causes[0])
    if task.wait and (fate is Fate.NEVER_ENDS or timeout):
        return Holder(task, Why.ENDLESS_WAIT, timeout or FOR_EVER, causes[0])
    if task.wait and task.wait.work:  # It fails with that work, which mostly takes until Airflow gives up on `queued`.
        return Holder(task, Why.ENDLESS_WAIT, context.deployment.scheduler.queued_timeout.fails_after, causes[0])
    return None
