"""The demand on each pool, queue and dependency, as rows."""

from collections import Counter
from dataclasses import dataclass
from heapq import nlargest, nsmallest
from math import inf
from operator import attrgetter

from planner.limits.dependencies import DependencyUsage, dependency_usage
from planner.limits.kinds import Pool
from planner.limits.limit import Status
from planner.limits.load import grouped
from planner.limits.model import TaskNode
from planner.limits.usage import QueueUsage, Usage
from planner.limits.workers import Route
from planner.rules.review import Review
from planner.serializing import Number, as_json, from_json
from planner.store import models
from planner.store.rows import Row, Tables
from planner.wording import listing

MOST_GROUPS = 100
MOST_DAGS_OF_A_POOL = 5
MOST_DAGS_OF_A_DEPENDENCY = 15
PRESSURE_IF_CLOSED = 1e30  # Sorts above any real one.
QUEUE_STATUSES = ("unserved", "unknown", "served", "direct")  # The worst first.


@dataclass
class PoolRow:
    status: str
    slots: float | None  # None if it is unlimited or not known.
    demand: float
    pressure: float
    task_count: int
    blocked_count: int
    dag_count: int
    top_dags: list[tuple[str, float]]  # The DAGs that want the most slots, and how many.


@dataclass
class QueueRow:
    queue: str
    executor: str
    status: str
    status_order: int
    groups: list[str]
    slots: float
    share: float | None  # The slots left to it when the queues that share its workers are busy too.
    demand: float
    task_count: int


@dataclass
class TokenBucket:
    burst: Number
    per_second: Number
    scope: str


@dataclass
class DagUse:
    """One DAG's part in a dependency's peak."""

    id: str
    connections: Number
    runs: int
    backfill_runs: int
    tasks: str


@dataclass
class DependencyFacts:
    connections: Number
    bound_by: str  # The limit that holds the connections to that peak.
    processes: Number
    rate: Number  # Tokens a second.
    users: int
    budget: int | None
    at_full_load: Number  # Connections with every run slot in use.
    bucket: TokenBucket | None
    safe_instances: int | None
    dags: list[DagUse]
    more_dags: int


@dataclass
class DependencyPeak(DependencyFacts):
    name: str
    overloaded: bool


def stored_peak(row: models.DependencyUse) -> DependencyPeak:
    return from_json(DependencyPeak, row.facts | {"name": row.key, "overloaded": row.over})


def usage_rows(review: Review, use: Usage) -> Tables:
    return {
        models.PoolUse: _pool_rows(review, use),
        models.QueueUse: _queue_rows(review, use),
        models.DependencyUse: _dependency_rows(review),
    }


def _pool_rows(review: Review, use: Usage) -> dict[str, Row]:
    task_counts: Counter[Pool] = Counter()
    for lane in review.deployment.lanes:
        task_counts[lane.pool] += len(lane.tasks)
    blocked_counts = Counter(task.lane.pool for task in review.load.absent if task.lane)
    table = {}
    for entry in use.pools:
        pool = entry.pool
        has_size = pool.status is Status.KNOWN and pool.capacity != inf
        top_dags = nlargest(MOST_DAGS_OF_A_POOL, entry.demand_by_dag.items(), key=lambda item: item[1])
        row = PoolRow(
            status=pool.status.value,
            slots=pool.capacity if has_size else None,
            demand=entry.demand,
            pressure=entry.demand / pool.capacity if pool.capacity else PRESSURE_IF_CLOSED,
            task_count=task_counts[pool],
            blocked_count=blocked_counts[pool],
            dag_count=len(entry.demand_by_dag),
            top_dags=[(dag.dag_id, slots) for dag, slots in top_dags],
        )
        table[pool.resource] = vars(row)
    return table


def _queue_rows(review: Review, use: Usage) -> dict[str, Row]:
    task_counts: Counter[Route] = Counter()
    for lane in review.deployment.lanes:
        task_counts[lane.route] += len(lane.tasks)
    table = {}
    for entry in use.queues:
        route = entry.route
        if route.is_configured:
            table[f"{route.executor}/{route.queue}"] = vars(_queue_row(entry, task_counts[route]))
    return table


def _queue_row(entry: QueueUsage, task_count: int) -> QueueRow:
    route = entry.route
    status = _queue_status(route)
    return QueueRow(
        queue=route.queue,
        executor=route.executor,
        status=status,
        status_order=QUEUE_STATUSES.index(status),
        groups=nsmallest(MOST_GROUPS, (group.name for group in route.groups)),
        slots=float(route.slots),
        share=None if entry.share == inf else min(entry.share, route.slots),
        demand=entry.demand,
        task_count=task_count,
    )


def _queue_status(route: Route) -> str:
    if route.groups:
        return "served"
    if route.is_unserved:
        return "unserved"
    if route.needs_worker or not route.is_understood:
        return "unknown"
    return "direct"


def _dependency_rows(review: Review) -> dict[str, Row]:
    at_full_load = dependency_usage(review.load, every_run_slot=True)
    table = {}
    for use, full_use in zip(review.dependencies, at_full_load, strict=True):
        facts = _dependency_facts(use, full_use, review)
        table[use.budget.resource] = {"over": use.is_overloaded or use.outruns_bucket, "facts": as_json(facts)}
    return table


def _dependency_facts(use: DependencyUsage, at_full_load: DependencyUsage, review: Review) -> DependencyFacts:
    connections = use.by_dag or {}
    users = grouped(use.uses, attrgetter("dag"))
    dags = []
    for dag in nlargest(MOST_DAGS_OF_A_DEPENDENCY, users, key=lambda dag: connections.get(dag, 0)):
        tasks = listing([_task_label(task) for task in users[dag]], most=5)
        dags.append(DagUse(dag.dag_id, connections.get(dag, 0), review.load.runs(dag), dag.backfill_runs, tasks))
    limit = use.budget.rate_limit
    return DependencyFacts(
        connections=use.connections,
        bound_by=use.bound_by,
        processes=use.processes,
        rate=use.rate,
        users=len(use.uses),
        budget=use.budget.max_connections,
        at_full_load=at_full_load.connections,
        bucket=TokenBucket(limit.burst, limit.per_second, limit.scope) if limit else None,
        safe_instances=use.safe_instances if limit else None,
        dags=dags,
        more_dags=len(users) - len(dags),
    )


def _task_label(task: TaskNode) -> str:
    return f"{task.task_id} (deferred)" if task.defers else task.task_id
