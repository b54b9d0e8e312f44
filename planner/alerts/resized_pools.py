"""Thresholds for a pool that is closed, or made small, on a schedule. Waiting for it to open is normal."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise
from math import ceil
from typing import NamedTuple

from planner.alerts.model import DAY_MINUTES, WEEK_MINUTES, Alert, Levels, Window
from planner.limits.load import Load
from planner.limits.pool_sizes import Stretch, repeats_weekly, stretches
from planner.limits.usage import PoolUsage
from planner.wording import span

MOST_WINDOWS = 6


class Shortage(NamedTuple):
    start_minute: int  # Of the week.
    minutes: int  # Until its backlog has cleared.
    extra_wait: float


def allow_for_resizing(alerts: Mapping[tuple[str, str], Alert], load: Load, pools: list[PoolUsage]) -> None:
    for use in pools:
        alert = alerts.get(("scheduled", use.pool.resource))
        # Windows that were learnt from waits have the closures in them already.
        if use.pool.policies and alert and not alert.windows:
            _allow_for(alert, use, load)


def _allow_for(alert: Alert, use: PoolUsage, load: Load) -> None:
    shortages = [_shortage(short, use, load, alert) for short in _short_stretches(use)]
    longest = max((shortage.extra_wait for shortage in shortages), default=0)
    if longest <= alert.normal_wait_s and (not longest or alert.basis != "configuration"):
        return
    alert.reason += f" The pool is closed or shrunk on a schedule, which can add {span(longest)} to a wait."
    windows = []
    if repeats_weekly(use.pool) and _are_apart(shortages):
        windows = _windows(shortages, alert)
    if 0 < len(windows) <= MOST_WINDOWS:
        alert.windows = windows
        alert.timezone = "UTC"
        alert.reason += " Those times have thresholds of their own."
    else:
        _raise(alert, longest)
        alert.reason += " Its schedule does not fit a few weekly windows, so that is added at all times."


def _short_stretches(use: PoolUsage) -> list[Stretch]:
    """The times in which it is too small for its peak. Neighbours are joined, and take the smaller size."""
    enough = min(max(use.demand, 1), use.pool.capacity)
    all_stretches = stretches(use.pool)
    # Starting at its largest keeps a shortage from being cut in two.
    first = max(range(len(all_stretches)), key=lambda index: all_stretches[index].size)
    short: list[Stretch] = []
    was_short = False
    for stretch in all_stretches[first:] + all_stretches[:first]:
        is_short = stretch.size < enough
        if is_short and was_short:
            last = short[-1]
            short[-1] = Stretch(last.start, last.seconds + stretch.seconds, min(last.size, stretch.size))
        elif is_short:
            short.append(stretch)
        was_short = is_short
    return sorted(short)


def _shortage(short: Stretch, use: PoolUsage, load: Load, alert: Alert) -> Shortage:
    work = 0.0  # Slot-seconds that can pile up meanwhile.
    for task in use.users:
        runs = load.runs(task.dag)
        if task.dag.arrivals.cadence:
            runs = max(runs, min(ceil(short.seconds / task.dag.arrivals.cadence.mean_gap), task.dag.run_cap))
        work += runs * task.width * task.pool_slots * task.held_p95
    clearing = work / use.pool.capacity
    extra_wait = short.seconds + clearing
    heaviest = max((task.pool_slots for task in use.users), default=1)
    if short.size >= heaviest:
        extra_wait = min(extra_wait, work / (short.size - heaviest + 1))
    minutes = ceil((short.seconds + clearing + alert.page_after_s) / 60)
    return Shortage(int(short.start // 60), minutes, ceil(extra_wait))


def _are_apart(shortages: list[Shortage]) -> bool:
    next_week = shortages[0]._replace(start_minute=shortages[0].start_minute + WEEK_MINUTES)
    pairs = pairwise([*shortages, next_week])
    return all(earlier.start_minute + earlier.minutes <= later.start_minute for earlier, later in pairs)


def _windows(shortages: list[Shortage], alert: Alert) -> list[Window]:
    days_of: dict[Shortage, list[int]] = defaultdict(list)
    for shortage in shortages:
        day, minute = divmod(shortage.start_minute, DAY_MINUTES)
        days_of[shortage._replace(start_minute=minute)].append(day)
    windows = []
    for shortage, days in days_of.items():
        window = Window(
            days=days,
            start_minute=shortage.start_minute,
            minutes=shortage.minutes,
            warn_after_s=alert.warn_after_s,
            page_after_s=alert.page_after_s,
            no_progress_after_s=alert.no_progress_after_s,
            normal_wait_s=alert.normal_wait_s,
        )
        _raise(window, shortage.extra_wait)
        windows.append(window)
    return windows


def _raise(levels: Levels, seconds: float) -> None:
    levels.warn_after_s += seconds
    levels.page_after_s += seconds
    levels.normal_wait_s += seconds
    if levels.no_progress_after_s:
        levels.no_progress_after_s += seconds
