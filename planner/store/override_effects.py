"""What a change to the alert overrides would do to the thresholds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from planner.alerts.model import Alert
from planner.limits.usage import usage
from planner.store import models
from planner.store.alerts import alert_rows
from planner.store.demand import with_current_demand
from planner.store.edits import Outcome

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
    plan = with_current_demand(preview.plan)
    stored = models.Alert.objects.filter(plan=plan, key__in=keys).values("key", "page_after_s", "detail")
    old = {row["key"]: row for row in stored}
    new = alert_rows(plan, preview.review, usage(preview.review.load))[models.Alert]
    changes = []
    for key in keys:
        state, _, resource = key.partition("/")
        changes.append(ThresholdChange(state, resource, _alert_in(old.get(key)), _alert_in(new.get(key))))
    return changes


def _alert_in(row: Mapping[str, Any] | None) -> Alert | None:
    if row is None or row["page_after_s"] is None:
        return None
    return Alert.from_json(row["detail"])
