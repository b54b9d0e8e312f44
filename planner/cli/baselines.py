"""`slotwise check --baseline`: tell the findings that were there before from the new ones."""

from dataclasses import dataclass
from typing import BinaryIO

from pydantic import ValidationError

from planner.cli.checking import Checked
from planner.plan import text
from planner.plan.problems import BadInput
from planner.plan.read import read_plan
from planner.rules.finding import SEVERITIES, Finding, Severity
from planner.rules.report import FindingReport
from planner.rules.review import review
from planner.serializing import from_json

NOT_A_BASELINE = "This is neither a plan nor the JSON output of `slotwise check`."


@dataclass
class EarlierFinding:
    """What a baseline needs of a finding in a report."""

    id: str
    severity: Severity
    tasks: list[str]
    plan: str | None = None  # A report on one plan does not name it.

    def covers(self, finding: Finding) -> bool:
        """Whether it was at least as severe, and had all of the finding's tasks."""
        if SEVERITIES.index(self.severity) > SEVERITIES.index(finding.severity):
            return False
        return set(self.tasks).issuperset(task.name for task in finding.tasks)


@dataclass
class EarlierReport:
    findings: list[EarlierFinding]


def apply_baseline(checked: list[Checked], baseline: BinaryIO) -> None:
    try:
        earlier = {(finding.plan, finding.id): finding for finding in _read(baseline)}
    except BadInput as error:
        raise error.in_file(baseline.name) from None
    for one in checked:
        plan = one.review.plan.name
        for finding in one.review.findings:
            old = earlier.get((plan, finding.identity)) or earlier.get((None, finding.identity))
            if old and old.covers(finding):
                one.known.add(finding)


def _read(file: BinaryIO) -> list[EarlierFinding]:
    content = file.read(text.MAX_BYTES + 1)
    document = text.load(text.decode(content))
    if document is None:  # The plan is new on this branch.
        return []
    if isinstance(document, dict) and "findings" in document:
        try:
            return from_json(EarlierReport, document).findings
        except ValidationError:
            raise BadInput.because(NOT_A_BASELINE) from None
    reports = map(FindingReport.of, review(read_plan(content)).findings)
    return [EarlierFinding(report.id, report.severity, report.tasks) for report in reports]
