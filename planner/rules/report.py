"""A review as the JSON that the command line and the API both give."""

from typing import Any

from planner.rules.finding import Finding
from planner.rules.headlines import of_reviews
from planner.rules.review import Review


def docs_link(rule: str) -> str:
    return f"docs/rules.md#{rule}"


def waiver_json(finding: Finding) -> dict[str, Any] | None:
    waiver = finding.waiver
    if waiver is None:
        return None
    return {
        "rule": waiver.rule,
        "resource": waiver.resource,
        "reason": waiver.reason,
        "until": waiver.until and str(waiver.until),
    }


def finding_json(finding: Finding) -> dict[str, Any]:
    return {
        "id": finding.identity,
        "rule": finding.rule,
        "severity": finding.severity,
        "resource": finding.resource,
        "message": finding.message,
        "consequence": finding.consequence,
        "fixes": [fix.text for fix in finding.fixes],
        "caused_by": finding.cause and finding.cause.identity,
        "waiver": waiver_json(finding),
        "docs": docs_link(finding.rule),
        "tasks": sorted([task.name for task in finding.tasks]),
    }


def summary_json(review: Review, gap: str = "") -> dict[str, Any]:
    answer = of_reviews([review]).given(gap)
    return {
        "summary": answer.text,
        "status": answer.status,
        "verdicts": review.tally(),
        "notes": review.deployment.notes,
        "findings": [finding_json(finding) for finding in review.findings],
    }


def report_json(review: Review) -> dict[str, Any]:
    tasks = [
        {"task": task, "verdict": verdict, "max_concurrent": most, "binding_limit": limit}
        for task, verdict, most, limit in review.verdicts
    ]
    return summary_json(review) | {"tasks": tasks}
