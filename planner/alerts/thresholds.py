"""Each pool's and queue's thresholds, from the best basis at hand, held to timeouts and deadlines."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from planner.alerts.configured import from_configuration
from planner.alerts.model import DAY_MINUTES, PAGE_CEILING, WARN_CEILING, Alert, Levels, Suggestions, Window
from planner.alerts.overrides import overridden
from planner.alerts.resized_pools import allow_for_resizing
from planner.limits.busy_times import BusyTimes
from planner.limits.load import Load, lane_of
from planner.limits.model import DagNode, TaskNode
from planner.limits.order import awaited_parents
from planner.limits.usage import Usage
from planner.rules.review import Review
from planner.wording import exact_span, shown, span

Key = tuple[str, str]
TIME_TO_ACT = 600
TOO_FEW_TO_LOWER = 30
# Two polls. Shorter waits are the scheduler's own, so they are neither paged for nor blamed on capacity.
SHORTEST_WAIT = 60


class Ceiling(NamedTuple):
    warn: float
    page: float
    why: str
    remedy: str


def suggest(review: Review, usage: Usage, fits: Iterable[Alert] = ()) -> Suggestions:
    """`fits` are thresholds learnt from a forecast or from history. A later one takes the place of an earlier."""
    plan, load = review.plan, review.load
    queued_timeout = review.deployment.scheduler.queued_timeout.requeue_after
    configured, unwatched = from_configuration(load, usage)
    alerts = {alert.key: alert for alert in configured}
    alerts |= {fit.key: _no_lower_on_little(fit, alerts.get(fit.key)) for fit in fits}
    for item in unwatched:
        alerts.pop((item.state, item.resource), None)
    allow_for_resizing(alerts, load, usage.pools)
    deadlines, busy_times = _deadlines(load), BusyTimes(load)
    for alert in alerts.values():
        if alert.state == "queued":
            _hold_under(_timeout_ceiling(queued_timeout), alert, [alert, *alert.windows])
        _hold_to_deadlines(alert, deadlines.get(alert.key, set()), busy_times)
    for override in plan.alert_overrides:
        key = override.state, override.resource
        if key not in alerts:
            any_other = Suggestions(queued_timeout=queued_timeout).for_any_other(override.state)
            reason = "The rest is as for any pool or queue that the plan does not use."
            alerts[key] = replace(any_other, resource=override.resource, reason=reason)
        alerts[key] = overridden(alerts[key], override)
    return Suggestions(
        sorted(alerts.values(), key=lambda alert: (alert.state == "queued", alert.resource)),
        sorted(
            (u for u in unwatched if (u.state, u.resource) not in alerts),
            key=lambda u: (u.state == "queued", u.resource),
        ),
        queued_timeout,
    )


def _keys(task: TaskNode) -> tuple[Key, Key]:
    return ("scheduled", lane_of(task).pool.resource), ("queued", lane_of(task).route.queue)


def time_zones(load: Load) -> dict[Key, str]:
    """Bursts follow the clock of the DAGs that make them, so each resource takes the zone of most of its work."""
    if all(dag.arrivals.timezone == "UTC" for dag in load.deployment.dags):
        return {}
    work: dict[Key, Counter[str]] = defaultdict(Counter)
    for task in load.tasks:
        if task.dag.arrivals.is_by_the_clock:
            for key in _keys(task):
                work[key][task.dag.arrivals.timezone] += task.width
    return {key: zones.most_common(1)[0][0] for key, zones in work.items()}


def _no_lower_on_little(fit: Alert, configured: Alert | None) -> Alert:
    fit = replace(fit, windows=[replace(window) for window in fit.windows])
    if configured and fit.samples < TOO_FEW_TO_LOWER and configured.page_after_s > fit.page_after_s:
        levels = {name: getattr(configured, name) for name in ("warn_after_s", "page_after_s", "no_progress_after_s")}
        return replace(
            fit, **levels, reason=f"{fit.reason} So the configuration's higher thresholds stand: {configured.reason}"
        )
    return fit


def _timeout_ceiling(timeout: float) -> Ceiling:
    why = f"Airflow requeues a task, and resets its age, at task_queued_timeout ({span(timeout)})"
    return Ceiling(
        WARN_CEILING * timeout,
        PAGE_CEILING * timeout,
        why,
        "Add workers, admit fewer tasks at once, or raise that timeout.",
    )


def _deadlines(load: Load) -> dict[Key, set[DagNode]]:
    found = defaultdict(set)
    for task in load.tasks:
        for key in _keys(task) if task.dag.deadline else ():
            found[key].add(task.dag)
    return found


def _hold_to_deadlines(alert: Alert, dags: set[DagNode], busy_times: BusyTimes) -> None:
    """A DAG's deadline binds in the busy window in which it runs, or else at all other times."""
    slack = {dag: (dag.deadline or 0) - busy_times.load.run_length(dag) for dag in dags}
    unbound: list[Levels] = [alert, *alert.windows]
    for dag in sorted(dags, key=lambda dag: (slack[dag], dag.dag_id)):
        starts = _local_starts(dag, alert.timezone, busy_times) if alert.windows else []
        own = [next((w for w in alert.windows if _covers(w, start)), alert) for start in starts] or [alert]
        levels = [level for level in unbound if any(level is other for other in own)]
        if levels:
            bound = _hold_to_deadline(alert, levels, dag, slack[dag], busy_times.load)
            unbound = [level for level in unbound if all(level is not other for other in bound)]


