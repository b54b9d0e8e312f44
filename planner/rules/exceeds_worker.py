from collections.abc import Iterator

from planner.limits.load import grouped, lane_of
from planner.rules.context import Context
from planner.rules.finding import Fate, Finding, Fix, fix_tasks, slots_asked, split_paused, who
from planner.rules.no_worker import what_airflow_does
from planner.wording import shown

RULE = "exceeds-worker"


def check(context: Context) -> Iterator[Finding]:
    lanes = [lane for lane in context.deployment.lanes if lane.route.groups and not lane.worker_claim.fits]
    oversized = (task for lane in lanes for task in lane.tasks)
    for route, everyone in grouped(oversized, lambda task: lane_of(task).route).items():
        largest = max(route.groups, key=lambda group: group.concurrency)
        for tasks in split_paused(everyone):
            needed = max(task.pool_slots for task in tasks)
            yield Finding(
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
                consequence="An Edge worker only fetches a task whose pool_slots fit its own concurrency. "
                + what_airflow_does(context.deployment),
                fixes=[
                    Fix(
                        f"Raise the concurrency of {shown(largest.name)} to {needed:,}.",
                        "worker",
                        largest.name,
                    ),
                    fix_tasks(f"Lower pool_slots to {largest.concurrency:,} or fewer.", tasks),
                ],
            )
