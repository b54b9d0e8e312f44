"""Logs that stay on a worker which does not stay."""

from collections.abc import Iterator

from planner.limits.workers import Route
from planner.rules.context import Context
from planner.rules.finding import Finding, Fix, PlanPart
from planner.wording import shown

RULE = "logs-lost"


def check(context: Context) -> Iterator[Finding]:
    if not context.deployment.workers_keep_logs:
        return
    for group in context.deployment.groups:
        if group.min_replicas < group.max_replicas:
            routes = [route for route in context.by_route if group in route.groups]
            cause = f"{shown(group.name)} scales between {group.min_replicas:,} and {group.max_replicas:,} replicas"
            yield _finding(group.name, cause, routes, context)
    routes = [route for route in context.by_route if route.makes_containers]
    if routes:
        yield _finding(routes[0].executor, "Each task's container is removed when the task ends", routes, context)


def _finding(resource: str, cause: str, routes: list[Route], context: Context) -> Finding:
    tasks = []
    for route in routes:
        tasks += context.by_route[route]
    return Finding(
        rule=RULE,
        severity="info",
        verdict="ok",
        resource=resource,
        tasks=tasks,
        message=f"{cause}, and logs are kept only on the workers.",
        consequence="Once a worker is gone, the logs of the tasks that it ran cannot be fetched.",
        fixes=[Fix("Keep logs in remote storage or on a shared volume.", PlanPart.SETTINGS)],
    )
