"""A task asks for more slots than any Edge worker on its queue has."""

from collections import defaultdict
from collections.abc import Iterator

from planner.limits.model import Deployment, TaskNode
from planner.limits.workers import Route
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, PlanPart, fix_tasks, slots_asked, split_faulty, who
from planner.rules.no_worker import what_airflow_does
from planner.wording import shown

RULE = "exceeds-worker"


def check(context: Context) -> Iterator[Finding]:
    oversized: dict[Route, list[TaskNode]] = defaultdict(list)
    for lane in context.deployment.lanes:
        if lane.route.groups and not lane.worker_claim.fits:
            oversized[lane.route] += lane.tasks
    for route, all_tasks in oversized.items():
        for tasks in split_faulty(all_tasks):
            yield _finding(route, tasks, context.deployment)


def _finding(route: Route, tasks: list[TaskNode], deployment: Deployment) -> Finding:
    largest = max(route.groups, key=lambda group: group.concurrency)
    needed = max(task.pool_slots for task in tasks)
    return Finding(
        rule=RULE,
        severity="error",
        verdict="blocked",
        fate=Fate.FAILED,
        resource=route.queue,
        subject=str(route),
        limit=route,
        tasks=tasks,
        message=f"{who(tasks, 'asks', 'ask')} for {slots_asked(tasks)}; the largest worker on {route}, "
        f"in {shown(largest.name)}, has a concurrency of {largest.concurrency:,}.",
        consequence="An Edge worker only fetches a task whose pool_slots fit within its concurrency. "
        + what_airflow_does(deployment),
        fixes=[
            Fix(f"Raise the concurrency of {shown(largest.name)} to {needed:,}.", PlanPart.WORKER, largest.name),
            fix_tasks(f"Lower pool_slots to {largest.concurrency:,} or fewer.", tasks),
        ],
    )
