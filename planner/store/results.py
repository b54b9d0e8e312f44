"""Write a plan's parts, and what its review found, to their tables."""

from collections import Counter
from dataclasses import asdict

from planner.plan.parts import Parts
from planner.rules.finding import VERDICTS, Finding
from planner.rules.page_headlines import every_headline
from planner.rules.report import waiver_json
from planner.rules.review import Review
from planner.store import models, rows
from planner.store.rows import Row

FIRST_TASKS = 100


def store_review(plan: models.Plan, parts: Parts, review: Review) -> None:
    _store_parts(plan, parts, review)
    _store_findings(plan, review.findings)
    plan.verdicts, plan.notes = review.tally(), review.deployment.notes
    plan.headlines = asdict(every_headline(review))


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
        dag.dag_id: {
            "owner": dag.owner or "",
            "schedule": dag.arrivals.schedule or "",
            "paused": dag.paused,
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
            "dag_id": task.dag.dag_id,
            "owner": task.dag.owner or "",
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
