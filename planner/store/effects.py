"""What a change does to a plan's findings."""

from typing import Any

from planner.rules.finding import Finding
from planner.store import models

MOST_LISTED = 50
FIELDS = ("rule", "severity", "resource", "message", "task_count")


def effects_of(plan: models.Plan, findings: list[Finding]) -> dict[str, Any]:
    """The findings that appear, clear, or stay but now cover another number of tasks."""
    stored = models.Finding.objects.filter(plan=plan).values_list("key", *FIELDS) if plan.pk else ()
    old = {key: dict(zip(FIELDS, values, strict=True)) for key, *values in stored}
    new = {
        f.identity: dict(zip(FIELDS, (f.rule, f.severity, f.resource, f.message, len(f.tasks)), strict=True))
        for f in findings
    }
    lists = {
        "added": [brief for key, brief in new.items() if key not in old],
        "cleared": [brief for key, brief in old.items() if key not in new],
        "changed": [brief for key, brief in new.items() if key in old and brief != old[key]],
    }
    return {name: {"count": len(briefs), "findings": briefs[:MOST_LISTED]} for name, briefs in lists.items()}
