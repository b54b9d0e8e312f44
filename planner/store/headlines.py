"""A stored plan's headlines, given what could not be read of its deployment."""

from planner.rules.headlines import READ_IN_PART, Headline
from planner.rules.page_headlines import Headlines
from planner.serializing import from_json
from planner.store import models, syncing
from planner.store.edits import Outcome

SYNC_FAILED = "The last sync failed"


def stored(plan: models.Plan) -> Headlines:
    return from_json(Headlines, plan.headlines)


def gap_in(plan: models.Plan) -> str:
    """What could not be read, if anything. It changes with no review, so it is not stored with the headlines."""
    if syncing.failure(plan):
        return SYNC_FAILED
    if any(plan.sources.values_list("left_unread", flat=True)):
        return READ_IN_PART
    return ""


def gap_after(outcome: Outcome) -> str:
    """The same for a change that may not have been saved."""
    if outcome.plan.pk and syncing.failure(outcome.plan):
        return SYNC_FAILED
    return READ_IN_PART if outcome.is_read_in_part else ""


def of_plan(plan: models.Plan) -> Headline:
    return stored(plan).plan.given(gap_in(plan))
