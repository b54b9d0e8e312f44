"""A review as the JSON that the command line and the API both give."""

from collections.abc import Mapping
from typing import Any

from planner.rules.finding import Finding
from planner.rules.review import Review
from planner.wording import count, verb


def headline(tally: Mapping[str, int]) -> str:
    blocked, at_risk, unknown, ok = (tally[verdict] for verdict in ("blocked", "at-risk", "unknown", "ok"))
    if blocked:
        return f"{count(blocked, 'task')} can never run"
    if unknown:
        return f"The plan does not say enough to judge {count(unknown, 'task')}"
    if at_risk:
        return f"Every task can run, but {at_risk:,} {verb(at_risk, 'is', 'are')} at risk"
    if tally["waived"]:
        return f"Nothing new is flagged; the findings on {count(tally['waived'], 'task')} are waived"
    if ok:
        return f"All {ok:,} tasks can run" if ok > 1 else "The one task can run"
    return "Every DAG is paused" if tally["paused"] else "There are no tasks to check yet"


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


def summary_json(review: Review) -> dict[str, Any]:
    tally = review.tally()
    return {
        "summary": headline(tally),
        "verdicts": tally,
        "notes": review.deployment.notes,
        "findings": [finding_json(finding) for finding in review.findings],
    }


def report_json(review: Review) -> dict[str, Any]:
    tasks = [
        {"task": task, "verdict": verdict, "max_concurrent": most, "binding_limit": limit}
        for task, verdict, most, limit in review.verdicts
    ]
    return summary_json(review) | {"tasks": tasks}
