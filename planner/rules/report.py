"""A review as the command line and the API report it."""

from dataclasses import dataclass
from datetime import date
from typing import Self

from planner.plan.schema import Waiver
from planner.rules.finding import Finding, Severity, Verdict
from planner.rules.headlines import Status, of_reviews
from planner.rules.review import Review
from planner.serializing import Json, as_json


def docs_link(rule: str) -> str:
    return f"docs/rules.md#{rule}"


@dataclass
class AppliedWaiver:
    rule: str
    resource: str | None
    reason: str | None
    until: date | None

    @classmethod
    def of(cls, waiver: Waiver) -> Self:
        return cls(waiver.rule, waiver.resource, waiver.reason, waiver.until)


@dataclass
class FindingReport:
    id: str
    rule: str
    severity: Severity
    resource: str
    message: str
    consequence: str
    fixes: list[str]
    caused_by: str | None  # The id of another finding.
    waiver: AppliedWaiver | None
    docs: str
    tasks: list[str]

    @classmethod
    def of(cls, finding: Finding) -> Self:
        return cls(
            id=finding.identity,
            rule=finding.rule,
            severity=finding.severity,
            resource=finding.resource,
            message=finding.message,
            consequence=finding.consequence,
            fixes=[fix.text for fix in finding.fixes],
            caused_by=finding.cause.identity if finding.cause else None,
            waiver=AppliedWaiver.of(finding.waiver) if finding.waiver else None,
            docs=docs_link(finding.rule),
            tasks=sorted([task.name for task in finding.tasks]),
        )


def finding_json(finding: Finding) -> Json:
    return as_json(FindingReport.of(finding))


@dataclass(slots=True)
class VerdictReport:
    task: str
    verdict: Verdict
    max_concurrent: int
    binding_limit: str

    @classmethod
    def of_every_task(cls, review: Review) -> list[Self]:
        return [cls(row.task, row.verdict, row.max_concurrent, row.binding_limit) for row in review.verdicts]


@dataclass
class PlanSummary:
    summary: str
    status: Status
    verdicts: dict[str, int]  # Tasks by verdict. Those that are waived or paused are counted apart.
    notes: list[str]


@dataclass
class ReviewReport(PlanSummary):
    findings: list[FindingReport]


def report_of(review: Review, gap: str = "") -> ReviewReport:
    """`gap` says what could not be read of the deployment, if anything."""
    headline = of_reviews([review]).given(gap)
    return ReviewReport(
        summary=headline.text,
        status=headline.status,
        verdicts=review.tally(),
        notes=review.deployment.notes,
        findings=[FindingReport.of(finding) for finding in review.findings],
    )
