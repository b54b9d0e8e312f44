"""What a change to the alert overrides would do to the thresholds."""

from dataclasses import dataclass

from planner.alerts.model import Alert
from planner.limits.usage import usage
from planner.store import models
from planner.store.alerts import alert_rows
from planner.store.plans import Outcome, with_capacity

MOST_LISTED = 50


@dataclass
class ThresholdChange:
    state: str
    resource: str
    before: Alert | None  # None where it has no threshold of its own.
    after: Alert | None


def threshold_changes(preview: Outcome) -> list[ThresholdChange]:
    """For each override that a dry run adds, changes or removes."""
    keys = [change.key for change in preview.changes if change.kind == "alert_override"][:MOST_LISTED]
    if not keys or preview.created:
        return []
    plan = with_capacity(preview.plan)
    old = dict(models.Alert.objects.filter(plan=plan, key__in=keys).values_list("key", "detail"))
    new = alert_rows(plan, preview.review, usage(preview.review.load))[models.Alert]
    changes = []
    for key in keys:
        state, _, resource = key.partition("/")
        details = old.get(key, {}), new.get(key, {}).get("detail", {})
        before, after = (Alert.from_json(detail) if "basis" in detail else None for detail in details)
        changes.append(ThresholdChange(state, resource, before, after))
    return changes
