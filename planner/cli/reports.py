"""The output of `slotwise check --format json`."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from planner.cli.checking import Checked, headline_of, shortfalls_of
from planner.rules.headlines import Status
from planner.rules.report import FindingReport, VerdictReport

LEFT_OUT_IF_NONE = Field(exclude_if=lambda value: value is None)


@dataclass
class CheckedFinding(FindingReport):
    new: Annotated[bool | None, LEFT_OUT_IF_NONE] = None  # Only with a baseline.
    plan: Annotated[str | None, LEFT_OUT_IF_NONE] = None  # Only if several plans were checked.


@dataclass(slots=True)
class CheckedTask(VerdictReport):
    plan: Annotated[str | None, LEFT_OUT_IF_NONE] = None


@dataclass
class NotChecked:
    file: str
    message: str


@dataclass
class CheckReport:
    summary: str
    status: Status
    not_checked: list[NotChecked]
    verdicts: dict[str, int]
    notes: list[str]
    findings: list[CheckedFinding]
    tasks: list[CheckedTask]


def check_report(checked: list[Checked], with_baseline: bool) -> CheckReport:
    tally: Counter[str] = Counter()
    notes = []
    findings = []
    tasks = []
    for one in checked:
        plan = one.review.plan.name if len(checked) > 1 else None
        tally.update(one.review.tally())
        notes += one.review.deployment.notes
        for finding in one.review.findings:
            reported = CheckedFinding.of(finding)
            reported.plan = plan
            if with_baseline:
                reported.new = finding not in one.known
            findings.append(reported)
        for task in CheckedTask.of_every_task(one.review):
            task.plan = plan
            tasks.append(task)
    headline = headline_of(checked)
    not_checked = [NotChecked(problem.file, problem.message) for problem in shortfalls_of(checked)]
    return CheckReport(headline.text, headline.status, not_checked, dict(tally), notes, findings, tasks)
