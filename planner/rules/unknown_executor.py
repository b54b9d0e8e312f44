"""An executor that is not configured, or that this version of Airflow does not have."""

from collections.abc import Iterator

from planner.limits.load import by_dag
from planner.limits.model import Deployment, TaskNode
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, PlanPart, fix_tasks, split_paused, who
from planner.wording import listing, near_match, shown

RULE = "unknown-executor"


def check(context: Context) -> Iterator[Finding]:
    deployment = context.deployment
    if deployment.startup_fault:
        yield from _removed_executor(deployment)
    for executor, all_tasks in deployment.unknown_executors.items():
        for culprits in split_paused(all_tasks):
            yield _not_configured(executor, culprits, deployment.executors)


def _not_configured(executor: str, culprits: list[TaskNode], configured: list[str]) -> Finding:
    name = shown(executor)
    message = f"{who(culprits, 'uses', 'use')} executor {name}; [core] executor lists only {listing(configured)}."
    similar = near_match(executor, configured)
    if similar:
        message += f" Did you mean {similar}?"
    tasks = []
    for dag in by_dag(culprits):
        tasks += dag.tasks
    return Finding(
        rule=RULE,
        severity="error",
        verdict="blocked",
        fate=Fate.NO_RUN,
        resource=executor,
        subject=f"executor {name}",
        tasks=tasks,
        message=message,
        consequence="The whole DAG fails to load with an import error, so none of its tasks runs.",
        fixes=[
            fix_tasks("Use one of the configured executors, or remove the task's executor setting.", culprits),
            Fix(f"Add {name} to [core] executor.", PlanPart.SETTINGS),
        ],
    )


def _removed_executor(deployment: Deployment) -> Iterator[Finding]:
    hybrid = deployment.startup_fault
    for tasks in split_paused(deployment.tasks):
        yield Finding(
            rule=RULE,
            severity="error",
            verdict="blocked",
            fate=Fate.NO_RUN,
            resource=hybrid,
            subject=f"executor {hybrid}",
            tasks=tasks,
            message=f"{hybrid} works only on Airflow 2, and this plan is for {deployment.version}.",
            consequence="The scheduler refuses to start, so no task runs.",
            fixes=[
                Fix(
                    f"List {hybrid.replace('Kubernetes', '')} and KubernetesExecutor instead, "
                    "or correct the Airflow version if it is 2.",
                    PlanPart.SETTINGS,
                )
            ],
        )
