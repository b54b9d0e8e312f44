"""Tasks that a timeout ends in every run, even with the deployment to themselves."""

from collections.abc import Iterator

from planner.limits.head_starts import all_after, behind_a_branch, earliest_ends, starts_with_its_run
from planner.limits.model import ASSUMED_DURATION, DagNode, TaskNode
from planner.rules.context import Context
from planner.rules.finding import Finding, Fix, PlanPart, fix_tasks, who
from planner.wording import shown, span

RULE = "times-out"


def check(context: Context) -> Iterator[Finding]:
    absent = context.load.absent
    for dag in context.deployment.dags:
        if dag.timeout and not dag.paused:
            too_slow = {task: end for task, end in _ends_past(dag, dag.timeout).items() if task not in absent}
            if too_slow:
                yield _run_finding(dag, dag.timeout, too_slow)
    for task in context.deployment.awaited:
        if not task.dag.paused and task not in absent:
            yield from _wait_for_a_later_run(task, context)


def _ends_past(dag: DagNode, timeout: float) -> dict[TaskNode, float]:
    """What comes after an arm of a branch is left out, since the arm takes no time when it is skipped."""
    ends = {task: end for task, end in earliest_ends(dag).items() if end > timeout}
    if not ends:
        return {}
    after_an_arm = all_after(list(behind_a_branch(dag)))
    return {task: end for task, end in ends.items() if task not in after_an_arm}


def _run_finding(dag: DagNode, timeout: float, ends: dict[TaskNode, float]) -> Finding:
    name = shown(dag.dag_id)
    needed = span(max(ends.values()))
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=dag.dag_id,
        subject=f"the dagrun_timeout of {name}",
        tasks=list(ends),
        message=f"{who(list(ends))} cannot end within the dagrun_timeout of {span(timeout)}. "
        f"Going by its tasks' durations, a run takes at least {needed}.",
        consequence="Airflow fails the run at its timeout, and skips the tasks that have not ended.",
        fixes=[Fix(f"Raise the dagrun_timeout of {name} above {needed}.", PlanPart.DAG, dag.dag_id)],
    )


def _wait_for_a_later_run(task: TaskNode, context: Context) -> Iterator[Finding]:
    wait = task.wait
    assert wait
    lead = context.awaited_dates.of(task).lead
    if not lead or lead < 0:
        return
    if task.dag.timeout and task.dag.timeout < lead:
        timeout = f"the dagrun_timeout is {span(task.dag.timeout)}"
    elif wait.timeout and wait.timeout + _time_before(task) < lead:
        timeout = f"the task's timeout is {span(wait.timeout)}"
    else:
        return
    name = shown(wait.dag_id)
    yield Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=wait.dag_id,
        subject=f"the wait of {shown(task.name)} for {name}",
        tasks=[task],
        message=f"{who([task], 'waits', 'wait')} for a run of {name} that is due at least {span(lead)} after its own, "
        f"and {timeout}.",
        consequence="Each run that starts on time gives up before the awaited run begins.",
        fixes=[fix_tasks(f"Raise that timeout above {span(lead)}, or wait for an earlier run.", [task])],
    )


def _time_before(task: TaskNode) -> float:
    """A generous guess at how far into its run the task starts: all that comes before it, one after another."""
    if starts_with_its_run(task):
        return 0
    before = {task}
    for other in reversed(task.dag.tasks):
        if other in before:
            before.update(other.parents)
    before.remove(task)
    return sum(other.duration.p95 if other.duration else ASSUMED_DURATION for other in before)
