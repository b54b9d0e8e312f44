"""Findings that someone has accepted."""

from collections.abc import Collection
from datetime import date

from planner.plan.schema import Waiver
from planner.rules.finding import Finding
from planner.wording import near_match


def apply_waivers(findings: list[Finding], waivers: list[Waiver], rules: Collection[str], today: date) -> list[str]:
    """Mark the waived findings, with those that follow from them. Returns notes on waivers that do not hold."""
    notes, in_force = [], {}
    for waiver in waivers:
        title = " ".join(filter(None, [waiver.rule, waiver.resource]))
        if waiver.rule not in rules:
            near = near_match(waiver.rule, rules)
            notes.append(f"The waiver for {title} names no rule." + (f" Did you mean {near}?" if near else ""))
        elif waiver.until and waiver.until < today:
            notes.append(f"The waiver for {title} ended on {waiver.until}.")
        else:
            in_force[waiver.rule, waiver.resource] = waiver
    for finding in findings if in_force else ():
        keys = [(f.rule, resource) for f in (finding, finding.cause) if f for resource in (f.resource, None)]
        finding.waiver = next((in_force[key] for key in keys if key in in_force), None)
    return notes
