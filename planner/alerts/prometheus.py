"""Alerts as Prometheus rules over Slotwise's gauges."""

import json
import time
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlencode

import yaml

from planner.alerts.ages import EPOCH_MINUTE, STATES, utc_offset
from planner.alerts.gauges import AGE, POLL_AGE, SINCE_START
from planner.alerts.model import WEEK_MINUTES, Alert, Levels, Suggestions
from planner.wording import resource_kind

CLOCK = "slotwise:minute_of_week"
STALE_AFTER = 300
YEAR, YEARS_AHEAD = 366 * 86400, 10
SUMMARIES = {
    "AirflowWaitIsLong": "has a task that has waited {{ $value | humanizeDuration }}",
    "AirflowMakesNoProgress": "has work waiting, and nothing has started for {{ $value | humanizeDuration }}",
}


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def rules_file(suggestions: Suggestions, plan: str, waiting_url: str = "", clocks_from: float | None = None) -> str:
    """`waiting_url` is the page that lists the waiting attempts, to which each alert links."""
    own = f"plan={quoted(plan)}"
    zones = sorted({alert.timezone for alert in suggestions.alerts if alert.windows})
    since = time.time() - YEAR if clocks_from is None else clocks_from
    # The plan's name may hold a template's braces, so it is only ever used inside an expression.
    rules: list[dict[str, Any]] = [
        {
            "record": CLOCK,
            "expr": f"({POLL_AGE}{{{own}}} >= bool 0) * {_local_minute(zone, since)}",
            "labels": {"zone": zone},
        }
        for zone in zones
    ]
    for alert in suggestions.alerts:
        link = waiting_url and f"{waiting_url}?{urlencode({'state': alert.state, 'resource': alert.resource})}"
        rules += _rules(alert, f'{own},state="{alert.state}",resource={quoted(alert.resource)}', own, link)
    for state in STATES:
        others = "".join(f",resource!={quoted(resource)}" for resource in suggestions.covered(state))
        rules += _rules(suggestions.for_any_other(state), f'{own},state="{state}"{others}', own, waiting_url)
    rules.append(
        {
            "alert": "SlotwisePollIsStale",
            "expr": f"{POLL_AGE}{{{own}}} > {STALE_AFTER} or absent({POLL_AGE}{{{own}}})",
            "for": "2m",
            "labels": {"severity": "page"},
            "annotations": {"summary": "Slotwise has no fresh reading of Airflow, so the alerts on waits are blind"},
        }
    )
    groups = {"groups": [{"name": f"slotwise {plan}", "rules": rules}]}
    return yaml.dump(groups, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, width=2**30)


def _local_minute(zone: str, since: float) -> str:
    """Prometheus knows only UTC, so each coming change of the clocks is written out."""
    moment = int(since) // 900 * 900
    terms = [f"{utc_offset(zone, moment):.0f}"]
    for day in range(moment, moment + (YEARS_AHEAD + 1) * YEAR, 86400):
        if shift := utc_offset(zone, day + 86400) - utc_offset(zone, day):
            change = next(t for t in range(day, day + 86401, 900) if utc_offset(zone, t) != utc_offset(zone, day))
            terms.append(f"(time() >= bool {change}) * {shift:.0f}")
    return f"(((time() + {' + '.join(terms)}) / 60 + {EPOCH_MINUTE}) % {WEEK_MINUTES})"


def _by_window(alert: Alert, plan: str, condition: Callable[[Levels], str]) -> str:
    if not alert.windows:
        return condition(alert)
    clock = f"{CLOCK}{{{plan},zone={quoted(alert.timezone)}}}"
    during = [" or ".join(f"{clock} >= {start} < {end}" for start, end in window.spans()) for window in alert.windows]
    parts = [(condition(alert), f"unless on () ({' or '.join(during)})")]
    parts += [(condition(window), f"and on () ({when})") for window, when in zip(alert.windows, during, strict=True)]
    return "\nor ".join(f"(({test}) {when})" for test, when in parts if test)


def _rules(alert: Alert, selector: str, plan: str, link: str) -> Iterator[dict[str, Any]]:
    age, idle = f"{AGE}{{{selector}}}", f"{SINCE_START}{{{selector}}}"

    def stalled(level: Levels) -> str:
        seconds = level.no_progress_after_s
        return f"{idle} > {seconds} and {age} > {seconds}" if seconds else ""

    conditions: list[tuple[str, str, Callable[[Levels], str]]] = [
        (
            "AirflowWaitIsLong",
            "warn",
            lambda own: f"{age} > {own.warn_after_s}" if own.warn_after_s < own.page_after_s else "",
        ),
        ("AirflowWaitIsLong", "page", lambda own: f"{age} > {own.page_after_s}"),
        ("AirflowMakesNoProgress", "page", stalled),
    ]
    for name, severity, condition in conditions:
        if expression := _by_window(alert, plan, condition):
            summary = f"{resource_kind(alert.state).title()} {{{{ $labels.resource }}}} {SUMMARIES[name]}"
            annotations = {"summary": summary} | ({"oldest_attempt": link} if link else {})
            # The series carry these labels anyway. Prometheus tells rules of one name apart only by stated labels.
            labels = {"severity": severity, "state": alert.state}
            if alert.resource:
                labels["resource"] = _template_text(alert.resource)
            yield {"alert": name, "expr": expression, "labels": labels, "annotations": annotations}


def _template_text(text: str) -> str:
    """A label's value is a template, so a name with braces goes in as a string for it to print."""
    return f"{{{{ {quoted(text)} }}}}" if "{{" in text else text
