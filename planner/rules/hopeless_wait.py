"""A task waits for, or triggers, something that is not there: a DAG, a task, or a run with the right logical date."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime

from planner.limits.awaited_dates import DateMatch, Found
from planner.limits.model import DagNode, TaskNode, Wait
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, PlanPart, fix_tasks, split_paused, who
from planner.rules.stranding import fate_of_endless_wait
from planner.wording import near_match, shown, span

RULE = "hopeless-wait"


def check(context: Context) -> Iterator[Finding]:
    yield from _missing_targets(context)
    waiting_for_paused: dict[DagNode, list[TaskNode]] = defaultdict(list)
    waiting_for_ended: dict[DagNode, list[TaskNode]] = defaultdict(list)
    by_dates: dict[tuple[DagNode, DagNode, float], list[TaskNode]] = defaultdict(list)
    for task in context.deployment.awaited:
        wait = task.wait
        assert wait
        assert wait.dag
        if wait.missing:
            continue
        found = context.awaited_dates.of(task).found
        if wait.dag.paused and wait.dag is not task.dag and found is not Found.NEVER:
            waiting_for_paused[wait.dag].append(task)
        elif found in (Found.NEVER, Found.SOMETIMES):
            by_dates[task.dag, wait.dag, wait.delta or 0].append(task)
        elif found is Found.NO_DATE and context.awaited_dates.has_outlived(task):
            waiting_for_ended[wait.dag].append(task)
    for (_, awaited, delta), tasks in by_dates.items():
        yield _dates_finding(tasks, awaited, delta, context.awaited_dates.of(tasks[0]))
    for dag, waiters in waiting_for_paused.items():
        for tasks in split_paused(waiters):
            yield _paused_finding(tasks, dag)
    for dag, waiters in waiting_for_ended.items():
        for tasks in split_paused(waiters):
            yield _ended_finding(tasks, dag)


def _missing_targets(context: Context) -> Iterator[Finding]:
    deployment = context.deployment
    by_dag_id: dict[str, list[TaskNode]] = defaultdict(list)
    by_task_name: dict[str, list[TaskNode]] = defaultdict(list)
    for task in deployment.tasks:
        if task.triggers and deployment.triggered[task] is None:
            by_dag_id[task.triggers].append(task)
        elif task.wait and task.wait.dag is None:
            by_dag_id[task.wait.dag_id].append(task)
        elif task.wait and task.wait.missing and task.wait.dag and task.wait.dag.tasks:
            by_task_name[task.wait.missing[0]].append(task)
    for dag_id, all_tasks in by_dag_id.items():
        similar = context.dag_ids.find(dag_id)
        # A file that does not load may hold the DAG, but a near match makes a typo the likelier cause.
        if deployment.lists_every_dag and (similar or not deployment.import_errors):
            for tasks in split_paused(all_tasks):
                yield _missing_finding(tasks, "DAG", dag_id, similar)
    for name, all_tasks in by_task_name.items():
        for tasks in split_paused(all_tasks):
            kind = "task group" if name.endswith(".*") else "task"
            yield _missing_finding(tasks, kind, name, _similar_task(name, _wait_of(tasks[0])))


def _wait_of(task: TaskNode) -> Wait:
    assert task.wait
    return task.wait


def _similar_task(name: str, wait: Wait) -> str | None:
    assert wait.dag
    task_id = name.partition("/")[2]
    known = [task.task_id for task in wait.dag.tasks]
    if task_id.endswith(".*"):
        known = [other.rpartition(".")[0] + ".*" for other in known if "." in other]
    # A task in a group is often named without the group.
    in_a_group = next((other for other in known if other.endswith(f".{task_id}")), None)
    similar = in_a_group or near_match(task_id, known)
    if similar is None:
        return None
    return f"{wait.dag_id}/{similar}"


def _missing_finding(tasks: list[TaskNode], kind: str, name: str, similar: str | None) -> Finding:
    fates = {}
    triggering = [task for task in tasks if task.triggers == name]
    for task in tasks:
        fates[task] = Fate.FAILED if task.triggers == name else fate_of_endless_wait(task)
    if len(triggering) == len(tasks):
        subject = who(tasks, "triggers", "trigger")
        consequence = "The task fails each time that it runs."
    else:
        subject = who(tasks, "waits for", "wait for")
        consequence = _how_it_ends(tasks)
    message = f"{subject} {kind} {shown(name)}, which does not exist."
    fixes = [fix_tasks(f"Correct the name of the {kind}, or add it.", tasks)]
    if similar:
        message += f" Did you mean {shown(similar)}?"
        fixes = [fix_tasks(f"Change {shown(name)} to {shown(similar)}.", tasks)]
    if kind == "DAG":
        fixes.append(Fix("If the plan has only some of the DAGs, add dags to partial.", PlanPart.SETTINGS))
    return Finding(
        rule=RULE,
        waits_in_vain=True,
        severity="error",
        verdict="blocked",
        fate=Fate.NEVER_ENDS,
        other_fates=fates,
        resource=name,
        subject=f"missing {kind} {shown(name)}",
        tasks=tasks,
        message=message,
        consequence=consequence,
        fixes=fixes,
    )


def _how_it_ends(tasks: list[TaskNode]) -> str:
    timeouts = {task.wait and task.wait.timeout for task in tasks}
    if len(timeouts) > 1:
        return "Each task waits until its timeout, if it has one, and never succeeds."
    (timeout,) = timeouts
    if timeout:
        return f"The task waits for {span(timeout)}, then times out and fails."
    return "The wait never ends, so the run stays open."


def _signed(delta: float) -> str:
    text = span(abs(delta), units=4)
    return f"-{text}" if delta < 0 else text


def _why_it_has_no_run(dag: DagNode, date: datetime) -> str:
    arrivals = dag.arrivals
    if arrivals.end_date and date > arrivals.end_date:
        return f"Its end date is {arrivals.end_date:%Y-%m-%d}."
    if arrivals.start_date and date < arrivals.start_date:
        return f"Its start date is {arrivals.start_date:%Y-%m-%d}."
    return f"Its schedule is {arrivals.schedule} ({arrivals.timezone})."


def _dates_finding(tasks: list[TaskNode], awaited: DagNode, delta: float, match: DateMatch) -> Finding:
    assert match.missed_date is not None
    name = shown(awaited.dag_id)
    date = datetime.fromtimestamp(match.missed_date, UTC)
    is_never = match.found is Found.NEVER
    how_often = "never has" if is_never else "does not always have"
    if match.better_delta is None:
        fix = f"No execution_delta suits every run. Use execution_date_fn, or change the schedule or dates of {name}."
    else:
        fix = f"Set execution_delta to {_signed(match.better_delta)}."
    finding = Finding(
        rule=RULE,
        waits_in_vain=True,
        severity="warning",
        verdict="at-risk",
        resource=awaited.dag_id,
        subject=f"the wait of {shown(tasks[0].dag.dag_id)} for {name} with execution_delta {_signed(delta)}",
        tasks=tasks,
        message=f"{who(tasks, 'waits', 'wait')} for {name} with an execution_delta of {_signed(delta)}, but {name} "
        f"{how_often} a run at that logical date. It has none at {date:%Y-%m-%d %H:%M} UTC, for example. "
        + _why_it_has_no_run(awaited, date),
        consequence=_how_it_ends(tasks),
        fixes=[fix_tasks(fix, tasks)],
    )
    if is_never:
        finding.severity = "error"
        finding.verdict = "blocked"
        finding.fate = Fate.NEVER_ENDS
        finding.other_fates = {task: fate_of_endless_wait(task) for task in tasks}
    else:
        finding.consequence = f"This hits the runs that find none. {finding.consequence}"
    return finding


def _paused_finding(tasks: list[TaskNode], dag: DagNode) -> Finding:
    name = shown(dag.dag_id)
    return Finding(
        rule=RULE,
        waits_in_vain=True,
        severity="warning",
        verdict="at-risk",
        resource=dag.dag_id,
        subject=f"paused DAG {name}",
        tasks=tasks,
        message=f"{who(tasks, 'waits', 'wait')} for {name}, which is paused.",
        consequence="No run of a paused DAG starts, so the wait lasts until it is unpaused or the task times out.",
        fixes=[Fix(f"Unpause {name}.", PlanPart.DAG, dag.dag_id)],
    )


def _ended_finding(tasks: list[TaskNode], dag: DagNode) -> Finding:
    name = shown(dag.dag_id)
    return Finding(
        rule=RULE,
        waits_in_vain=True,
        severity="warning",
        verdict="at-risk",
        resource=dag.dag_id,
        subject=f"ended DAG {name}",
        tasks=tasks,
        message=f"{who(tasks, 'waits', 'wait')} for {name}, whose end date was {dag.arrivals.end_date:%Y-%m-%d}.",
        consequence=f"It has no run to come. {_how_it_ends(tasks)}",
        fixes=[fix_tasks(f"Remove the wait, or move the end date of {name}.", tasks)],
    )
