"""Tasks that together can make requests faster than a dependency allows."""

from collections.abc import Iterator

from planner.limits.dependencies import DependencyUsage
from planner.plan.schema import RateLimit
from planner.rules.context import Context
from planner.rules.finding import Finding, Fix, PlanPart
from planner.wording import count, shown, verb

RULE = "rate-limit-overload"


def check(context: Context) -> Iterator[Finding]:
    for usage in context.dependencies:
        bucket = usage.budget.rate_limit
        if bucket is None or not usage.outruns_bucket:
            continue
        if bucket.scope == "process":
            yield _with_a_bucket_each(usage, bucket)
        else:
            yield _with_one_bucket(usage, bucket)


def _with_a_bucket_each(usage: DependencyUsage, bucket: RateLimit) -> Finding:
    unchecked = usage.processes * bucket.per_second
    return _finding(
        usage,
        message=f"Each task has its own rate limiter, so {count(usage.processes, 'task')} at {bucket.per_second:g} "
        f"{verb(bucket.per_second, 'token', 'tokens')} a second each make {unchecked:,.4g}. "
        f"These tasks can use {usage.rate:,.4g} a second. "
        f"{_what_it_allows(usage, bucket)}",
        consequence="No limiter sees the others, so the dependency refuses the excess with 429s.",
        fixes=[
            _pool_fix(usage, _pool_that_keeps_the_rate(usage)),
            Fix("Share one rate limiter between the tasks.", PlanPart.DEPENDENCY, usage.budget.resource),
        ],
    )


def _with_one_bucket(usage: DependencyUsage, bucket: RateLimit) -> Finding:
    if usage.fastest_rate > bucket.per_second:
        fix = "Put the tasks in a pool of 1 slot. Even one task is over the rate limit, so it will still be slowed."
    else:
        fix = _pool_that_keeps_the_rate(usage)
    return _finding(
        usage,
        message=f"{count(usage.processes, 'task')} at once can ask for {usage.rate:,.4g} tokens a second. "
        f"{_what_it_allows(usage, bucket)}",
        consequence="Tasks wait for tokens while they hold their slots, and run longer than planned.",
        fixes=[_pool_fix(usage, fix)],
    )


def _what_it_allows(usage: DependencyUsage, bucket: RateLimit) -> str:
    return f"{shown(usage.budget.resource)} allows {bucket.per_second:g} a second, with a burst of {bucket.burst:g}."


def _pool_that_keeps_the_rate(usage: DependencyUsage) -> str:
    return f"Put the tasks in a pool of {count(usage.safe_instances, 'slot')}, which keeps them within the rate limit."


def _pool_fix(usage: DependencyUsage, text: str) -> Fix:
    return Fix(text, PlanPart.POOL, new={"name": usage.budget.resource, "slots": usage.safe_instances})


def _finding(usage: DependencyUsage, message: str, consequence: str, fixes: list[Fix]) -> Finding:
    return Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource=usage.budget.resource,
        tasks=[task for task, use in usage.uses.items() if use.requests != 0],
        message=message,
        consequence=consequence,
        fixes=fixes,
    )
