"""How long a plan keeps its history."""

from planner.history import attempts
from planner.store import history, models
from planner.store.plans import locked, review_again


def expire_history(plan: models.Plan) -> None:
    with locked(plan):
        update = history.Update(plan, attempts.none())
        if update.changed:
            update.save(plan, update.frame())
            review_again(plan)


def keep_history_for(plan: models.Plan, days: int) -> None:
    with locked(plan):
        plan.history_days = days
        plan.save(update_fields=["history_days"])
        expire_history(plan)
