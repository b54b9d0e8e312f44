"""Conditions in retry_on that do not do what they seem to."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from planner.limits.model import TaskNode
from planner.limits.retries import Retries, is_permanent, matches, recovers
from planner.plan.schema import Failure
from planner.rules.context import Context
from planner.rules.finding import Finding, fix_tasks, split_paused, who
from planner.wording import count

RULE = "retry-mismatch"


class Mismatch(NamedTuple):
    name: str  # Of the condition or the failure.
    problem: str  # It is part of the finding's id, so a change to its words makes the finding new.
    fix: str


def check(context: Context) -> Iterator[Finding]:
    affected: dict[Mismatch, list[TaskNode]] = defaultdict(list)
    for task in context.deployment.tasks:
        if task.retries.conditions:
            for mismatch in _mismatches(task.retries):
                affected[mismatch].append(task)
    for mismatch, all_tasks in affected.items():
        for tasks in split_paused(all_tasks):
            yield Finding(
                rule=RULE,
                severity="warning",
                verdict="ok",
                resource=mismatch.name,
                subject=f"{mismatch.name} {mismatch.problem}",
                tasks=tasks,
                message=f"In the retry_on of {who(tasks)}, {mismatch.name} {mismatch.problem}.",
                consequence="The task is not retried in the way that its retry_on suggests.",
                fixes=[fix_tasks(mismatch.fix, tasks)],
            )


def _mismatches(retries: Retries) -> list[Mismatch]:
    found = [_of_condition(retries, index) for index in range(len(retries.conditions))]
    found += [_of_failure(retries, failure) for failure in retries.failures]
    return [mismatch for mismatch in dict.fromkeys(found) if mismatch]


def _of_condition(retries: Retries, index: int) -> Mismatch | None:
    condition = retries.conditions[index]
    name = str(condition)
    for earlier in retries.conditions[:index]:
        if matches(earlier, condition):
            return Mismatch(name, f"is never reached, because {earlier} matches first", "Move it up, or remove it.")
    if condition.retry:
        wanted = condition.max_attempts or 2
        tries = retries.count + 1
        if wanted <= tries:
            return None
        asks = f"allows {count(wanted, 'attempt')}" if condition.max_attempts else "asks for a retry"
        problem = f"{asks}, but retries: {retries.count} allows {tries} in all"
        return Mismatch(name, problem, f"Raise retries to {wanted - 1}.")
    if not condition.status or not recovers(condition.status):
        return None
    if any(is_permanent(failure) and matches(condition, failure) for failure in retries.failures):
        return None
    return Mismatch(name, "usually recovers, but is not retried", "Set retry: true on that condition.")


def _of_failure(retries: Retries, failure: Failure) -> Mismatch | None:
    if not failure.rate or failure.error == "*" or failure.result or is_permanent(failure):
        return None
    condition = retries.condition_for(failure)
    if condition is None:
        return None
    if condition.retry and condition.max_attempts != 1:
        return None
    if not condition.retry and condition.status and recovers(condition.status):
        return None  # The condition itself is reported.
    problem = f"is transient, but {condition} stops it being retried"
    return Mismatch(str(failure), problem, f"Add a condition for it ahead of {condition}.")
