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
class TaskOfPlan(VerdictReport):
    plan: str = ""


@dataclass
class NotChecked:
    file: str
    message: str


@dataclass
class _Summary:
    summary: str
    status: Status
    not_checked: list[NotChecked]
    verdicts: dict[str, int]
    notes: list[str]
    findings: list[CheckedFinding]


@dataclass
class ReportOnOnePlan(_Summary):
    tasks: list[VerdictReport]


@dataclass
class ReportOnPlans(_Summary):
    tasks: list[TaskOfPlan]


def check_report(checked: list[Checked], with_baseline: bool) -> ReportOnOnePlan | ReportOnPlans:
    summary = _summary(checked, with_baseline)
    if len(checked) == 1:
        return ReportOnOnePlan(**vars(summary), tasks=VerdictReport.of_every_task(checked[0].review))
    tasks = []
    for one in checked:
        for task in TaskOfPlan.of_every_task(one.review):
            task.plan = one.review.plan.name
            tasks.append(task)
    return ReportOnPlans(**vars(summary), tasks=tasks)


def _summary(checked: list[Checked], with_baseline: bool) -> _Summary:
    tally: Counter[str] = Counter()
    notes = []
    findings = []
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
    headline = headline_of(checked)
    not_checked = [NotChecked(problem.file, problem.message) for problem in shortfalls_of(checked)]
    return _Summary(headline.text, headline.status, not_checked, dict(tally), notes, findings)
