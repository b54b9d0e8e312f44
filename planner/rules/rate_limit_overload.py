from collections.abc import Iterator

from planner.rules.context import Context
from planner.rules.finding import Finding, Fix
from planner.wording import count, shown

RULE = "rate-limit-overload"


def check(context: Context) -> Iterator[Finding]:
    for usage in context.dependencies:
        if usage.outruns_bucket and (bucket := usage.budget.rate_limit):
            name, safe, per_process = usage.budget.resource, usage.safe_instances, bucket.scope == "process"
            real = f"{shown(name)} refills {bucket.per_second:g} a second and holds {bucket.burst:g}"
            if per_process:
                message = (
                    "Each process keeps its own bucket, so "
                    f"{count(usage.processes, 'process', 'processes')} multiply it "
                    f"to {usage.processes * bucket.per_second:,.4g} tokens a second and can take "
                    f"{usage.rate:,.4g}; {real}."
                )
            else:
                message = (
                    f"{count(usage.processes, 'task')} at once can want {usage.rate:,.4g} tokens a second; {real}."
                )
            pool = Fix(
                f"Put its users in a pool of {count(safe, 'slot')}, which holds the real rate.",
                "pool",
                new={"name": name, "slots": safe},
            )
            if usage.fastest_rate > bucket.per_second and not per_process:
                pool.text = (
                    "Put its users in a pool of 1 slot. Even one is faster than the bucket, so it will take longer."
                )
            yield Finding(
                rule=RULE,
                severity="warning",
                verdict="at-risk",
                resource=name,
                tasks=[task for task, use in usage.uses.items() if use.requests != 0],
                message=message,
                consequence="No process sees the others, so the dependency refuses the excess with 429s."
                if per_process
                else "Tasks wait for tokens while they hold their slots, and run longer than planned.",
                fixes=[pool, *[Fix("Share one bucket between the processes.", "dependency", name)] * per_process],
            )
