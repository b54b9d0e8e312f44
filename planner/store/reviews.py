"""Keeping a stored plan's findings current. They hold until the plan or the code changes, or a waiver or DAG ends."""

from datetime import timedelta

from django.utils import timezone

from planner.plan.parts import Parts, join
from planner.plan.read import validate
from planner.rules.review import Review, review
from planner.store import models, rows
from planner.store.demand import update_demand
from planner.store.plans import locked, stored_parts
from planner.store.results import store_review


def _review_stamp(plan: models.Plan) -> str:
    today = timezone.now().date().isoformat()
    waivers = models.Waiver.objects.filter(plan=plan).values_list("data", flat=True)
    ended = sum(waiver.get("until", today) < today for waiver in waivers)
    stamp = f"{rows.code_stamp()}, {ended} ended"
    return f"{stamp}, on {today}" if _has_a_dag_that_is_ending(plan) else stamp


def _has_a_dag_that_is_ending(plan: models.Plan) -> bool:
    """A DAG's last run can be due a whole interval after its end date, so the review is repeated daily for a year."""
    now = timezone.now()
    a_year_ago = now - timedelta(days=367)
    dags = models.Dag.objects.filter(plan=plan, data__has_key="end_date")
    ends = dags.values_list("data__end_date", flat=True)
    return any(a_year_ago.isoformat() <= end <= now.isoformat() for end in ends if end)


def with_current_findings(plan: models.Plan) -> models.Plan:
    """Review the plan again if its stored findings no longer hold."""
    if plan.reviewed_with != _review_stamp(plan):
        with locked(plan):
            if plan.reviewed_with != _review_stamp(plan):  # Someone else may have done it while we waited.
                parts = stored_parts(plan)
                save_review(plan, parts, review(validate(join(parts))))
    return plan


def review_again(plan: models.Plan) -> None:
    """For when something other than the plan has changed what its results should be."""
    models.Plan.objects.filter(pk=plan.pk).update(reviewed_with="")
    plan.reviewed_with = ""
    with_current_findings(plan)


def save_review(plan: models.Plan, parts: Parts, result: Review) -> None:
    """The caller holds the plan's lock."""
    store_review(plan, parts, result)
    plan.reviewed_with = _review_stamp(plan)
    update_demand(plan, result)
