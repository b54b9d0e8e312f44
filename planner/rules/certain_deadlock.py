"""The findings for deadlocks that every run must meet. Part of wait-deadlock."""

from collections.abc import Iterator
from math import inf

from planner.limits.head_starts import behind_a_branch
from planner.limits.kinds import Pool
from planner.limits.limit import Limit
from planner.limits.load import by_dag
from planner.limits.model import DagNode, TaskNode
from planner.rules.context import Context
from planner.rules.deadlock_search import RULE, TRIGGER_LEAD, Deadlock, DeadlockSearch, patience_of, wait_of
from planner.rules.finding import Fate, Finding, Fix, PlanPart, fix_tasks, who
from planner.rules.stranding import fate_of_endless_wait
from planner.wording import count, shown


def check(context: Context) -> Iterator[Finding]:
    search = DeadlockSearch(context)
    merged: dict[Limit, Finding] = {}
    for waiters in search.groups():
        for deadlock in search.deadlocks(waiters):
            fates = search.fates(deadlock)
            if fates:
                earlier = merged.get(deadlock.limit)
                merged[deadlock.limit] = _finding(deadlock, fates, earlier)
    yield from merged.values()
    yield from _waits_for_later_runs(search.waiters, context)


def _fixes(limit: Limit, holders: list[TaskNode]) -> list[Fix]:
    modes = []
    if not wait_of(holders[0]).starts_the_run:
        modes.append("reschedule")
    if not limit.counts_deferred:
        modes.append("deferrable")
    fixes = []
    if modes:
        fixes.append(fix_tasks(f"Run {who(holders)} in {' or '.join(modes)} mode, which frees the slot.", holders))
    if isinstance(limit, Pool):
        fixes.append(fix_tasks(f"Put {who(holders)} in another pool.", holders))
    return fixes


def _finding(deadlock: Deadlock, fates: dict[TaskNode, Fate], earlier: Finding | None) -> Finding:
    """Deadlocks over the same limit make one finding, whose message tells of the first."""
    limit = deadlock.limit
    if earlier:
        earlier.other_fates.update(fates)
        earlier.shut_out.update(deadlock.shut_out)
        earlier.tasks = list(earlier.other_fates)
        return earlier
    holders = deadlock.holders + deadlock.nested
    held = min((deadlock.instances + len(deadlock.nested)) * deadlock.weight, limit.capacity)
    return Finding(
        rule=RULE,
        severity="error",
        verdict="blocked",
        fate=Fate.NEVER_ENDS,
        waits_in_vain=True,
        other_fates=fates,
        shut_out=set(deadlock.shut_out),
        resource=limit.resource,
        subject=f"a deadlock over {limit.title}",
        limit=limit,
        tasks=list(fates),
        message=f"In every run, {who(holders, 'holds', 'hold')} {held:,.0f} of the {count(limit.capacity, 'slot')} of "
        f"{limit.title} while waiting for {who(list(deadlock.shut_out))}, which then cannot start.",
        consequence="Each side waits for the other until one times out. The wait never succeeds.",
        fixes=_fixes(limit, holders),
    )


def _runs_within(dag: DagNode, seconds: float) -> float:
    """How many scheduled runs are sure to come in this time."""
    cadence = dag.arrivals.cadence
    if cadence is None or cadence.shortest_span(1) != cadence.mean_gap:
        return 0
    return seconds // cadence.mean_gap


def _waits_for_later_runs(waiters: list[TaskNode], context: Context) -> Iterator[Finding]:
    """A task keeps its run open while it waits for a later run of its DAG, which max_active_runs does not let start."""
    stuck = []
    for task in waiters:
        wait, dag = wait_of(task), task.dag
        if wait.dag is not dag or dag.backfill or dag.arrivals.extra_runs or task in behind_a_branch(dag):
            continue
        lead = TRIGGER_LEAD if wait.starts_the_run else context.awaited_dates.of(task).lead
        if lead is None or lead <= 0:
            continue
        if dag.max_active_runs == 1 or (patience_of(task) == inf and _runs_within(dag, lead) >= dag.max_active_runs):
            stuck.append(task)
    for dag, tasks in by_dag(stuck).items():
        name = shown(dag.dag_id)
        yield Finding(
            rule=RULE,
            severity="error",
            verdict="blocked",
            fate=Fate.NEVER_ENDS,
            waits_in_vain=True,
            other_fates={task: fate_of_endless_wait(task) for task in tasks},
            resource=dag.dag_id,
            subject=f"a deadlock over {dag.runs.title}",
            tasks=tasks,
            message=f"{who(tasks, 'waits', 'wait')} for a later run of {name}, which cannot start while "
            f"{count(dag.max_active_runs, 'run')} of it can be open (max_active_runs).",
            consequence="The waiting run stays open, so the awaited one never starts. The wait never succeeds.",
            fixes=[
                fix_tasks("Wait for an earlier run, or do not wait.", tasks),
                Fix(f"Raise max_active_runs of {name}.", PlanPart.DAG, dag.dag_id),
            ],
        )
