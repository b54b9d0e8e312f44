from collections.abc import Iterator

from planner.rules.context import Context
from planner.rules.finding import Finding, Fix
from planner.wording import shown

RULE = "logs-lost"


def check(context: Context) -> Iterator[Finding]:
    deployment = context.deployment
    if not deployment.workers_keep_logs:
        return
    routes = context.by_route
    causes = [
        (
            g.name,
            f"{shown(g.name)} scales between {g.min_replicas:,} and {g.max_replicas:,} replicas",
            [r for r in routes if g in r.groups],
        )
        for g in deployment.groups
        if g.min_replicas < g.max_replicas
    ]
    containers = [route for route in routes if route.makes_containers]
    causes += [(containers[0].executor, "Each task's container ends with it", containers)] if containers else []
    for resource, cause, own in causes:
        yield Finding(
            rule=RULE,
            severity="info",
            verdict="ok",
            resource=resource,
            tasks=[task for route in own for task in routes[route]],
            message=f"{cause}, and workers serve their own logs.",
            consequence="A task's log cannot be fetched once its worker is gone, although the task ran.",
            fixes=[Fix("Keep logs in remote storage or on a shared volume.", "settings")],
        )
