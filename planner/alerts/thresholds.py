"""Each pool's and queue's thresholds: from the best basis there is, then ceilings, then overrides."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from planner.alerts.ceilings import hold_to_deadlines, hold_to_timeout
from planner.alerts.configured import from_configuration
from planner.alerts.model import Alert, Key, Suggestions, Unwatched
from planner.alerts.overrides import overridden
from planner.alerts.resized_pools import allow_for_resizing
from planner.limits.busy_times import BusyTimes
from planner.limits.load import Load, lane_of
from planner.limits.model import DagNode, TaskNode
from planner.limits.usage import Usage
from planner.plan.zones import is_offset
from planner.rules.review import Review

TOO_FEW_TO_LOWER = 30


def suggest(review: Review, usage: Usage, fits: Iterable[Alert] = ()) -> Suggestions:
    """`fits` are thresholds learnt from a forecast or from history. A later one takes the place of an earlier."""
    suggestions = Suggestions(queued_timeout=review.deployment.scheduler.queued_timeout.requeue_after)
    configured, unwatched = from_configuration(review.load, usage)
    alerts = _from_best_basis(configured, fits)
    for item in unwatched:
        alerts.pop(item.key, None)
    allow_for_resizing(alerts, review.load, usage.pools)
    _apply_ceilings(alerts.values(), review.load, suggestions.queued_timeout)
    for override in review.plan.alert_overrides:
        key = (override.state, override.resource)
        if key not in alerts:
            reason = "The plan does not use this pool or queue, so its other thresholds are the defaults."
            alerts[key] = replace(suggestions.for_any_other(override.state), resource=override.resource, reason=reason)
        alerts[key] = overridden(alerts[key], override)
    suggestions.alerts = sorted(alerts.values(), key=_pools_then_queues)
    suggestions.unwatched = sorted((item for item in unwatched if item.key not in alerts), key=_pools_then_queues)
    return suggestions


def _pools_then_queues(item: Alert | Unwatched) -> tuple[bool, str]:
    return item.state == "queued", item.resource


def _from_best_basis(configured: list[Alert], fits: Iterable[Alert]) -> dict[Key, Alert]:
    by_configuration = {alert.key: alert for alert in configured}
    alerts = dict(by_configuration)
    for fit in fits:
        alert = fit.copy()
        other = by_configuration.get(fit.key)
        if other and fit.samples < TOO_FEW_TO_LOWER and other.page_after_s > fit.page_after_s:
            alert.warn_after_s = other.warn_after_s
            alert.page_after_s = other.page_after_s
            alert.no_progress_after_s = other.no_progress_after_s
            alert.reason += f" Until there are more, the configuration's higher thresholds are used: {other.reason}"
        alerts[fit.key] = alert
    return alerts


def _apply_ceilings(alerts: Iterable[Alert], load: Load, queued_timeout: float) -> None:
    dags_with_deadlines: dict[Key, set[DagNode]] = defaultdict(set)
    for task in load.tasks:
        if task.dag.deadline:
            for key in waits_in(task):
                dags_with_deadlines[key].add(task.dag)
    busy_times = BusyTimes(load)
    for alert in alerts:
        if alert.state == "queued":
            hold_to_timeout(alert, queued_timeout)
        hold_to_deadlines(alert, dags_with_deadlines[alert.key], busy_times)


def waits_in(task: TaskNode) -> tuple[Key, Key]:
    """The task's pool and its queue."""
    lane = lane_of(task)
    return ("scheduled", lane.pool.resource), ("queued", lane.route.queue)


def time_zones(load: Load) -> dict[Key, str]:
    """Bursts follow the clock of the DAGs that make them, so each resource takes the zone of most of its work."""
    if all(dag.arrivals.timezone == "UTC" for dag in load.deployment.dags):
        return {}
    work: dict[Key, Counter[str]] = defaultdict(Counter)
    for task in load.tasks:
        # Exported rules need a named zone, and UTC fits a fixed offset as well as any.
        if task.dag.arrivals.is_by_the_clock and not is_offset(task.dag.arrivals.timezone):
            for key in waits_in(task):
                work[key][task.dag.arrivals.timezone] += task.width
    return {key: zones.most_common(1)[0][0] for key, zones in work.items()}
