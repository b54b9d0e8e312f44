"""How long tasks stay queued while KubernetesExecutor makes their pods."""

from math import ceil

from planner.limits.scheduler import Scheduler


def loops_before_last_pod(tasks: float, scheduler: Scheduler) -> int:
    """If this many tasks are queued together."""
    return max(ceil(tasks / scheduler.pods_per_loop) - 1, 0)
