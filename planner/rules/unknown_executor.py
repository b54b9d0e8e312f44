from collections.abc import Iterator

from planner.limits.model import Deployment
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, fix_tasks, split_paused, who
from planner.wording import listing, near_match, shown

RULE = "unknown-executor"


def check(context: Context) -> Iterator[Finding]:
    deployment = context.deployment
    configured = deployment.executors
    if deployment.startup_fault:
        yield from _removed_executor(deployment)
    for executor, everyone in deployment.unknown_executors.items():
        name, near = shown(executor), near_match(executor, configured)
        for culprits in split_paused(everyone):
            yield Finding(
                rule=RULE,
                severity="error",
                verdict="blocked",
                fate=Fate.NO_RUN,
                resource=executor,
                subject=f"executor {name}",
                tasks=[task for dag in dict.fromkeys(task.dag for task in culprits) for task in dag.tasks],
                message=f"{who(culprits, 'names', 'name')} executor {name}; "
                f"[core] executor lists only {listing(configured)}." + (f" Did you mean {near}?" if near else ""),
                consequence="The whole DAG fails to load with an import error, so none of its tasks runs.",
                fixes=[
                    fix_tasks("Name a configured executor, or none.", culprits),
                    Fix(f"Add {name} to the executors.", "settings"),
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
                    "settings",
                )
            ],
        )