def _hold_to_deadline(alert: Alert, levels: list[Levels], dag: DagNode, slack: float, load: Load) -> list[Levels]:
    """Gives the levels that the deadline binds.

    `slack` is what is left after the waits that the DAG's limits cause, which may all be somewhere else. So a
    resource is blamed only if its own waits are too long for what would be left with no other wait.
    """
    tight = _deadline_ceiling(dag, slack)
    fitting = [level for level in levels if tight.page >= SHORTEST_WAIT and level.normal_wait_s < tight.warn]
    _hold_under(tight, alert, fitting, clamp_anyway=False)
    rest = [level for level in levels if all(level is not other for other in fitting)]
    if not rest:
        return fitting
    slack_with_no_wait = (dag.deadline or 0) - _length_with_no_wait(dag, load)
    loose = _deadline_ceiling(dag, slack_with_no_wait)
    if slack_with_no_wait <= 0:  # No capacity would help, and no page would come in time.
        return fitting
    if loose.page < SHORTEST_WAIT:
        rest = [level for level in rest if level.normal_wait_s > SHORTEST_WAIT]
    _hold_under(loose, alert, rest, clamp_anyway=False)
    return fitting + rest


def _deadline_ceiling(dag: DagNode, slack: float) -> Ceiling:
    page = max(slack - TIME_TO_ACT, slack / 2, 0)
    why = f"The deadline of {shown(dag.dag_id)} leaves {span(max(slack, 0))} for waiting and for acting on a page"
    return Ceiling(WARN_CEILING * page, page, why, "Add capacity, or move the work or the deadline.")


def _length_with_no_wait(dag: DagNode, load: Load) -> float:
    ends: dict[TaskNode, float] = {}
    for task in dag.tasks:
        start = max((ends[parent] for parent in awaited_parents(task)), default=0)
        ends[task] = start + (0 if task in load.absent else load.duration(task))
    return max(ends.values(), default=0)


def _local_starts(dag: DagNode, timezone: str, busy_times: BusyTimes) -> list[int]:
    offset = datetime.now(UTC).astimezone(ZoneInfo(timezone)).utcoffset()
    shift = int(offset.total_seconds() // 60) if offset else 0
    return [minute + shift for start, end in busy_times.spans(dag) for minute in range(start, end, 30)]


def _covers(window: Window, minute: int) -> bool:
    return (minute - window.start_minute) % DAY_MINUTES < window.minutes


def _hold_under(ceiling: Ceiling, alert: Alert, levels: list[Levels], clamp_anyway: bool = True) -> None:
    """Where normal waits pass the ceiling, a learnt threshold is left alone: lowering it would page every day."""
    lowered = crowded = False
    for level in levels:
        too_long = level.normal_wait_s >= ceiling.warn
        crowded |= too_long
        may_lower = not too_long or (clamp_anyway and alert.basis == "configuration")
        if may_lower and (level.warn_after_s > ceiling.warn or level.page_after_s > ceiling.page):
            level.warn_after_s = round(min(level.warn_after_s, ceiling.warn), 3)
            level.page_after_s = round(min(level.page_after_s, ceiling.page), 3)
            lowered = True
    if lowered:
        warn, page = exact_span(round(ceiling.warn, 3)), exact_span(round(ceiling.page, 3))
        alert.reason += f" {ceiling.why}, so the warning is held to {warn} and the page to {page}."
    if crowded:
        alert.capacity_problem = True
        cause = "" if lowered else f" {ceiling.why}."
        alert.reason += (
            f"{cause} This is a capacity problem: normal waits leave no room for an alert before that. {ceiling.remedy}"
        )
