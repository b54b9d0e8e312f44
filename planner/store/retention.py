"""How long a plan keeps its history."""

from planner.history import attempts
from planner.store import history, models
from planner.store.plans import locked
from planner.store.reviews import review_again
from planner.wording import count


class Unconfirmed(Exception):
    """Keeping fewer days would delete attempts, and nobody has agreed to lose that many."""

    def __init__(self, days: int, attempts: int, is_stale: bool) -> None:
        super().__init__(f"Keeping {count(days, 'day')} deletes {count(attempts, 'attempt')} for good.")
        self.days = days
        self.attempts = attempts
        self.is_stale = is_stale  # Another number was confirmed.


def expire_history(plan: models.Plan) -> None:
    with locked(plan):
        update = history.Update(plan, attempts.none())
        if update.changed:
            update.save(plan, update.frame())
            review_again(plan)


def would_delete(plan: models.Plan, days: int) -> int:
    """How many attempts would go if the plan kept this many days."""
    return history.count_older(plan, days) if days < plan.history_days else 0


def keep_history_for(plan: models.Plan, days: int, confirmed: int | None = None) -> int:
    """Gives the number of attempts deleted. None are, unless `confirmed` is that very number."""
    with locked(plan):
        deleted = would_delete(plan, days)
        if deleted and deleted != confirmed:
            raise Unconfirmed(days, deleted, is_stale=confirmed is not None)
        plan.history_days = days
        plan.save(update_fields=["history_days"])
        expire_history(plan)
    return deleted
