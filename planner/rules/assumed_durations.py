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
    dependency_overload,
    rate_limit_overload,
    backfill_crowding,
    scheduler_crowding,
)


def spare_tasks(findings: list[Finding], context: Context) -> None:
    """Run the rules that fired again without the assumption. A warning that then goes away keeps no verdict."""
    fired = {finding.rule for finding in findings}
    rules = {module.RULE: module for module in RULES_THAT_ASSUME if module.RULE in fired}
    deployment = context.deployment
    if not rules or all(task.duration for task in deployment.tasks if task.lane):
        return
    confirmed: set[str] = set()
    with deployment.without_assumed_durations():
        again = Context(deployment, context.faults, context.priorities)
        for rule, module in rules.items():
            again.only = {finding.limit for finding in findings if finding.rule == rule and finding.limit}
            confirmed.update(finding.identity for finding in module.check(again))
    for finding in findings:
        if finding.rule in rules and finding.identity not in confirmed:
            finding.verdict = "ok"
            finding.message += (
                f" This rests on an assumed {span(ASSUMED_DURATION)} for tasks with no duration, "
                "so no task is marked at-risk."
            )
            finding.fixes.insert(0, Fix("State the tasks' durations, or import history, to see whether it holds."))
