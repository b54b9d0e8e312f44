"""A plan's parts, and what its review found, as rows of their tables."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import cast

from planner.plan.parts import Parts
from planner.rules.finding import VERDICTS, Finding, Severity, Verdict
from planner.rules.page_headlines import every_headline
from planner.rules.report import AppliedWaiver, FindingReport, VerdictReport, docs_link
from planner.rules.review import Review
from planner.serializing import from_json
from planner.store import models, rows
from planner.store.rows import Row

FIRST_TASKS = 100


@dataclass
class StoredFinding(FindingReport):
    """`tasks` holds only the first of them."""

    task_count: int


def store_review(plan: models.Plan, parts: Parts, review: Review) -> None:
    _store_parts(plan, parts, review)
    _store_findings(plan, review.findings)
    plan.verdicts = review.tally()
    plan.notes = review.deployment.notes
    plan.headlines = asdict(every_headline(review))


def _store_parts(plan: models.Plan, parts: Parts, review: Review) -> None:
    derived = {"worker": _worker_columns(review), "dag": _dag_columns(review), "task": _task_columns(review)}
    wanted: dict[str, dict[str, Row]] = {kind: {} for kind in models.PART_MODELS}
    for (kind, key), data in parts.items():
        if kind == "settings":  # The plan's own row holds them.
            continue
        row = derived[kind][key] if kind in derived else {}
        row["data"] = data
        wanted[kind][key] = row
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
    columns: dict[str, Row] = {}
    for task, judged in zip(review.deployment.tasks, review.verdicts, strict=True):
        lane = task.lane  # An empty task has none.
        columns[judged.task] = {
            "dag_id": task.dag.dag_id,
            "owner": task.dag.owner or "",
            "counted_as": review.counted_as(task),
            "pool": lane.pool.resource if lane else "",
            "pool_slots": lane.weight if lane else 0,
            "queue": lane.route.queue if lane else "",
            "verdict": judged.verdict,
            "verdict_order": VERDICTS.index(judged.verdict),
            "max_concurrent": judged.max_concurrent,
            "binding_limit": judged.binding_limit,
        }
    return columns


def stored_verdict(row: models.Task) -> VerdictReport:
    return VerdictReport(row.key, cast(Verdict, row.verdict), row.max_concurrent, row.binding_limit)


def _store_findings(plan: models.Plan, findings: list[Finding]) -> None:
    wanted = {}
    tasks_to_link = {}
    for position, finding in enumerate(findings):
        report = FindingReport.of(finding)
        wanted[report.id] = _finding_row(finding, report, position)
        tasks_to_link[report.id] = report.tasks

    # A finding can have many tasks, so its links are written again only if those have changed.
    outdated = []
    for finding_id, key, stamp in models.Finding.objects.filter(plan=plan).values_list("id", "key", "tasks_stamp"):
        if key in wanted and wanted[key]["tasks_stamp"] == stamp:
            del tasks_to_link[key]
        else:
            outdated.append(finding_id)
    rows.delete(models.FindingTask, "finding_id", outdated)
    rows.sync(models.Finding, plan, wanted)
    if tasks_to_link:
        _link_tasks(plan, tasks_to_link)


def _link_tasks(plan: models.Plan, tasks_by_finding: dict[str, list[str]]) -> None:
    finding_ids = dict(models.Finding.objects.filter(plan=plan).values_list("key", "id"))
    task_ids = dict(models.Task.objects.filter(plan=plan).values_list("key", "id"))
    links = []
    for key, names in tasks_by_finding.items():
        links += [(finding_ids[key], task_ids[name]) for name in names]
    rows.insert(models.FindingTask, ["finding_id", "task_id"], links)


def _finding_row(finding: Finding, report: FindingReport, position: int) -> Row:
    return {
        "position": position,
        "rule": report.rule,
        "severity": report.severity,
        "resource": report.resource,
        "message": report.message,
        "consequence": report.consequence,
        "fixes": finding.fixes,  # With the part that each is about, for pages to link to.
        "caused_by": report.caused_by or "",
        "paused": finding.paused,
        "waiver": report.waiver,
        "task_count": len(report.tasks),
        "first_tasks": report.tasks[:FIRST_TASKS],
        "tasks_stamp": rows.stamp(report.tasks),
    }


def stored_finding(row: models.Finding) -> StoredFinding:
    return StoredFinding(
        id=row.key,
        rule=row.rule,
        severity=cast(Severity, row.severity),
        resource=row.resource,
        message=row.message,
        consequence=row.consequence,
        fixes=[fix["text"] for fix in row.fixes],
        caused_by=row.caused_by or None,
        waiver=from_json(AppliedWaiver, row.waiver) if row.waiver else None,
        docs=docs_link(row.rule),
        tasks=row.first_tasks,
        task_count=row.task_count,
    )
