"""Demand and thresholds. They cost more than the findings, so a large plan's are worked out after its save."""

from planner.limits.usage import usage
from planner.rules.review import Review
from planner.store import models, rows
from planner.store.alerts import alert_rows
from planner.store.usage_rows import usage_rows

LARGEST_AT_ONCE = 2000


def work_out(plan: models.Plan, review: Review) -> rows.Tables:
    use = usage(review.load)
    return usage_rows(review, use) | alert_rows(plan, review, use)


def store(plan: models.Plan, tables: rows.Tables, wanted: int) -> None:
    for model, own in tables.items():
        rows.sync(model, plan, own)
    plan.capacity_stored = wanted


def outdate(plan: models.Plan, review: Review) -> None:
    plan.capacity_wanted += 1
    if len(review.deployment.tasks) <= LARGEST_AT_ONCE:
        store(plan, work_out(plan, review), plan.capacity_wanted)
