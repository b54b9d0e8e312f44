"""Whether a change asks more of a dependency than its budget allows."""

from planner.rules.review import Review
from planner.wording import count, shown


def broken_budget(before: Review, after: Review) -> str:
    """Why the second review takes a dependency past its budget, or further past it than the first did."""
    for old, new in zip(before.dependencies, after.dependencies, strict=True):
        name = shown(new.budget.resource)
        if new.is_overloaded and new.connections > old.connections:
            return (
                f"{name} could get {count(new.connections, 'connection')}, against a budget of "
                f"{new.budget.max_connections}"
            )
        if new.budget.rate_limit and new.outruns_bucket and new.rate > old.rate:
            return (
                f"{name} could be asked for {new.rate:,.4g} tokens a second, against a refill of "
                f"{new.budget.rate_limit.per_second:g}"
            )
    return ""
