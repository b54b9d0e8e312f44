from collections.abc import Iterator

from planner.limits.model import Dispatch, TaskNode
from planner.limits.retries import delay_after, most_attempts
from planner.limits.versions import Behaviour
from planner.rules.context import Context
from planner.rules.finding import Finding, Fix, fix_tasks, who
from planner.wording import span

RULE = "visibility-timeout"


def check(context: Context) -> Iterator[Finding]:
    timeout = context.deployment.plan.airflow.visibility_timeout
    if timeout is None:
        return
    lengths = {
        task: length
        for route, users in context.by_route.items()
        if route.dispatch is Dispatch.CELERY
        for task in users
        if task.spec.duration and not task.frees_slots
        if (length := _on_one_worker(task, context.deployment.behaviour)) > timeout
    }
    if tasks := list(lengths):
        longest = span(max(lengths.values()))
        yield Finding(
            rule=RULE,
            severity="warning",
            verdict="at-risk",
            resource="visibility_timeout",
            tasks=tasks,
            message=f"{who(tasks)} can run for {longest}; the broker's visibility timeout is {span(timeout)}.",
            consequence="The broker delivers the task again while it runs, which can end or repeat it.",
            fixes=[
                Fix(f"Raise visibility_timeout above {longest}.", "settings"),
                fix_tasks("Split the task, or let it defer while it waits.", tasks),
            ],
        )


def _on_one_worker(task: TaskNode, behaviour: Behaviour) -> float:
    """Retries inside the task all happen within one delivery."""
    spec = task.spec
    attempts = (
        max([most_attempts(spec, f) for f in spec.failures or ()], default=1) if spec.retry_style != "airflow" else 1
    )
    return attempts * task.p95 + sum(delay_after(spec, attempt, behaviour).most for attempt in range(1, attempts))
