"""Write a plan's parts, and what its review found, to their tables."""

from collections import Counter
from heapq import nlargest, nsmallest
from math import inf
from operator import attrgetter
from typing import Any

from planner.limits.dependencies import DependencyUsage, dependency_usage
from planner.limits.load import grouped
from planner.limits.model import Dispatch, Route
from planner.limits.usage import Usage, usage
from planner.plan.parts import Parts
from planner.rules.finding import VERDICTS, Finding
from planner.rules.report import waiver_json
from planner.rules.review import Review
from planner.store import models, rows
from planner.store.alerts import store_alerts
from planner.store.rows import Row
from planner.wording import listing

FIRST_TASKS = 100
TOP_DAGS = 5
CLOSED_PRESSURE = 1e30
QUEUE_STATUSES = ("unserved", "unknown", "served", "direct")


def store_review(plan: models.Plan, parts: Parts, review: Review) -> None:
    _store_parts(plan, parts, review)
    _store_findings(plan, review.findings)
    use = usage(review.load)
    rows.sync(models.PoolUse, plan, _pool_rows(review, use))
    rows.sync(models.QueueUse, plan, _queue_rows(review, use))
    rows.sync(models.DependencyUse, plan, _dependency_rows(review))
    store_alerts(plan, review, use)
    plan.verdicts, plan.notes = review.tally(), review.deployment.notes


def _store_parts(plan: models.Plan, parts: Parts, review: Review) -> None:
    derived = {"worker": _worker_columns(review), "dag": _dag_columns(review), "task": _task_columns(review)}
    wanted: dict[str, dict[str, Row]] = {kind: {} for kind in models.PART_MODELS}
    for (kind, key), data in parts.items():
        if kind in wanted:
            row = wanted[kind][key] = derived[kind][key] if kind in derived else {}
            row["data"] = data
    for kind, model in models.PART_MODELS.items():
        rows.sync(model, plan, wanted[kind])


def _worker_columns(review: Review) -> dict[str, Row]:
    return {
        group.name: {
            "executor": group.dispatch.value,
            "queues": group.queues,
            "concurrency": group.concurrency,
            "min_replicas": group.min_replicas,
            "max_replicas": group.max_replicas,
        }
        for group in review.deployment.groups
    }


def _dag_columns(review: Review) -> dict[str, Row]:
    blocked = Counter(task.dag for task in review.load.absent)
    return {
        dag.spec.dag_id: {
            "owner": dag.spec.owner or "",
            "schedule": dag.spec.schedule or "",
            "paused": dag.spec.paused,
            "max_active_runs": dag.max_active_runs,
            "max_active_tasks": dag.active_tasks.capacity,
            "task_count": len(dag.tasks),
            "blocked_count": blocked[dag],
        }
        for dag in review.deployment.dags
    }


def _task_columns(review: Review) -> dict[str, Row]:
    return {
        name: {
            "dag_id": task.dag.spec.dag_id,
            "owner": task.dag.spec.owner or "",
            "counted_as": review.counted_as(task),
            "pool": task.lane.pool.resource if task.lane else "",
            "pool_slots": task.lane.weight if task.lane else 0,
            "queue": task.lane.route.queue if task.lane else "",
            "verdict": verdict,
            "gravity": VERDICTS.index(verdict),
            "max_concurrent": most,
            "binding_limit": limit,
        }
        for task, (name, verdict, most, limit) in zip(review.deployment.tasks, review.verdicts, strict=True)
    }


def _store_findings(plan: models.Plan, findings: list[Finding]) -> None:
    stored = models.Finding.objects.filter(plan=plan)
    members = {finding.identity: sorted([task.name for task in finding.tasks]) for finding in findings}
    wanted = {
        finding.identity: _finding_row(finding, members[finding.identity]) | {"position": position}
        for position, finding in enumerate(findings)
    }
    linked = set()
    outdated = []
    for finding_id, key, tasks_stamp in stored.values_list("id", "key", "tasks_stamp"):
        if key in wanted and wanted[key]["tasks_stamp"] == tasks_stamp:
            linked.add(key)
        else:
            outdated.append(finding_id)
    rows.delete(models.FindingTask, "finding_id", outdated)
    rows.sync(models.Finding, plan, wanted)
    if unlinked := [(key, pk) for key, pk in stored.values_list("key", "id") if key not in linked]:
        task_ids = dict(models.Task.objects.filter(plan=plan).values_list("key", "id"))
        links = [(pk, task_ids[name]) for key, pk in unlinked for name in members[key]]
        rows.insert(models.FindingTask, ["finding_id", "task_id"], links)


def _finding_row(finding: Finding, tasks: list[str]) -> Row:
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "resource": finding.resource,
        "message": finding.message,
        "consequence": finding.consequence,
        "fixes": finding.fixes,
        "caused_by": finding.cause.identity if finding.cause else "",
        "paused": finding.paused,
        "waiver": waiver_json(finding),
        "task_count": len(tasks),
        "first_tasks": tasks[:FIRST_TASKS],
        "tasks_stamp": rows.stamp(tasks),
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
            "status": pool.status,
            "slots": _finite(pool.capacity) if pool.status == "known" else None,
            "demand": entry.demand,
            "pressure": entry.demand / pool.capacity if pool.capacity else CLOSED_PRESSURE,
            "task_count": named[pool],
            "blocked_count": blocked[pool],
            "dag_count": len(entry.demand_by_dag),
            "top_dags": [(dag.spec.dag_id, slots) for dag, slots in top],
        }
    return pools


def _queue_status(route: Route) -> str:
    if route.groups:
        return "served"
    if route.is_unserved:
        return "unserved"
    return "unknown" if route.needs_worker or route.dispatch is Dispatch.UNKNOWN else "direct"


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
            "groups": nsmallest(FIRST_TASKS, (group.name for group in entry.route.groups)),
            "slots": float(entry.route.slots),
            "share": _finite(entry.share) and min(entry.share, entry.route.slots),
            "demand": entry.demand,
            "task_count": named[entry.route],
        }
        for entry in use.queues
        if entry.route.dispatch is not Dispatch.NOT_CONFIGURED
    }


def _dependency_rows(review: Review) -> dict[str, Row]:
    return {
        use.spec.name: {"over": use.is_overloaded or use.outruns_bucket, "facts": _dependency_facts(use, full, review)}
        for use, full in zip(review.dependencies, dependency_usage(review.load, every_run_slot=True), strict=True)
    }


def _dependency_facts(use: DependencyUsage, at_full_load: DependencyUsage, review: Review) -> Row:
    by_dag, users = use.by_dag or {}, grouped(use.uses, attrgetter("dag"))
    dags = [
        {
            "id": dag.spec.dag_id,
            "connections": by_dag.get(dag, 0),
            "runs": review.load.runs(dag),
            "backfill_runs": dag.backfill_runs,
            "tasks": listing(
                [t.spec.task_id + " (deferred)" * (t.spec.sensor == "deferred") for t in users[dag]], most=5
            ),
        }
        for dag in nlargest(3 * TOP_DAGS, users, key=lambda dag: by_dag.get(dag, 0))
    ]
    return {
        **{fact: getattr(use, fact) for fact in ("connections", "bound_by", "processes", "rate")},
        "users": len(use.uses),
        "budget": use.spec.max_concurrency,
        "at_full_load": at_full_load.connections,
        "bucket": use.spec.rate_limit,
        "safe_instances": use.spec.rate_limit and use.safe_instances,
        "dags": dags,
        "more_dags": len(users) - len(dags),
    }
