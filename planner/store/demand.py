"""The demand on each pool, queue and dependency, and the thresholds that follow from it.

They cost more than the findings, so a large plan's are worked out after it is saved: by a worker, or by the first
reader if that comes sooner.
"""

from functools import partial

from django.db import transaction
from huey.contrib.djhuey import db_task

from planner.limits.usage import usage
from planner.rules.review import Review, review
from planner.store import models, rows
from planner.store.alerts import alert_rows
from planner.store.plans import load, locked
from planner.store.turns import taking_turns
from planner.store.usage_rows import usage_rows

MOST_TASKS_AT_ONCE = 2000


def update_demand(plan: models.Plan, result: Review) -> None:
    """Save the plan after something has changed its demand or thresholds. The caller holds the plan's lock."""
    plan.demand_wanted += 1
    if len(result.deployment.tasks) <= MOST_TASKS_AT_ONCE:
        _store(plan, _work_out(plan, result), plan.demand_wanted)
    else:
        plan.save()
        transaction.on_commit(partial(store_demand_later.schedule, [plan.pk, plan.demand_wanted], delay=1))


@db_task()
def store_demand_later(plan_id: int, wanted: int) -> None:
    """If the plan has changed again, a later message does the work."""
    plan = models.Plan.objects.filter(pk=plan_id, demand_wanted=wanted).first()
    if plan:
        with_current_demand(plan)


def with_current_demand(plan: models.Plan) -> models.Plan:
    """For whoever reads demand or thresholds. If someone is already working them out, this waits for the result."""
    if not plan.has_current_demand:
        with taking_turns(plan.pk):
            plan.refresh_from_db()
            if not plan.has_current_demand:
                _catch_up(plan)
    return plan


def _catch_up(plan: models.Plan) -> None:
    """The plan is locked only to store the result, so that edits and polls need not wait."""
    document = load(plan)
    wanted = plan.demand_wanted
    tables = _work_out(plan, review(document))
    with locked(plan):
        if plan.demand_stored < wanted:
            _store(plan, tables, wanted)


def _work_out(plan: models.Plan, result: Review) -> rows.Tables:
    use = usage(result.load)
    return usage_rows(result, use) | alert_rows(plan, result, use)


def _store(plan: models.Plan, tables: rows.Tables, wanted: int) -> None:
    for model, table in tables.items():
        rows.sync(model, plan, table)
    plan.demand_stored = wanted
    plan.save()
