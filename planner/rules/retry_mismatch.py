from collections import defaultdict
from collections.abc import Iterator

from planner.limits.model import TaskNode
from planner.limits.retries import Retries, is_permanent, matches, recovers
from planner.rules.context import Context
from planner.rules.finding import Finding, fix_tasks, split_paused, who
from planner.wording import count

RULE = "retry-mismatch"
Mismatch = tuple[str, str, str]  # The condition, what is wrong with it, and the fix.


def check(context: Context) -> Iterator[Finding]:
    found: dict[Mismatch, dict[TaskNode, None]] = defaultdict(dict)
    for task in context.deployment.tasks:
        if task.retries.conditions:
            for mismatch in _mismatches(task.retries):
                found[mismatch][task] = None
    for (label, fault, fix), everyone in found.items():
        for tasks in split_paused(everyone):
            yield Finding(
                rule=RULE,
                severity="warning",
                verdict="ok",
                resource=label,
                subject=f"{label} {fault}",
                tasks=tasks,
                message=f"In {who(tasks)}, {label} {fault}.",
                consequence="The task is not retried in the way that its conditions suggest.",
                fixes=[fix_tasks(fix, tasks)],
            )


def _mismatches(retries: Retries) -> Iterator[Mismatch]:
    conditions, tries = retries.conditions, retries.count + 1
    for index, condition in enumerate(conditions):
        label = str(condition)
        if earlier := next((other for other in conditions[:index] if matches(other, condition)), None):
            yield label, f"is never reached, because {earlier} matches first", "Move it up, or remove it."
        elif condition.retry and (wanted := condition.max_attempts or 2) > tries:
            allowed = f"allows {count(wanted, 'attempt')}" if condition.max_attempts else "asks for a retry"
            yield (
                label,
                f"{allowed}, but retries: {retries.count} allows {tries} in all",
                f"Raise retries to {wanted - 1}.",
            )
        elif not condition.retry and condition.status and recovers(condition.status):
            if not any(is_permanent(failure) and matches(condition, failure) for failure in retries.failures):
                yield label, "usually recovers, but is not retried", "Retry it."
    for failure in retries.failures:
        match = retries.condition_for(failure)
        is_named = failure.rate and failure.error != "*" and not failure.result
        already_reported = match and match.status and recovers(match.status) and not match.retry
        if is_named and match and not already_reported and not is_permanent(failure):
            if not match.retry or match.max_attempts == 1:
                yield (
                    str(failure),
                    f"is transient, but {match} stops it being retried",
                    f"Add a condition for it ahead of {match}.",
                )
