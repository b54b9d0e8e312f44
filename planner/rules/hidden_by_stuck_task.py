"""From Airflow 3.2, tasks stuck in `scheduled` can be the only ones of their run that the scheduler looks at."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from planner.limits.load import by_dag, grouped
from planner.limits.model import DagNode, TaskNode
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, PlanPart, fix_first, fix_tasks, who
from planner.rules.stranding import Stranding
from planner.wording import count, shown

RULE = "hidden-by-stuck-task"
# Stuck tasks that become ready together form a group. These bounds keep the cost linear, and err towards silence.
MOST_GROUPS = 64
MOST_PARENTS = 1024


def check(context: Context) -> Iterator[Finding]:
    scheduler = context.deployment.scheduler
    if not context.faults or not scheduler.prefilters_candidates:
        return
    stranding = context.stranding
    batch = scheduler.batch()
    all_stuck = [task for task in stranding.faults if stranding.is_reached(task) and _stays_a_candidate(task)]
    findings = {}
    for dag, stuck in by_dag(all_stuck).items():
        places = dag.active_tasks.capacity
        # A full batch makes the scheduler ask again, without the tasks that it has just refused.
        if not 0 < places * dag.run_cap < batch:
            continue
        if sum(task.width for task in stuck) < places:
            continue
        hidden = _hidden(dag, stuck, context)
        if hidden:
            findings[dag] = _finding(dag, hidden, context)
    if findings:
        _add_downstream_tasks(findings, context)
    yield from findings.values()


def _stays_a_candidate(task: TaskNode) -> bool:
    """A pool of 0 is left out before candidates are ranked. These faults are found only afterwards."""
    if task.lane is None:
        return False
    pool = task.lane.pool
    if pool.capacity == 0:
        return pool.is_missing
    return pool.capacity < task.pool_slots or any(cap.capacity == 0 for cap in task.caps)


class _Progress(NamedTuple):
    """How far a run has got, as bit masks of the stuck tasks' parents."""

    ended: int
    unsuccessful: int


def _hidden(dag: DagNode, stuck: list[TaskNode], context: Context) -> dict[TaskNode, TaskNode]:
    """Each hidden task, with the stuck task that takes the last place ahead of it."""
    priority = context.priorities.__getitem__
    readiness = _Readiness(dag, sorted(stuck, key=priority, reverse=True), context.stranding)

    @cache
    def in_last_place(progress: _Progress) -> TaskNode | None:
        taken = 0
        for task in sorted(readiness.ready_at(progress), key=priority, reverse=True):
            taken += task.width
            if taken >= dag.active_tasks.capacity:
                return task
        return None

    hidden = {}
    for task in context.tasks_that_can_run(dag):
        if task.lane:
            rival = in_last_place(readiness.progress_before(task))
            if rival and priority(rival) > priority(task):
                hidden[task] = rival
    return hidden


class _Readiness:
    """Which stuck tasks are ready by the time that another task is."""

    def __init__(self, dag: DagNode, highest_first: list[TaskNode], stranding: Stranding) -> None:
        self.fates = stranding.fates
        self.bits: dict[TaskNode, int] = {}  # One for each parent of a stuck task.
        self.groups: list[tuple[int, list[TaskNode]]] = []  # Stuck tasks, after the mask of their parents.
        alike = grouped(highest_first, lambda task: (task.trigger_rule, frozenset(self._awaited(task))))
        for (_, parents), tasks in list(alike.items())[:MOST_GROUPS]:
            if len(parents.union(self.bits)) > MOST_PARENTS:
                continue
            mask = 0
            for parent in parents:
                mask |= self.bits.setdefault(parent, 1 << len(self.bits))
            self.groups.append((mask, tasks[: int(dag.active_tasks.capacity)]))
        self.lineage: dict[TaskNode, int] = {}  # The bits of a task and of all its ancestors.
        for task in dag.tasks:
            mask = self.bits.get(task, 0)
            for parent in task.parents:
                mask |= self.lineage[parent]
            self.lineage[task] = mask

    def _awaited(self, task: TaskNode) -> list[TaskNode]:
        if task.trigger_rule.ignores_upstream:
            return []
        return [parent for parent in task.parents if self.fates.get(parent) is not Fate.NEVER_ENDS]

    def progress_before(self, task: TaskNode) -> _Progress:
        """The tasks that have ended when this one is ready, and those of them that its rule needs not to succeed."""
        rule = task.trigger_rule
        parents = self._awaited(task)
        if not parents:
            return _Progress(0, 0)
        ended = self.lineage[parents[0]]
        for parent in parents:
            if rule.starts_early:  # Any one parent is enough, so only what they all follow is sure to have ended.
                ended &= self.lineage[parent]
            else:
                ended |= self.lineage[parent]
        unsuccessful = 0
        if not rule.is_met_by_success:
            for parent in parents:
                unsuccessful |= self.bits.get(parent, 0)
        return _Progress(ended, unsuccessful)

    def ready_at(self, progress: _Progress) -> Iterator[TaskNode]:
        for parents, tasks in self.groups:
            rule = tasks[0].trigger_rule
            met = parents & progress.ended
            if rule.minds_endings:
                met &= ~progress.unsuccessful
            if met == parents or (met and rule.starts_early):
                yield from tasks


def _finding(dag: DagNode, hidden: dict[TaskNode, TaskNode], context: Context) -> Finding:
    tasks = list(hidden)
    rival = max(hidden.values(), key=context.priorities.__getitem__)
    limit = dag.active_tasks
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=dag.dag_id,
        subject=limit.title,
        tasks=tasks,
        message=f"The scheduler looks at only the top {count(limit.capacity, 'task')} of each run by priority "
        f"(max_active_tasks). Tasks stuck in scheduled, such as {rival.name}, can fill that list and hide "
        f"{who(tasks)}.",
        consequence="The hidden tasks stay in scheduled, and their downstream tasks wait. The scheduler looks past "
        "the stuck tasks only when other work fills its batch.",
        fixes=[
            fix_first([rival], context.stranding.faults[rival][0]),
            Fix(
                f"Raise max_active_tasks of {shown(dag.dag_id)} above the number of stuck instances.",
                PlanPart.DAG,
                dag.dag_id,
            ),
            fix_tasks(f"Raise the hidden tasks' effective priority above {context.priorities[rival]:,}.", tasks),
        ],
    )


def _add_downstream_tasks(findings: dict[DagNode, Finding], context: Context) -> None:
    stranded = context.stranded_behind(list(findings.values()), known_faults=context.faults)
    for task, causes in stranded.items():
        finding = findings.get(task.dag)
        if finding is None and causes:
            finding = causes[0]
        if finding and finding.paused == task.dag.paused:
            finding.tasks.append(task)
