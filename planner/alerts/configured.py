"""Queue-age thresholds from the configured limits and durations."""

from collections.abc import Iterator
from math import inf

from planner.alerts.model import LEAST_PAGE, LEAST_WARN, WARN_CEILING, Alert, State, Unwatched
from planner.limits.limit import Status
from planner.limits.load import Load
from planner.limits.longest_waits import Wait, queued_waits, scheduled_waits
from planner.limits.model import ASSUMED_DURATION, TaskNode
from planner.limits.usage import PoolUsage, QueueUsage, Usage
from planner.wording import count, exact_span, span, verb

WARN_FACTOR = 1.25
PAGE_FACTOR = 2
# Limits can allow a backlog of any length, but an alert that comes later than this is no alert.
LATEST_PAGE = 7 * 86400
LATEST_WARN = WARN_CEILING * LATEST_PAGE
NOT_USED = "No task that can run uses it"


def from_configuration(load: Load, usage: Usage) -> tuple[list[Alert], list[Unwatched]]:
    found = [*_for_pools(load, usage.pools), *_for_queues(load, usage.queues)]
    alerts = [item for item in found if isinstance(item, Alert)]
    unwatched = [item for item in found if isinstance(item, Unwatched)]
    return alerts, unwatched


def _for_pools(load: Load, pools: list[PoolUsage]) -> Iterator[Alert | Unwatched]:
    waits = scheduled_waits(load, pools)
    for use in pools:
        pool = use.pool
        if pool.capacity == 0:
            rule = "missing-pool" if pool.is_missing else "closed-limit"
            reason = f"Nothing can start in this pool, so it has no normal wait ({rule})."
            yield Unwatched("scheduled", pool.resource, reason, is_deliberate=pool.status is Status.KNOWN)
            continue
        alert = _alert("scheduled", pool.resource, waits.get(pool), _why_pool_has_no_wait(use), use.users)
        if pool.status is Status.UNKNOWN:
            alert.reason += " The pool's size is not known, so real waits may be longer."
        yield alert


def _why_pool_has_no_wait(use: PoolUsage) -> str:
    if use.pool.status is Status.UNKNOWN:
        return "No known limit holds its tasks back"
    if not use.users:
        return NOT_USED
    return "No limit holds its tasks back"


def _for_queues(load: Load, queues: list[QueueUsage]) -> Iterator[Alert | Unwatched]:
    """Several executors can have a queue of one name. The one with the longest wait sets its thresholds."""
    longest: dict[str, Alert] = {}
    waits = queued_waits(load, queues)
    for queue in queues:
        route = queue.route
        if route.is_unserved or not route.is_configured:
            continue
        alert = _alert("queued", route.queue, waits[route], _why_queue_has_no_wait(queue), queue.users)
        if not route.complete:
            alert.reason += " Its workers are not all known, so real waits may differ."
        if route.queue not in longest or alert.normal_wait_s > longest[route.queue].normal_wait_s:
            longest[route.queue] = alert
    yield from longest.values()
    unserved = {queue.route.queue for queue in queues if queue.route.is_unserved}
    for name in unserved - longest.keys():
        yield Unwatched("queued", name, "No worker reads it. That needs a fix, not a threshold (no-worker).")


def _why_queue_has_no_wait(queue: QueueUsage) -> str:
    if not queue.route.needs_worker:
        return f"Each task goes to {queue.route.dispatch.value}"
    if not queue.users:
        return NOT_USED
    if queue.share == inf:
        return "The wait for a worker cannot be worked out"
    return f"Its workers have room for every task that can be queued at once ({queue.demand:,.0f} at most)"


def _alert(state: State, resource: str, wait: Wait | None, why_no_wait: str, users: list[TaskNode]) -> Alert:
    wait = wait or Wait(limit="", arrivals=0, at_once=0)
    normal = min(wait.seconds, LATEST_PAGE)
    warn = min(max(WARN_FACTOR * normal, LEAST_WARN), LATEST_WARN)
    page = min(max(PAGE_FACTOR * normal, LEAST_PAGE), LATEST_PAGE)
    # However long the line, a slot frees as soon as the longest task ends.
    longest_task = max((task.held_p95 for task in users), default=0) + wait.startup
    stall = max(PAGE_FACTOR * longest_task, LEAST_PAGE)
    alert = Alert(
        state=state,
        resource=resource,
        warn_after_s=round(warn, 1),
        page_after_s=round(page, 1),
        no_progress_after_s=round(stall, 1) if stall < page else None,
        normal_wait_s=round(normal, 1),
        assumed_durations=bool(wait.waves and wait.assumed),
        capacity_problem=normal >= LATEST_WARN,
        reason=_explain_wait(wait, why_no_wait),
    )
    alert.reason += f" {_explain_thresholds(alert)}"
    if alert.capacity_problem:
        alert.reason += f" {_explain_backlog(users)}"
    return alert


def _explain_wait(wait: Wait, why_no_wait: str) -> str:
    if not wait.seconds:
        return f"{why_no_wait}, so the normal wait is 0."
    startup = f"{span(wait.startup)} for a worker to start"
    if not wait.waves:
        return f"{why_no_wait}, so the normal wait is {startup}."
    reason = (
        f"{count(wait.arrivals, 'task')} can arrive together, and {round(wait.at_once):,} at a time get through "
        f"{wait.limit}."
    )
    if wait.seconds > LATEST_PAGE:
        reason += f" The last would wait for more than {span(LATEST_PAGE)}."
    else:
        arithmetic = f"{count(wait.waves, 'wave')} × {span(wait.p95)}"
        if wait.startup:
            arithmetic += f" + {startup}"
        reason += f" The last waits for {arithmetic} = {span(wait.seconds)}."
    if wait.assumed:
        states = verb(wait.assumed, "states", "state")
        reason += f" {span(ASSUMED_DURATION)} is assumed for {count(wait.assumed, 'task')} that {states} no duration."
    return reason


def _explain_thresholds(alert: Alert) -> str:
    warn = _explain_threshold(alert.warn_after_s, WARN_FACTOR, LEAST_WARN, LATEST_WARN)
    page = _explain_threshold(alert.page_after_s, PAGE_FACTOR, LEAST_PAGE, LATEST_PAGE)
    if alert.no_progress_after_s:
        page += f", or once nothing has started for {exact_span(alert.no_progress_after_s)}"
        if alert.no_progress_after_s > LEAST_PAGE:
            page += ", which is twice its longest task"
    return f"Warn at {warn}; page at {page}."


def _explain_threshold(seconds: float, factor: float, least: float, most: float) -> str:
    if seconds <= least:
        return f"the minimum, {span(least)}"
    if seconds >= most:
        return f"the maximum, {exact_span(most)}"
    return f"{factor} × that"


def _explain_backlog(users: list[TaskNode]) -> str:
    problem = "A backlog this long is a capacity problem"
    if any(task.dag.backfill for task in users):
        return f"{problem}: lower the backfill's max_active_runs, or raise the limit."
    return f"{problem}: raise the limit, or start less work at once."
