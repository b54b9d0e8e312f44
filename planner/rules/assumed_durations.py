"""A warning that rests only on assumed durations marks no task at-risk."""

from planner.limits.model import ASSUMED_DURATION
from planner.rules import (
    backfill_crowding,
    dependency_overload,
    heavy_task_starvation,
    held_by_stuck_task,
    queued_timeout,
    rate_limit_overload,
    scheduler_crowding,
    triggerer_overload,
    wait_deadlock,
)
from planner.rules.context import Context
from planner.rules.finding import Finding, Fix
from planner.wording import span

# Durations reach these directly, or through the runs and the times of day that overlap.
RULES_THAT_ASSUME = (
    held_by_stuck_task,
    wait_deadlock,
    heavy_task_starvation,
    queued_timeout,
    triggerer_overload,
    dependency_overload,
    rate_limit_overload,
    backfill_crowding,
    scheduler_crowding,
)


def drop_assumed_verdicts(findings: list[Finding], context: Context) -> None:
    """Run the rules that fired again without the assumption. A warning that then goes away keeps no verdict."""
    rules = {module.RULE for module in RULES_THAT_ASSUME}
    doubtful = [finding for finding in findings if finding.rule in rules and finding.verdict != "blocked"]
    if not doubtful or all(task.duration for task in context.deployment.tasks if task.lane):
        return
    confirmed = _found_without_assuming(doubtful, context)
    for finding in doubtful:
        if finding.identity not in confirmed:
            finding.verdict = "ok"
            finding.message += (
                f" This assumes {span(ASSUMED_DURATION)} for tasks with no duration, so no task is marked at-risk."
            )
            finding.fixes.insert(0, Fix("Set the tasks' durations, or import history, to see if the risk is real."))


def _found_without_assuming(doubtful: list[Finding], context: Context) -> set[str]:
    identities: set[str] = set()
    with context.deployment.without_assumed_durations():
        second_look = Context(context.deployment, context.faults, context.priorities)
        for module in RULES_THAT_ASSUME:
            findings = [finding for finding in doubtful if finding.rule == module.RULE]
            if findings:
                second_look.only = {finding.limit for finding in findings if finding.limit}
                identities.update(finding.identity for finding in module.check(second_look))
    return identities
