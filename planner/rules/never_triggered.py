"""A DAG that only assets or other DAGs start, when what should start it does not run."""

from collections.abc import Iterator

from planner.limits.model import Deployment, TaskNode
from planner.plan.assets import assets_in
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, PlanPart, split_paused, who
from planner.rules.starts import Cause, Lack, Starts
from planner.wording import NearMatches, listing, shown, verb

RULE = "never-triggered"
MOST_NAMED_ASSETS = 8


def blocked_dags(starts: Starts) -> Iterator[Finding]:
    for lack, all_tasks in starts.tasks_by_lack().items():
        for tasks in split_paused(all_tasks):
            finding = _finding(lack, tasks, starts)
            finding.severity = "error"
            finding.verdict = "blocked"
            finding.fate = Fate.NO_RUN
            finding.consequence = "Airflow creates no run, so nothing fails and no alert fires."
            yield finding


def check(context: Context) -> Iterator[Finding]:
    """The DAGs that may not start. Those that cannot are among the faults already."""
    starts = Starts(context.deployment, only_certain=False)
    starts.stop_blocked(context.stranding)
    for dag in context.deployment.dags:
        if dag.paused:
            name = shown(dag.dag_id)
            cause = Cause(f"{name} is paused", Fix(f"Unpause {name}.", PlanPart.DAG, dag.dag_id))
            for task in dag.tasks:
                starts.stop(task, cause)
    starts.spread()
    blocked = context.stranding.fates
    findings = []
    for lack, all_tasks in starts.tasks_by_lack().items():
        for tasks in split_paused(task for task in all_tasks if task not in blocked):
            finding = _finding(lack, tasks, starts)
            finding.subject += " (at risk)"
            findings.append(finding)
    context.add_stranded_tasks(findings)
    yield from findings
    yield from _assets_from_outside(context.deployment)


def _dag_names(tasks: list[TaskNode], singular: str, plural: str) -> str:
    names = sorted({shown(task.dag.dag_id) for task in tasks})
    return f"{listing(names)} {verb(len(names), singular, plural)}"


def _finding(lack: Lack, tasks: list[TaskNode], starts: Starts) -> Finding:
    cause = starts.cause_of(lack)
    givers = who(list(lack.tasks))
    if lack.asset is None:
        resource = tasks[0].dag.dag_id
        subject = f"the triggers of {shown(resource)}"
        message = f"{shown(resource)} is triggered only by {givers}."
        consequence = "It has no run unless a person or an outside system starts one."
    else:
        resource = lack.asset
        subject = f"asset {shown(resource)}"
        message = f"{_dag_names(tasks, 'needs', 'need')} {subject}, which is produced only by {givers}."
        if lack.dag:
            subject += f" in {shown(lack.dag.dag_id)}"
        consequence = "No run starts on that asset unless something else updates it, such as a task with an alias."
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=resource,
        subject=subject,
        tasks=tasks,
        message=f"{message} {cause.text}.",
        consequence=consequence,
        fixes=[cause.fix],
    )


def _assets_from_outside(deployment: Deployment) -> Iterator[Finding]:
    outside: dict[TaskNode, list[str]] = {}
    for dag in deployment.dags:
        if dag.arrivals.assets:
            assets = [asset for asset in assets_in(dag.arrivals.assets) if asset not in deployment.producers]
            if assets:
                outside.update(dict.fromkeys(dag.tasks, assets))
    for tasks in split_paused(outside):
        names = sorted({asset for task in tasks for asset in outside[task]})
        listed = listing([shown(name) for name in names], most=MOST_NAMED_ASSETS)
        message = f"{_dag_names(tasks, 'is', 'are')} scheduled on {listed}, which no task in the plan produces."
        produced = NearMatches(deployment.producers)
        for name in names[:MOST_NAMED_ASSETS]:
            similar = produced.find(name)
            if similar:
                message += f" Is {shown(name)} meant to be {shown(similar)}?"
        yield Finding(
            rule=RULE,
            severity="info",
            verdict="ok",
            resource=names[0] if len(names) == 1 else "assets",
            subject="assets from outside",
            tasks=tasks,
            message=message,
            consequence="Such an asset starts a run only if the API, a watcher or an alias updates it.",
            fixes=[Fix("If a task should update it, add it to that task's outlets.", PlanPart.TASK)],
        )
