"""Each pool's and queue's thresholds, from the best basis at hand, held to timeouts and deadlines."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from planner.alerts.configured import from_configuration
from planner.alerts.model import DAY_MINUTES, PAGE_CEILING, WARN_CEILING, Alert, Levels, Suggestions, Window
from planner.limits.load import Load, lane_of
from planner.limits.model import DagNode, TaskNode
from planner.limits.timetable import Timetable
from planner.limits.usage import Usage
from planner.plan.schema import AlertOverride
from planner.wording import shown, span

Key = tuple[str, str]
TIME_TO_ACT = 600
TOO_FEW_TO_LOWER = 30


class Ceiling(NamedTuple):
    warn: float
    page: float
    why: str
    remedy: str


def suggest(load: Load, usage: Usage, fits: Iterable[Alert] = ()) -> Suggestions:
    """`fits` are thresholds learnt from a forecast or from history. A later one takes the place of an earlier."""
    plan = load.deployment.plan
    configured, unwatched = from_configuration(load, usage)
    alerts = {alert.key: alert for alert in configured}
    alerts |= {fit.key: _no_lower_on_little(fit, alerts.get(fit.key)) for fit in fits}
    for item in unwatched:
        alerts.pop((item.state, item.resource), None)
    deadlines, timetable = _deadlines(load), Timetable(load)
    for alert in alerts.values():
        if alert.state == "queued":
            _hold_under(_timeout_ceiling(plan.airflow.task_queued_timeout), alert, [alert, *alert.windows])
        _hold_to_deadlines(alert, deadlines.get(alert.key, set()), timetable)
    for override in plan.alert_overrides:
        key = override.state, override.resource
        alerts[key] = _overridden(alerts.get(key), override)
    return Suggestions(
        sorted(alerts.values(), key=lambda alert: (alert.state == "queued", alert.resource)),
        sorted(
            (u for u in unwatched if (u.state, u.resource) not in alerts),
            key=lambda u: (u.state == "queued", u.resource),
        ),
        plan.airflow.task_queued_timeout,
    )


def _keys(task: TaskNode) -> tuple[Key, Key]:
    return ("scheduled", lane_of(task).pool.resource), ("queued", lane_of(task).route.queue)


def time_zones(load: Load) -> dict[Key, str]:
    """Bursts follow the clock of the DAGs that make them, so each resource takes the zone of most of its work."""
    if all(dag.spec.timezone == "UTC" for dag in load.deployment.dags):
        return {}
    work: dict[Key, Counter[str]] = defaultdict(Counter)
    for task in load.tasks:
        for key in _keys(task) if task.dag.spec.schedule else ():
            work[key][task.dag.spec.timezone] += task.spec.map_count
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
        for key in _keys(task) if task.dag.spec.deadline else ():
            found[key].add(task.dag)
    return found


def _hold_to_deadlines(alert: Alert, dags: set[DagNode], timetable: Timetable) -> None:
    """A DAG's deadline binds in the busy window in which it runs, or else at all other times."""
    slack = {dag: (dag.spec.deadline or 0) - timetable.load.run_length(dag) for dag in dags}
    unbound: list[Levels] = [alert, *alert.windows]
    for dag in sorted(dags, key=lambda dag: (slack[dag], dag.spec.dag_id)):
        starts = _local_starts(dag, alert.timezone, timetable) if alert.windows else []
        own = [next((w for w in alert.windows if _covers(w, start)), alert) for start in starts] or [alert]
        if levels := [level for level in unbound if any(level is other for other in own)]:
            page = max(slack[dag] - TIME_TO_ACT, slack[dag] / 2, 0)
            why = (
                f"The deadline of {shown(dag.spec.dag_id)} leaves {span(max(slack[dag], 0))} for waiting and for "
                "acting on a page"
            )
            _hold_under(
                Ceiling(WARN_CEILING * page, page, why, "Add capacity, or move the work or the deadline."),
                alert,
                levels,
                clamp_anyway=False,
            )
            unbound = [level for level in unbound if all(level is not other for other in levels)]


def _local_starts(dag: DagNode, timezone: str, timetable: Timetable) -> list[int]:
    offset = datetime.now(UTC).astimezone(ZoneInfo(timezone)).utcoffset()
    shift = int(offset.total_seconds() // 60) if offset else 0
    return [minute + shift for start, end in timetable.spans(dag) for minute in range(start, end, 30)]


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
        alert.reason += (
            f" {ceiling.why}, so the warning is held to {span(ceiling.warn)} and the page to {span(ceiling.page)}."
        )
    if crowded:
        alert.capacity_problem = True
        cause = "" if lowered else f" {ceiling.why}."
        alert.reason += (
            f"{cause} This is a capacity problem: normal waits leave no room for an alert before that. {ceiling.remedy}"
        )


def _overridden(alert: Alert | None, override: AlertOverride) -> Alert:
    page = override.page_after
    alert = alert or Alert(
        state=override.state, resource=override.resource, warn_after_s=page, page_after_s=page, reason=""
    )
    suggested = f" The suggestion was to page at {span(alert.page_after_s)}. {alert.reason}" if alert.reason else ""
    return replace(
        alert,
        warn_after_s=override.warn_after or round(WARN_CEILING * page, 1),
        page_after_s=page,
        no_progress_after_s=override.no_progress_after,
        windows=[],
        overridden=True,
        reason=f"Set by hand{': ' + override.reason.rstrip('.') if override.reason else ''}.{suggested}",
    )
