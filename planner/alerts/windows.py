"""Find the few times of day at which a resource is regularly busy."""

from typing import Any

import numpy as np

from planner.alerts.model import LEAST_PAGE, Window

SLOT_MINUTES = 15
SLOTS = 1440 // SLOT_MINUTES
MOST_WINDOWS = 3
# A burst can begin a little early and last rather longer than any that was seen.
SLOTS_BEFORE, SLOTS_AFTER = 1, 2
# A window has to earn its place by lowering the average threshold this much.
GAIN_FOR_EACH_WINDOW = 0.1
LEAST_DAYS = 3


def busy_windows(peaks: Any, first_weekday: int) -> list[Window]:
    """`peaks` has the greatest age in each quarter hour of each local day, and NaN where nothing was observed."""
    profile, floor = np.nan_to_num(peaks).max(axis=0), LEAST_PAGE / 1.5
    best: list[Window] = []
    least_cost = max(profile.max(), floor)
    for level in (
        np.unique(np.maximum(np.quantile(profile, np.linspace(0.2, 0.95, 16)), floor))
        if len(peaks) >= LEAST_DAYS
        else ()
    ):
        found = (_regular(peaks, first_weekday, start, length, level) for start, length in _stretches(profile > level))
        windows = [window for window in found if window]
        segments = segment_of_slots(windows, peaks.shape[0], first_weekday)
        tops = np.array(
            [max(np.nan_to_num(peaks)[segments == n].max(initial=0), floor) for n in range(len(windows) + 1)]
        )
        cost = tops[segments].mean() * (1 + GAIN_FOR_EACH_WINDOW) ** len(windows)
        if cost < least_cost:
            best, least_cost = windows, cost
    return best


def segment_of_slots(windows: list[Window], days: int, first_weekday: int) -> Any:
    """For each quarter hour of each day, the number of its window, or 0."""
    week = np.zeros(7 * SLOTS, int)
    for number, window in enumerate(windows, 1):
        for start, end in window.spans():
            week[start // SLOT_MINUTES : end // SLOT_MINUTES] = number
    return week.reshape(7, SLOTS)[(first_weekday + np.arange(days)) % 7]


def _stretches(busy: Any) -> list[tuple[int, int]]:
    """The first slot and the length of each busy stretch around the clock. The nearest are joined until few remain."""
    busy = np.any([np.roll(busy, shift) for shift in range(-SLOTS_BEFORE, SLOTS_AFTER + 1)], axis=0)
    if busy.all() or not busy.any():
        return []
    starts, ends = np.flatnonzero(busy & ~np.roll(busy, 1)), np.flatnonzero(~busy & np.roll(busy, 1))
    gaps = [(end, (starts - end) % SLOTS) for end in ends]
    kept = sorted(sorted(((int(end), int(own.min())) for end, own in gaps), key=lambda gap: -gap[1])[:MOST_WINDOWS])
    following = [end for end, _ in kept[1:] + kept[:1]]
    return [
        ((end + gap) % SLOTS, (until - end - gap) % SLOTS) for (end, gap), until in zip(kept, following, strict=True)
    ]


def _regular(peaks: Any, first_weekday: int, start: int, length: int, level: float) -> Window | None:
    """The window, on the days of the week on which it is busy, unless it was busy only by chance."""
    flat = np.append(peaks.ravel(), np.full(SLOTS, np.nan))
    daily = flat[np.arange(len(peaks))[:, None] * SLOTS + start + np.arange(length)]
    seen, busy = ~np.isnan(daily).any(axis=1), np.nan_to_num(daily).max(axis=1) > level
    weekdays = (first_weekday + np.arange(len(peaks))) % 7
    times_seen, times_busy = np.bincount(weekdays, seen, 7), np.bincount(weekdays, busy, 7)
    days = np.flatnonzero((times_busy > 0) | (times_seen < 2))
    if (times_busy[days] < 0.8 * times_seen[days]).any():
        days = np.arange(5) if days.max() < 5 else np.arange(7)
    if times_busy.sum() < max(2, 0.5 * times_seen[days].sum()):
        return None
    return Window(
        days=days.tolist(),
        start_minute=start * SLOT_MINUTES,
        minutes=length * SLOT_MINUTES,
        warn_after_s=0,
        page_after_s=0,
    )
