from collections.abc import Iterator

from planner.limits.dependencies import DependencyUsage
from planner.rules.context import Context
from planner.rules.finding import Finding, Fix, fix_tasks
from planner.wording import count, listing, shown

RULE = "dependency-overload"


def check(context: Context) -> Iterator[Finding]:
    for usage in context.dependencies:
        if usage.is_overloaded and usage.by_dag:
            name, budget = usage.budget.resource, usage.budget.max_connections
            largest = sorted(usage.by_dag.items(), key=lambda item: (-item[1], item[0].dag_id))
            yield Finding(
                rule=RULE,
                severity="warning",
                verdict="at-risk",
                resource=name,
                tasks=[task for task, use in usage.uses.items() if use.connections],
                message=f"{shown(name)} allows {count(budget or 0, 'connection')}, and the limits let "
                f"{usage.connections:,.0f} be open: "
                f"{listing([f'{shown(d.dag_id)} {n:,.0f}' for d, n in largest])}.",
                consequence="Airflow knows nothing of the budget, so the dependency refuses or slows the excess.",
                fixes=list(_fixes(usage)),
            )


def _fixes(usage: DependencyUsage) -> Iterator[Fix]:
    deferred = [task for task in usage.uses if task.defers]
    for task in deferred:
        if task.lane and not task.keeps(task.lane.pool):
            yield Fix(
                f"Set include_deferred on {task.lane.pool}, so that it counts deferred tasks.",
                "pool",
                task.lane.pool.resource,
            )
            break
    if dag := next((task.dag for task in usage.uses if task.dag.backfill_runs), None):
        yield Fix(f"Lower the backfill's cap: its {dag.backfill_runs:,} runs add to the DAG's.", "backfill", dag.dag_id)
    pool = {"name": usage.budget.resource, "slots": usage.budget.max_connections, "include_deferred": bool(deferred)}
    yield Fix(f"Make one pool of {usage.budget.max_connections:,} for it.", "pool", new=pool)
    yield fix_tasks("Then move its users there, with pool_slots equal to their connections.", list(usage.uses))
