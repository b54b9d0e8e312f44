"""The demand on each pool, queue and dependency, as rows."""

from collections import Counter
from heapq import nlargest, nsmallest
from math import inf
from operator import attrgetter
from typing import Any

from planner.limits.dependencies import DependencyUsage, dependency_usage
from planner.limits.limit import Status
from planner.limits.load import grouped
from planner.limits.usage import Usage
from planner.limits.workers import Route
from planner.rules.review import Review
from planner.store import models
from planner.store.rows import Row, Tables
from planner.wording import listing

MOST_GROUPS, TOP_DAGS = 100, 5
CLOSED_PRESSURE = 1e30
QUEUE_STATUSES = ("unserved", "unknown", "served", "direct")


def usage_rows(review: Review, use: Usage) -> Tables:
    return {
        models.PoolUse: _pool_rows(review, use),
        models.QueueUse: _queue_rows(review, use),
        models.DependencyUse: _dependency_rows(review),
    }


def _finite(number: float) -> Any:
    return None if number == inf else number


def _pool_rows(review: Review, use: Usage) -> dict[str, Row]:
    named: Counter[Any] = Counter()
    for lane in review.deployment.lanes:
        named[lane.pool] += len(lane.tasks)
    blocked = Counter(task.lane.pool for task in review.load.absent if task.lane)
    pools = {}
    for entry in use.pools:
        pool, top = entry.pool, nlargest(TOP_DAGS, entry.demand_by_dag.items(), key=lambda item: item[1])
        pools[pool.resource] = {
            "status": pool.status.value,
            "slots": _finite(pool.capacity) if pool.status is Status.KNOWN else None,
            "demand": entry.demand,
            "pressure": entry.demand / pool.capacity if pool.capacity else CLOSED_PRESSURE,
            "task_count": named[pool],
            "blocked_count": blocked[pool],
            "dag_count": len(entry.demand_by_dag),
            "top_dags": [(dag.dag_id, slots) for dag, slots in top],
        }
    return pools


def _queue_status(route: Route) -> str:
    if route.groups:
        return "served"
    if route.is_unserved:
        return "unserved"
    return "unknown" if route.needs_worker or not route.is_understood else "direct"


def _queue_rows(review: Review, use: Usage) -> dict[str, Row]:
    named: Counter[Route] = Counter()
    for lane in review.deployment.lanes:
        named[lane.route] += len(lane.tasks)
    return {
        f"{entry.route.executor}/{entry.route.queue}": {
            "queue": entry.route.queue,
            "executor": entry.route.executor,
            "status": _queue_status(entry.route),
            "gravity": QUEUE_STATUSES.index(_queue_status(entry.route)),
            "groups": nsmallest(MOST_GROUPS, (group.name for group in entry.route.groups)),
            "slots": float(entry.route.slots),
            "share": _finite(entry.share) and min(entry.share, entry.route.slots),
            "demand": entry.demand,
            "task_count": named[entry.route],
        }
        for entry in use.queues
        if entry.route.is_configured
    }


def _dependency_rows(review: Review) -> dict[str, Row]:
    return {
        use.budget.resource: {
            "over": use.is_overloaded or use.outruns_bucket,
            "facts": _dependency_facts(use, full, review),
        }
        for use, full in zip(review.dependencies, dependency_usage(review.load, every_run_slot=True), strict=True)
    }


def _dependency_facts(use: DependencyUsage, at_full_load: DependencyUsage, review: Review) -> Row:
    by_dag, users = use.by_dag or {}, grouped(use.uses, attrgetter("dag"))
    dags = [
        {
            "id": dag.dag_id,
            "connections": by_dag.get(dag, 0),
            "runs": review.load.runs(dag),
            "backfill_runs": dag.backfill_runs,
            "tasks": listing([t.task_id + " (deferred)" * (t.defers) for t in users[dag]], most=5),
        }
        for dag in nlargest(3 * TOP_DAGS, users, key=lambda dag: by_dag.get(dag, 0))
    ]
    return {
        **{fact: getattr(use, fact) for fact in ("connections", "bound_by", "processes", "rate")},
        "users": len(use.uses),
        "budget": use.budget.max_connections,
        "at_full_load": at_full_load.connections,
        "bucket": use.budget.rate_limit,
        "safe_instances": use.budget.rate_limit and use.safe_instances,
        "dags": dags,
        "more_dags": len(users) - len(dags),
    }
