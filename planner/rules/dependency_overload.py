"""Airflow's limits let tasks open more connections than a dependency allows."""

from collections.abc import Iterator

from planner.limits.dependencies import DependencyUsage
from planner.limits.load import pool_of
from planner.rules.context import Context
from planner.rules.finding import Finding, Fix, PlanPart, fix_tasks
from planner.wording import count, listing, shown

RULE = "dependency-overload"
NAMED_DAGS = 3


def check(context: Context) -> Iterator[Finding]:
    for usage in context.dependencies:
        if not usage.is_overloaded:
            continue
        budget = usage.budget
        yield Finding(
            rule=RULE,
            severity="warning",
            verdict="at-risk",
            resource=budget.resource,
            tasks=[task for task, use in usage.uses.items() if use.connections],
            message=f"{shown(budget.resource)} allows {count(budget.capacity, 'connection')}, but tasks can open "
            f"{usage.connections:,.0f} at once: up to {_largest_shares(usage)}.",
            consequence="Airflow does not know about this limit, so the dependency refuses or slows the excess.",
            fixes=_fixes(usage),
        )


def _largest_shares(usage: DependencyUsage) -> str:
    largest_first = sorted(usage.by_dag, key=lambda dag: (-usage.by_dag[dag], dag.dag_id))
    shares = []
    for dag in largest_first[:NAMED_DAGS]:
        # A DAG's own peak ignores the shared limits, so it can be above the total.
        connections = min(usage.by_dag[dag], usage.connections)
        shares.append(f"{connections:,.0f} from {shown(dag.dag_id)}")
    others = len(largest_first) - NAMED_DAGS
    if others > 0:
        shares.append(f"some from {count(others, 'other DAG')}")
    return listing(shares, most=len(shares))


def _fixes(usage: DependencyUsage) -> list[Fix]:
    fixes = []
    deferred = [task for task in usage.uses if task.defers]
    for task in deferred:
        pool = pool_of(task)
        if not pool.counts_deferred:
            text = f"Set include_deferred on {pool}, so that it counts deferred tasks."
            fixes.append(Fix(text, PlanPart.POOL, pool.resource))
            break
    for task in usage.uses:
        if task.dag.backfill_runs:
            runs = count(task.dag.backfill_runs, "run")
            text = f"Lower the backfill's max_active_runs. It adds {runs} on top of the DAG's own."
            fixes.append(Fix(text, PlanPart.BACKFILL, task.dag.dag_id))
            break
    name = usage.budget.resource
    new_pool = {"name": name, "slots": usage.budget.max_connections, "include_deferred": bool(deferred)}
    text = f"Create a pool of {count(usage.budget.capacity, 'slot')} for {shown(name)}."
    fixes.append(Fix(text, PlanPart.POOL, new=new_pool))
    fixes.append(fix_tasks("Then move these tasks to it, with one pool slot for each connection.", list(usage.uses)))
    return fixes
