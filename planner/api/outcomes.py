"""The answer to a request that changes a plan, or previews a change."""

from dataclasses import dataclass

from planner.plan.parts import ChangeReport
from planner.rules.report import ReviewReport
from planner.store.edits import Outcome
from planner.store.effects import Effects
from planner.store.override_effects import ThresholdChange, threshold_changes

CHANGES_ON_A_PAGE = 1000


@dataclass
class OutcomeReport:
    revision: int
    dry_run: bool
    change_count: int
    changes: list[ChangeReport]
    overruled: list[str]  # A sentence for each value typed by hand that is replaced.
    effects: Effects
    thresholds: list[ThresholdChange]  # Only in a dry run that changes an alert override.


@dataclass
class ImportedReport(OutcomeReport, ReviewReport):
    id: int | None  # None after a dry run that would create the plan.
    name: str
    created: bool


def outcome_report(outcome: Outcome, dry_run: bool, page: int) -> OutcomeReport:
    first = max(page - 1, 0) * CHANGES_ON_A_PAGE
    return OutcomeReport(
        revision=outcome.plan.revision,
        dry_run=dry_run,
        change_count=len(outcome.changes),
        changes=[ChangeReport.of(change) for change in outcome.changes[first : first + CHANGES_ON_A_PAGE]],
        overruled=outcome.overruled,
        effects=outcome.effects,
        thresholds=threshold_changes(outcome) if dry_run else [],
    )
