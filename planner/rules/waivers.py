"""Findings that someone has accepted."""

from collections.abc import Collection
from datetime import date

from planner.plan.schema import Waiver
from planner.rules.finding import Finding
from planner.wording import near_match

InForce = dict[tuple[str, str | None], Waiver]  # By rule and resource. No resource means any.


def apply_waivers(findings: list[Finding], waivers: list[Waiver], rules: Collection[str], today: date) -> list[str]:
    """Mark the waived findings, with those that follow from them. Returns notes on waivers that do not hold."""
    notes = []
    in_force: InForce = {}
    for waiver in waivers:
        title = waiver.rule
        if waiver.resource:
            title += f" {waiver.resource}"
        if waiver.rule not in rules:
            note = f"The waiver for {title} names no rule."
            similar = near_match(waiver.rule, rules)
            if similar:
                note += f" Did you mean {similar}?"
            notes.append(note)
        elif waiver.until and waiver.until < today:
            notes.append(f"The waiver for {title} ended on {waiver.until}.")
        else:
            in_force[waiver.rule, waiver.resource] = waiver
    for finding in findings:
        finding.waiver = _waiver_for(finding, in_force)
        if finding.waiver is None and finding.cause:
            finding.waiver = _waiver_for(finding.cause, in_force)
    return notes


def _waiver_for(finding: Finding, in_force: InForce) -> Waiver | None:
    return in_force.get((finding.rule, finding.resource)) or in_force.get((finding.rule, None))
