"""The chain of limits on one task, and the most instances of it that they let run at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from typing import Any

from planner.limits.model import Deployment, Dispatch, Lane, Limit, Route, TaskNode
from planner.wording import count, listing, shown


@dataclass(slots=True)
class Link:
    level: str
    limit: str
    allows: float
    arithmetic: str
    known: bool = True
    blocks: bool = False


def chain(task: TaskNode, deployment: Deployment) -> list[Link]:
    if task.lane is None:
        return list(_run_links(task, deployment))
    return [
        _pool_link(task.lane),
        *(_counted_link(limit, task) for limit in (task.dag.active_tasks, *task.caps)),
        *_run_links(task, deployment),
        _parallelism_link(deployment),
        _worker_link(task.lane),
    ]


def binding(links: list[Link]) -> Link:
    return min(links, key=lambda link: (not link.blocks, link.allows))


def link_name(limit: Limit | Route) -> str:
    """What a chain calls the link for this limit."""
    return f"workers on {limit}" if isinstance(limit, Route) else str(limit)


def ceilings(deployment: Deployment) -> Iterator[Link]:
    """The binding link of every task. Tasks whose limits have the same sizes share one computation."""
    known: dict[Any, Link] = {}
    for dag in deployment.dags:
        sizes = dag.max_active_runs, dag.backfill_runs, dag.active_tasks.capacity
        for task in dag.tasks:
            spec = task.spec
            key = (sizes, task.lane, spec.map_count, spec.max_active_tis_per_dag, spec.max_active_tis_per_dagrun)
            if (link := known.get(key)) is None:
                link = known[key] = binding(chain(task, deployment))
            yield link


def _pool_link(lane: Lane) -> Link:
    pool = lane.pool
    if pool.status != "known":
        arithmetic = "the pool does not exist" if pool.status == "missing" else "its size is not known"
    elif pool.capacity == inf:
        arithmetic = "unlimited"
    else:
        arithmetic = f"{count(pool.capacity, 'slot')} ÷ {lane.weight:,} for each instance"
    return Link("Pool", str(pool), pool.fits(lane.weight), arithmetic, pool.status != "unknown")


def _counted_link(limit: Limit, task: TaskNode) -> Link:
    if limit.per_run:
        runs = task.dag.run_cap
        # With no runs allowed it is the run cap that binds, not this limit.
        allows = limit.capacity * runs if runs else inf
        return Link("Run", limit.kind, allows, f"{limit.capacity:,} in each run × {count(runs, 'run')}")
    return Link("DAG", limit.kind, limit.capacity, f"{limit.capacity:,} over all runs")


def _run_links(task: TaskNode, deployment: Deployment) -> Iterator[Link]:
    dag, each = task.dag, count(task.spec.map_count, "instance")
    allows = dag.run_cap * task.spec.map_count
    if dag.backfill_runs:
        runs = f"({count(dag.max_active_runs, 'run')} + {dag.backfill_runs:,} of the backfill)"
        yield Link("DAG and backfill", "max_active_runs with backfill", allows, f"{runs} × {each}")
    else:
        shared = ", shared with the backfill" * bool(dag.backfill and not deployment.behaviour.backfills_have_own_cap)
        yield Link("DAG", "max_active_runs", allows, f"{count(dag.max_active_runs, 'run')}{shared} × {each}")


def _parallelism_link(deployment: Deployment) -> Link:
    limit, schedulers = deployment.parallelism, deployment.plan.airflow.schedulers
    if limit.status == "unknown":
        return Link("Deployment", limit.kind, inf, "0 is unlimited in Airflow 2, and stops Airflow 3", known=False)
    arithmetic = "0 means unlimited in Airflow 2"
    if limit.capacity != inf:
        arithmetic = f"{limit.capacity // max(schedulers, 1):,} × {count(schedulers, 'scheduler')}"
    return Link("Deployment", limit.kind, limit.capacity, arithmetic)


def _worker_link(lane: Lane) -> Link:
    route = lane.route
    if not route.needs_worker:
        known = route.dispatch is not Dispatch.UNKNOWN
        return Link("Workers", route.executor, inf, f"it goes to {route.dispatch.value}", known)
    each = f" ÷ {lane.weight:,}" if route.dispatch is Dispatch.EDGE and lane.weight > 1 else ""
    terms = [
        f"{shown(group.name)} ({group.concurrency:,}{each} × {count(group.max_replicas, 'replica')})"
        for group in route.groups
    ]
    arithmetic = listing(terms, most=6) or "no listed group reads it"
    if not route.complete:
        arithmetic += "; there may be others"
    return Link("Workers", link_name(route), route.room(lane.weight), arithmetic, route.complete)
