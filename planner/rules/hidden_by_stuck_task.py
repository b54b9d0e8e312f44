from collections.abc import Iterator
from dataclasses import replace
from functools import cache, reduce
from operator import and_, attrgetter, or_

from planner.limits.load import grouped
from planner.limits.model import DagNode, TaskNode
from planner.rules.blocked_upstream import fix_the_cause
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, fix_tasks, who
from planner.rules.stranding import Stranding, strand
from planner.wording import count, shown

RULE = "hidden-by-stuck-task"
# Stuck tasks that become ready together form a group. These bounds keep the cost linear, and err towards silence.
MOST_GROUPS = 64
MOST_PARENTS = 1024


def check(context: Context) -> Iterator[Finding]:
    if not context.faults or not context.deployment.scheduler.prefilters_candidates:
        return
    stranding, batch = context.stranding, context.deployment.scheduler.batch()
    stuck = [task for task in stranding.faults if stranding.is_reached(task) and _stays_a_candidate(task)]
    findings = {}
    for dag, own in grouped(stuck, attrgetter("dag")).items():
        places = dag.active_tasks.capacity
        # A full batch makes the scheduler ask again, without the tasks that it has just refused.
        if 0 < places * dag.run_cap < batch and sum(task.width for task in own) >= places:
            if hidden := _hidden(dag, own, context):
                findings[dag] = _finding(dag, hidden, context)
    if findings:
        _add_those_waiting(findings, context)
    yield from findings.values()


def _stays_a_candidate(task: TaskNode) -> bool:
    """A pool of 0 is left out before candidates are ranked. These faults are found only afterwards."""
    if task.lane is None:
        return False
    pool = task.lane.pool
    if pool.capacity == 0:
        return pool.is_missing
    return pool.capacity < task.pool_slots or any(cap.capacity == 0 for cap in task.caps)


def _hidden(dag: DagNode, stuck: list[TaskNode], context: Context) -> dict[TaskNode, TaskNode]:
    """Each hidden task, with the stuck task that takes its last place."""
    priorities, places = context.priorities, dag.active_tasks.capacity
    readiness = _Readiness(dag, sorted(stuck, key=lambda task: -priorities[task]), context.stranding)

    @cache
    def last_place(ended: int, unsuccessful: int) -> TaskNode | None:
        taken = 0
        for task in sorted(readiness.ready(ended, unsuccessful), key=lambda task: -priorities[task]):
            if (taken := taken + task.width) >= places:
                return task
        return None

    sound = (task for task in dag.tasks if task.lane and task not in context.stranding.fates)
    rivals = ((task, last_place(*readiness.before(task))) for task in sound)
    return {task: rival for task, rival in rivals if rival and priorities[rival] > priorities[task]}


class _Readiness:
    """Which stuck tasks are ready by the time that another is. Their parents are the bits of a mask."""

    def __init__(self, dag: DagNode, highest_first: list[TaskNode], stranding: Stranding) -> None:
        self.fates = stranding.fates
        alike = grouped(highest_first, lambda task: (task.trigger_rule, frozenset(self._awaited(task))))
        self.bits: dict[TaskNode, int] = {}
        self.groups: list[tuple[int, list[TaskNode]]] = []
        for (_, parents), group in list(alike.items())[:MOST_GROUPS]:
            if len(parents.union(self.bits)) <= MOST_PARENTS:
                needs = sum(self.bits.setdefault(parent, 1 << len(self.bits)) for parent in parents)
                self.groups.append((needs, group[: int(dag.active_tasks.capacity)]))
        self.lineage: dict[TaskNode, int] = {}
        for task in dag.tasks:
            self.lineage[task] = reduce(or_, (self.lineage[parent] for parent in task.parents), self.bits.get(task, 0))

    def _awaited(self, task: TaskNode) -> list[TaskNode]:
        if task.trigger_rule.ignores_upstream:
            return []
        return [parent for parent in task.parents if self.fates.get(parent) is not Fate.NEVER_ENDS]

    def before(self, task: TaskNode) -> tuple[int, int]:
        """The tasks that have ended when this one is ready, and those of them that its rule needs not to succeed."""
        rule, parents = task.trigger_rule, self._awaited(task)
        if not parents:
            return 0, 0
        ended = reduce(and_ if rule.starts_early else or_, (self.lineage[parent] for parent in parents))
        return ended, sum(self.bits.get(parent, 0) for parent in set(parents)) if not rule.is_met_by_success else 0

    def ready(self, ended: int, unsuccessful: int) -> Iterator[TaskNode]:
        for needs, group in self.groups:
            rule = group[0].trigger_rule
            met = needs & ended & ~(unsuccessful if rule.minds_endings else 0)
            if met == needs or (met and rule.starts_early):
                yield from group


def _finding(dag: DagNode, hidden: dict[TaskNode, TaskNode], context: Context) -> Finding:
    tasks, dag_id = list(hidden), dag.dag_id
    rival = max(hidden.values(), key=context.priorities.__getitem__)
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=dag_id,
        subject=dag.active_tasks.title,
        tasks=tasks,
        message=f"Instances that stay in scheduled, such as those of {rival.name}, can take a run's "
        f"{count(dag.active_tasks.capacity, 'place')} (max_active_tasks) among the scheduler's candidates, "
        f"and hide {who(tasks)} at a lower priority.",
        consequence="The scheduler looks past the stuck instances only when other work fills its batch. "
        "Until then the hidden tasks stay in scheduled, and the tasks that depend on them wait.",
        fixes=[
            *fix_the_cause(context.stranding.faults[rival][0]),
            Fix(f"Raise max_active_tasks of {shown(dag_id)} above the number of stuck instances.", "dag", dag_id),
            fix_tasks(f"Raise the hidden tasks' effective priority above {context.priorities[rival]:,}.", tasks),
        ],
    )


def _add_those_waiting(findings: dict[DagNode, Finding], context: Context) -> None:
    """Suppose that the hidden tasks never end, and see what else is then stranded."""
    origins = {replace(finding, fate=Fate.NEVER_ENDS): finding for finding in findings.values()}
    supposed = strand([*context.faults, *origins], context.deployment.awaited)
    for task, causes in supposed.inherited.items():
        if task not in supposed.faults and task not in context.stranding.fates:
            finding = findings.get(task.dag) or next((origins[cause] for cause in causes if cause in origins), None)
            if finding and finding.paused == task.dag.paused:
                finding.tasks.append(task)
