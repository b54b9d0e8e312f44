"""Thresholds that were set by hand. An override changes what it states, and keeps the rest of the suggestion."""

from planner.alerts.model import WARN_CEILING, Alert
from planner.plan.schema import AlertOverride
from planner.wording import exact_span


def overridden(suggested: Alert, override: AlertOverride) -> Alert:
    alert = suggested.copy()
    alert.overridden = True
    stated = {
        "warn_after_s": override.warn_after,
        "page_after_s": override.page_after,
        "no_progress_after_s": override.no_progress_after,
    }
    for name, seconds in stated.items():
        if seconds is None:
            continue
        setattr(alert, name, seconds)
        for window in alert.windows:
            if override.at_all_times or _would_turn_stricter(getattr(window, name), getattr(suggested, name), seconds):
                setattr(window, name, seconds)

    reasons = [f"Set by hand: {override.reason.rstrip('.')}." if override.reason else "Set by hand."]
    late_warnings = [level for level in alert.all_levels if level.warn_after_s >= level.page_after_s]
    for level in late_warnings:
        level.warn_after_s = round(WARN_CEILING * level.page_after_s, 6)
    if late_warnings:
        reasons.append(f"A warning has to come before the page, so it comes at {WARN_CEILING} × the page threshold.")
    if override.page_after:
        outside = " outside the busy windows" if alert.windows else ""
        reasons.append(f"The suggestion was to page at {exact_span(suggested.page_after_s)}{outside}.")
    alert.reason = " ".join([*reasons, suggested.reason])
    return alert


def _would_turn_stricter(in_window: float | None, suggested: float | None, stated: float) -> bool:
    """A busy window that allowed at least as much as other times must not come to allow less."""
    if in_window is None:
        return False
    return (suggested or 0) <= in_window < stated
