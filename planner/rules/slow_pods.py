"""The part of queued-timeout that is about KubernetesExecutor, which makes only so many pods in each loop."""

from math import ceil
from typing import NamedTuple

from planner.limits.model import TaskNode
from planner.limits.pods import loops_before_last_pod
from planner.rules.context import Context
from planner.rules.finding import Fix, PlanPart
from planner.wording import count, span


class SlowPods(NamedTuple):
    tasks: list[TaskNode]
    message: str
    fixes: list[Fix]


def slow_pods(context: Context) -> SlowPods | None:
    scheduler = context.deployment.scheduler
    timeout = scheduler.queued_timeout
    loops_allowed = timeout.seconds // scheduler.loop + 1
    pods_in_time = int(loops_allowed * scheduler.pods_per_loop)
    if scheduler.parallelism <= pods_in_time or not any(route.makes_pods for route in context.by_route):
        return None
    in_pods = [task for task in context.load.tasks if task.lane and task.lane.route.makes_pods]
    dags = context.busy_times.busiest(context.load.peak_by_dag(in_pods))
    tasks = [task for task in in_pods if task.dag in dags]
    queued = min(context.load.peak(tasks), scheduler.parallelism)
    if queued <= pods_in_time:
        return None
    wait = span(loops_before_last_pod(queued, scheduler) * scheduler.loop)
    batch_size = ceil(queued / loops_allowed / max(scheduler.count, 1))
    message = (
        f"A task can wait {wait} for its pod, and {timeout.setting} is {span(timeout.seconds)}. "
        f"{count(queued, 'task')} can be queued together, and KubernetesExecutor makes "
        f"{count(scheduler.pods_per_loop, 'pod')} in each scheduler loop of {span(scheduler.loop)}."
    )
    fixes = [
        Fix(f"Raise worker_pods_creation_batch_size to {batch_size:,} or more.", PlanPart.SETTINGS),
        Fix(f"Raise {timeout.setting} above {wait}.", PlanPart.SETTINGS),
    ]
    return SlowPods(tasks, message, fixes)
