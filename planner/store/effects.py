"""What a change does to a plan's findings."""

from dataclasses import dataclass, fields

from planner.rules.finding import Finding, Severity
from planner.store import models

MOST_LISTED = 50


@dataclass
class BriefFinding:
    rule: str
    severity: Severity
    resource: str
    message: str
    task_count: int


@dataclass
class Effect:
    count: int
    findings: list[BriefFinding]  # The first few.


@dataclass
class Effects:
    added: Effect
    cleared: Effect
    changed: Effect  # Findings that stay, but say something else or cover another number of tasks.


def effects_of(plan: models.Plan, findings: list[Finding]) -> Effects:
    old = _stored_findings(plan)
    new = {finding.identity: _brief(finding) for finding in findings}
    return Effects(
        added=_effect([brief for key, brief in new.items() if key not in old]),
        cleared=_effect([brief for key, brief in old.items() if key not in new]),
        changed=_effect([brief for key, brief in new.items() if key in old and brief != old[key]]),
    )


def _stored_findings(plan: models.Plan) -> dict[str, BriefFinding]:
    if not plan.pk:
        return {}
    columns = [field.name for field in fields(BriefFinding)]
    stored = models.Finding.objects.filter(plan=plan).values_list("key", *columns)
    return {key: BriefFinding(*values) for key, *values in stored}


def _brief(finding: Finding) -> BriefFinding:
    return BriefFinding(finding.rule, finding.severity, finding.resource, finding.message, len(finding.tasks))


def _effect(findings: list[BriefFinding]) -> Effect:
    return Effect(len(findings), findings[:MOST_LISTED])
