"""More tasks can be deferred at once than the triggerers can watch."""

from collections.abc import Iterator

from planner.limits.load import InFlight
from planner.rules.context import Context
from planner.rules.finding import Finding, Fix, PlanPart, fix_tasks
from planner.wording import count

RULE = "triggerer-overload"


def check(context: Context) -> Iterator[Finding]:
    triggerers = context.deployment.triggerers
    if not context.deployment.deferring:
        return
    deferring = [task for task in context.load.tasks if task.triggerers is triggerers]
    if not 0 < triggerers.capacity < sum(task.width * task.dag.run_cap for task in deferring):
        return
    load = InFlight(context.deployment, context.load.absent, runs=context.load.runs, tasks=deferring)
    dags = context.busy_times.busiest(load.peak_by_dag(deferring))
    tasks = [task for task in deferring if task.dag in dags]
    peak = load.peak(tasks)
    if peak <= triggerers.capacity:
        return
    yield Finding(
        rule=RULE,
        severity="warning",
        verdict="at-risk",
        resource="triggerer",
        subject="triggerers",
        tasks=tasks,
        message=f"{count(peak, 'task')} can be deferred at once, and the triggerers can run "
        f"{count(triggerers.capacity, 'trigger')}.",
        consequence="The other triggers do not start until one ends, so their tasks resume late or time out.",
        fixes=[
            Fix("Add a triggerer, or raise [triggerer] capacity.", PlanPart.SETTINGS),
            fix_tasks("Put the tasks in a pool with include_deferred, which limits how many defer at once.", tasks),
        ],
    )
