"""Lower thresholds so that they fire before `task_queued_timeout`, and in time to save a deadline."""

from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from planner.alerts.model import DAY_MINUTES, PAGE_CEILING, WARN_CEILING, Alert, Levels
from planner.limits.busy_times import BusyTimes
from planner.limits.load import Load
from planner.limits.model import DagNode, TaskNode
from planner.limits.order import awaited_parents
from planner.wording import exact_span, shown, span

TIME_TO_ACT = 600
# Two polls. Shorter waits are the scheduler's own, so they are neither paged for nor blamed on capacity.
SHORTEST_WAIT = 60


@dataclass
class Ceiling:
    warn: float
    page: float
    why: str
    fix: str
    # Whether it also lowers a threshold from the configuration to below the wait that was worked out as normal.
    is_strict: bool = False


def hold_to_timeout(alert: Alert, timeout: float) -> None:
    ceiling = Ceiling(
        warn=WARN_CEILING * timeout,
        page=PAGE_CEILING * timeout,
        why=f"Airflow requeues a task, and resets its age, at task_queued_timeout ({span(timeout)})",
        fix="Add workers, queue fewer tasks at once, or raise that timeout.",
        is_strict=True,
    )
    _hold_under(ceiling, alert, alert.all_levels)


def hold_to_deadlines(alert: Alert, dags: set[DagNode], busy_times: BusyTimes) -> None:
    """A DAG's deadline applies in the busy window in which it runs, or else at all other times. The tightest wins."""
    load = busy_times.load
    slack = {dag: (dag.deadline or 0) - load.run_length(dag) for dag in dags}
    free = alert.all_levels
    for dag in sorted(dags, key=lambda dag: (slack[dag], dag.dag_id)):
        in_force = _levels_while_running(dag, alert, busy_times)
        levels = [level for level in free if _is_among(level, in_force)]
        if levels:
            held = _hold_to_deadline(alert, levels, dag, slack[dag], load)
            free = [level for level in free if not _is_among(level, held)]


def _is_among(level: Levels, levels: list[Levels]) -> bool:
    """By identity, since two windows can have equal thresholds."""
    return any(level is other for other in levels)


def _levels_while_running(dag: DagNode, alert: Alert, busy_times: BusyTimes) -> list[Levels]:
    if not alert.windows:
        return [alert]
    offset = datetime.now(UTC).astimezone(ZoneInfo(alert.timezone)).utcoffset()
    shift = int(offset.total_seconds() // 60) if offset else 0
    levels = []
    for start, end in busy_times.spans(dag):
        levels += [_level_at(alert, minute + shift) for minute in range(start, end, 30)]
    return levels or [alert]


def _level_at(alert: Alert, local_minute: int) -> Levels:
    for window in alert.windows:
        if (local_minute - window.start_minute) % DAY_MINUTES < window.minutes:
            return window
    return alert


def _hold_to_deadline(alert: Alert, levels: list[Levels], dag: DagNode, slack: float, load: Load) -> list[Levels]:
    """Gives the levels to which the deadline was applied.

    `slack` is what is left after the waits that the DAG's limits cause, which may all be somewhere else. So a
    resource is blamed only if its own waits are too long for what would be left with no other wait.
    """
    tight = _deadline_ceiling(dag, slack)
    fitting = []
    too_long = []
    for level in levels:
        if tight.page >= SHORTEST_WAIT and level.normal_wait_s < tight.warn:
            fitting.append(level)
        else:
            too_long.append(level)
    _hold_under(tight, alert, fitting)
    if not too_long:
        return fitting
    slack_with_no_wait = (dag.deadline or 0) - _length_with_no_wait(dag, load)
    if slack_with_no_wait <= 0:  # No capacity would help, and no page would come in time.
        return fitting
    loose = _deadline_ceiling(dag, slack_with_no_wait)
    if loose.page < SHORTEST_WAIT:
        too_long = [level for level in too_long if level.normal_wait_s > SHORTEST_WAIT]
    _hold_under(loose, alert, too_long)
    return fitting + too_long


def _deadline_ceiling(dag: DagNode, slack: float) -> Ceiling:
    page = max(slack - TIME_TO_ACT, slack / 2, 0)
    return Ceiling(
        warn=WARN_CEILING * page,
        page=page,
        why=f"The deadline of {shown(dag.dag_id)} leaves {span(max(slack, 0))} for waiting and for acting on a page",
        fix="Add capacity, or move the work or the deadline.",
    )


def _length_with_no_wait(dag: DagNode, load: Load) -> float:
    ends: dict[TaskNode, float] = {}
    for task in dag.tasks:
        start = max((ends[parent] for parent in awaited_parents(task)), default=0)
        length = 0 if task in load.absent else load.duration(task)
        ends[task] = start + length
    return max(ends.values(), default=0)


def _hold_under(ceiling: Ceiling, alert: Alert, levels: list[Levels]) -> None:
    """Where normal waits pass the ceiling, a learnt threshold is left alone: lowering it would page every day."""
    always_lowers = ceiling.is_strict and alert.basis == "configuration"
    was_lowered = False
    has_no_room = False
    for level in levels:
        if level.normal_wait_s >= ceiling.warn:
            has_no_room = True
            if not always_lowers:
                continue
        if level.warn_after_s > ceiling.warn or level.page_after_s > ceiling.page:
            level.warn_after_s = round(min(level.warn_after_s, ceiling.warn), 3)
            level.page_after_s = round(min(level.page_after_s, ceiling.page), 3)
            was_lowered = True
    if was_lowered:
        warn = exact_span(round(ceiling.warn, 3))
        page = exact_span(round(ceiling.page, 3))
        alert.reason += f" {ceiling.why}, so the warning comes by {warn} and the page by {page}."
    elif has_no_room:
        alert.reason += f" {ceiling.why}."
    if has_no_room:
        alert.capacity_problem = True
        alert.reason += f" This is a capacity problem: normal waits are too long to alert in time. {ceiling.fix}"
