"""Find the few times of day at which a resource is regularly busy."""

import numpy as np

from planner.alerts.ages import Floats, Ints, Mask
from planner.alerts.model import LEAST_PAGE, Window

SLOT_MINUTES = 15
SLOTS = 1440 // SLOT_MINUTES
MOST_WINDOWS = 3
# A burst can begin a little early and last rather longer than any that was seen.
SLOTS_BEFORE = 1
SLOTS_AFTER = 2
# A window has to earn its place by lowering the average threshold this much.
GAIN_FOR_EACH_WINDOW = 0.1
LEAST_DAYS = 3
# Shorter waits get the lowest thresholds anyway, so a window would gain nothing.
QUIET = LEAST_PAGE / 1.5


def busy_windows(peaks: Floats, first_weekday: int) -> list[Window]:
    """`peaks` has the greatest age in each quarter hour of each local day, and NaN where nothing was observed.

    Several ages are tried as the line between busy and quiet, and the one that gives the lowest thresholds wins.
    """
    if len(peaks) < LEAST_DAYS:
        return []
    worst_by_slot = np.nan_to_num(peaks).max(axis=0)
    quantiles = np.quantile(worst_by_slot, np.linspace(0.2, 0.95, 16))
    best: list[Window] = []
    least_cost = max(worst_by_slot.max(), QUIET)
    for level in np.unique(np.maximum(quantiles, QUIET)):
        windows = []
        for start, length in _stretches(worst_by_slot > level):
            window = _regular(peaks, first_weekday, start, length, level)
            if window:
                windows.append(window)
        cost = _cost(windows, peaks, first_weekday)
        if cost < least_cost:
            best = windows
            least_cost = cost
    return best


def _cost(windows: list[Window], peaks: Floats, first_weekday: int) -> float:
    """The worst wait of the window that is open, averaged over time, with a penalty for each window."""
    segments = segment_of_slots(windows, len(peaks), first_weekday)
    ages = np.nan_to_num(peaks)
    worst = np.array([ages[segments == number].max(initial=QUIET) for number in range(len(windows) + 1)])
    return worst[segments].mean() * (1 + GAIN_FOR_EACH_WINDOW) ** len(windows)


def segment_of_slots(windows: list[Window], days: int, first_weekday: int) -> Ints:
    """For each quarter hour of each day, the number of its window, or 0."""
    week = np.zeros(7 * SLOTS, int)
    for number, window in enumerate(windows, 1):
        for start, end in window.spans():
            week[start // SLOT_MINUTES : end // SLOT_MINUTES] = number
    return week.reshape(7, SLOTS)[(first_weekday + np.arange(days)) % 7]


def _stretches(busy: Mask) -> list[tuple[int, int]]:
    """The first slot and the length of each busy stretch around the clock. The nearest are joined until few remain."""
    widened = np.any([np.roll(busy, shift) for shift in range(-SLOTS_BEFORE, SLOTS_AFTER + 1)], axis=0)
    if widened.all() or not widened.any():
        return []
    was_busy = np.roll(widened, 1)
    busy_starts = np.flatnonzero(widened & ~was_busy)
    gap_lengths = {}  # By the gap's first slot.
    for gap in np.flatnonzero(~widened & was_busy).tolist():
        gap_lengths[gap] = int(((busy_starts - gap) % SLOTS).min())
    longest_gaps = sorted(gap_lengths, key=lambda gap: -gap_lengths[gap])[:MOST_WINDOWS]
    gaps = sorted(longest_gaps)
    stretches = []
    for gap, next_gap in zip(gaps, gaps[1:] + gaps[:1], strict=True):
        start = (gap + gap_lengths[gap]) % SLOTS
        stretches.append((start, (next_gap - start) % SLOTS))
    return stretches


def _regular(peaks: Floats, first_weekday: int, start: int, length: int, level: float) -> Window | None:
    """The window, on the days of the week on which it is busy, unless it was busy only by chance."""
    day_numbers = np.arange(len(peaks))
    # The last day's window may run past midnight, into a day that was not observed.
    in_order = np.append(peaks.ravel(), np.full(SLOTS, np.nan))
    daily = in_order[day_numbers[:, None] * SLOTS + start + np.arange(length)]
    was_seen = ~np.isnan(daily).any(axis=1)
    was_busy = np.nan_to_num(daily).max(axis=1) > level
    weekdays = (first_weekday + day_numbers) % 7
    times_seen = np.bincount(weekdays, was_seen, 7)
    times_busy = np.bincount(weekdays, was_busy, 7)
    # A day of the week that was hardly seen cannot be ruled out.
    days = np.flatnonzero((times_busy > 0) | (times_seen < 2))
    # If those days are not reliably busy, it is not a weekly pattern: take all working days, or every day.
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
