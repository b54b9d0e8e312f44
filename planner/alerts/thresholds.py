"""Queue-age thresholds from the configured limits and durations."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from math import inf
from typing import Any, Literal

from planner.limits.load import Load
from planner.limits.model import ASSUMED_DURATION, Dispatch
from planner.limits.usage import PoolUsage, QueueUsage, Usage
from planner.limits.waits import Wait, queued_waits, scheduled_waits
from planner.wording import count, span, verb

WARN_FACTOR, PAGE_FACTOR = 1.25, 2
LEAST_WARN, LEAST_PAGE = 120, 300
# Airflow resets a queued task's age at task_queued_timeout, so both alerts must come before that.
WARN_CEILING, PAGE_CEILING = 0.8, 0.9

State = Literal["scheduled", "queued"]


@dataclass(kw_only=True)
class Alert:
    state: State
    resource: str
    warn_after_s: float
    page_after_s: float
    for_s: float = 0  # Age only rises while a task waits, so there is no flapping to smooth over.
    basis: Literal["history", "forecast", "configuration"] = "configuration"
    samples: int = 0
    normal_wait_s: float
    assumed_durations: bool
    capacity_problem: bool = False
    reason: str


@dataclass
class Unwatched:
    state: State
    resource: str
    reason: str


@dataclass
class Suggestions:
    alerts: list[Alert] = field(default_factory=list)
    unwatched: list[Unwatched] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def suggest(load: Load, usage: Usage) -> Suggestions:
    suggestions = Suggestions()
    for item in sorted([*_for_pools(load, usage.pools), *_for_queues(load, usage.queues)], key=_order):
        if isinstance(item, Alert):
            suggestions.alerts.append(item)
        else:
            suggestions.unwatched.append(item)
    return suggestions


def _order(item: Alert | Unwatched) -> tuple[bool, str]:
    return item.state == "queued", item.resource


def _for_pools(load: Load, pools: list[PoolUsage]) -> Iterator[Alert | Unwatched]:
    waits = scheduled_waits(load, pools)
    for use in pools:
        pool = use.pool
        if pool.capacity == 0:
            rule = "missing-pool" if pool.status == "missing" else "closed-limit"
            yield Unwatched("scheduled", pool.resource, f"Nothing can start in it, so no wait is normal ({rule}).")
            continue
        calm = "No limit holds its tasks back" if use.users else "No task that can run uses it"
        if pool.status == "unknown":
            calm = "No known limit holds its tasks back"
        alert = _alert("scheduled", pool.resource, waits.get(pool), calm)
        if pool.status == "unknown":
            alert.reason += " The pool's size is not known, so real waits may be longer."
        yield alert


def _for_queues(load: Load, queues: list[QueueUsage]) -> Iterator[Alert | Unwatched]:
    timeout = load.deployment.plan.airflow.task_queued_timeout
    longest: dict[str, Alert] = {}
    waits = queued_waits(load, queues)
    for queue in queues:
        route = queue.route
        if not route.is_unserved and route.dispatch is not Dispatch.NOT_CONFIGURED:
            alert = _alert("queued", route.queue, waits[route], _why_calm(queue))
            if not route.complete:
                alert.reason += " Its workers are not all known, so real waits may differ."
            _fit_under(timeout, alert)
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


def _alert(state: State, resource: str, wait: Wait | None, calm: str) -> Alert:
    normal = wait.seconds if wait else 0
    warn, page = max(WARN_FACTOR * normal, LEAST_WARN), max(PAGE_FACTOR * normal, LEAST_PAGE)
    reason = _explain(wait, calm) if wait and normal else f"{calm}, so the normal wait is 0."
    warns = f"{WARN_FACTOR} × that" if warn > LEAST_WARN else f"the minimum, {span(warn)}"
    pages = f"{PAGE_FACTOR} × that" if page > LEAST_PAGE else f"the minimum, {span(page)}"
    return Alert(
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


def _fit_under(timeout: float, alert: Alert) -> None:
    warn, page = round(WARN_CEILING * timeout, 3), round(PAGE_CEILING * timeout, 3)
    if alert.warn_after_s <= warn and alert.page_after_s <= page:
        return
    alert.warn_after_s, alert.page_after_s = min(alert.warn_after_s, warn), min(alert.page_after_s, page)
    alert.reason += (
        f" Airflow resets the age at task_queued_timeout ({span(timeout)}), so the warning is held to "
        f"{span(warn)} and the page to {span(page)}."
    )
    if alert.normal_wait_s >= warn:
        alert.capacity_problem = True
        alert.reason += (
            " This is a capacity problem: normal waits reach these thresholds. "
            "Add workers, admit fewer tasks at once, or raise task_queued_timeout."
        )
