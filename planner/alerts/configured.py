"""Queue-age thresholds from the configured limits and durations."""

from collections.abc import Iterator
from math import inf

from planner.alerts.model import LEAST_PAGE, LEAST_WARN, Alert, State, Unwatched
from planner.limits.limit import Status
from planner.limits.load import Load
from planner.limits.longest_waits import Wait, queued_waits, scheduled_waits
from planner.limits.model import ASSUMED_DURATION, TaskNode
from planner.limits.usage import PoolUsage, QueueUsage, Usage
from planner.wording import count, exact_span, span, verb

WARN_FACTOR, PAGE_FACTOR = 1.25, 2


def from_configuration(load: Load, usage: Usage) -> tuple[list[Alert], list[Unwatched]]:
    found = [*_for_pools(load, usage.pools), *_for_queues(load, usage.queues)]
    return [item for item in found if isinstance(item, Alert)], [item for item in found if isinstance(item, Unwatched)]


def _for_pools(load: Load, pools: list[PoolUsage]) -> Iterator[Alert | Unwatched]:
    waits = scheduled_waits(load, pools)
    for use in pools:
        pool = use.pool
        if pool.capacity == 0:
            rule = "missing-pool" if pool.is_missing else "closed-limit"
            yield Unwatched(
                "scheduled",
                pool.resource,
                f"Nothing can start in it, so no wait is normal ({rule}).",
                pool.status is Status.KNOWN,
            )
            continue
        calm = "No limit holds its tasks back" if use.users else "No task that can run uses it"
        if pool.status is Status.UNKNOWN:
            calm = "No known limit holds its tasks back"
        alert = _alert("scheduled", pool.resource, waits.get(pool), calm, use.users)
        if pool.status is Status.UNKNOWN:
            alert.reason += " The pool's size is not known, so real waits may be longer."
        yield alert


def _for_queues(load: Load, queues: list[QueueUsage]) -> Iterator[Alert | Unwatched]:
    longest: dict[str, Alert] = {}
    waits = queued_waits(load, queues)
    for queue in queues:
        route = queue.route
        if not route.is_unserved and route.is_configured:
            alert = _alert("queued", route.queue, waits[route], _why_calm(queue), queue.users)
            if not route.complete:
                alert.reason += " Its workers are not all known, so real waits may differ."
            if route.queue not in longest or alert.normal_wait_s > longest[route.queue].normal_wait_s:
                longest[route.queue] = alert
    yield from longest.values()
    for name in {queue.route.queue for queue in queues if queue.route.is_unserved} - longest.keys():
        yield Unwatched("queued", name, "No worker reads it. That needs a fix, not a threshold (no-worker).")


def _why_calm(queue: QueueUsage) -> str:
    if not queue.route.needs_worker:
        return f"Each task goes to {queue.route.dispatch.value}"
    if not queue.users:
        return "No task that can run uses it"
    if queue.share == inf:
        return "No wait for a worker can be worked out"
    return f"Its workers can take all that is queued at once ({queue.demand:,.0f} at most)"


def _alert(state: State, resource: str, wait: Wait | None, calm: str, users: list[TaskNode]) -> Alert:
    normal = wait.seconds if wait else 0
    warn, page = max(WARN_FACTOR * normal, LEAST_WARN), max(PAGE_FACTOR * normal, LEAST_PAGE)
    reason = _explain(wait, calm) if wait and normal else f"{calm}, so the normal wait is 0."
    warns = f"{WARN_FACTOR} × that" if warn > LEAST_WARN else f"the minimum, {span(warn)}"
    pages = f"{PAGE_FACTOR} × that" if page > LEAST_PAGE else f"the minimum, {span(page)}"
    # However long the line, a slot frees as soon as the longest task ends.
    stall = max(
        PAGE_FACTOR * (max((task.held_p95 for task in users), default=0) + (wait.startup if wait else 0)), LEAST_PAGE
    )
    if stall < page:
        pages += f", or once nothing has started for {exact_span(round(stall, 1))}, twice its longest task"
    return Alert(
        no_progress_after_s=round(stall, 1) if stall < page else None,
        state=state,
        resource=resource,
        warn_after_s=round(warn, 1),
        page_after_s=round(page, 1),
        normal_wait_s=round(normal, 1),
        assumed_durations=bool(wait and wait.waves and wait.assumed),
        reason=f"{reason} Warn at {warns}; page at {pages}.",
    )


def _explain(wait: Wait, calm: str) -> str:
    startup = f"{span(wait.startup)} of worker start-up"
    if not wait.waves:
        return f"{calm}, so the normal wait is {startup}."
    reason = (
        f"{count(wait.arrivals, 'task')} can arrive together, and {round(wait.at_once):,} at a time get through "
        f"{wait.limit}. The last waits for {count(wait.waves, 'wave')} × {span(wait.p95)}"
        f"{' + ' + startup if wait.startup else ''} = {span(wait.seconds)}."
    )
    if wait.assumed:
        states = verb(wait.assumed, "states", "state")
        reason += f" {span(ASSUMED_DURATION)} is assumed for {count(wait.assumed, 'task')} that {states} no duration."
    return reason
