"""Alerts as Prometheus rules over Slotwise's gauges."""

import json
import time
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlencode

import yaml

from planner.alerts.ages import EPOCH_MINUTE, utc_offset
from planner.alerts.gauges import AGE, POLL_AGE, SINCE_START
from planner.alerts.model import STATES, WEEK_MINUTES, Alert, Levels, Suggestions
from planner.wording import resource_kind

CLOCK = "slotwise:minute_of_week"
STALE_AFTER = 300
DAY = 86400
YEAR = 366 * DAY
YEARS_AHEAD = 10
QUARTER_HOUR = 900
SUMMARIES = {
    "AirflowWaitIsLong": "has a task that has waited {{ $value | humanizeDuration }}",
    "AirflowMakesNoProgress": "has work waiting, and nothing has started for {{ $value | humanizeDuration }}",
}
Rule = dict[str, Any]  # As Prometheus's file has it.
Condition = Callable[[Levels], str]  # Gives an expression, or nothing where these levels have no such rule.


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def rules_file(suggestions: Suggestions, plan: str, waiting_url: str = "", clocks_from: float | None = None) -> str:
    """`waiting_url` is the page that lists the waiting attempts, to which each alert links."""
    # The plan's name may hold a template's braces, so it is only ever used inside an expression.
    of_plan = f"plan={quoted(plan)}"
    if clocks_from is None:
        clocks_from = time.time() - YEAR
    zones = sorted({alert.timezone for alert in suggestions.alerts if alert.windows})
    rules = [_clock_rule(of_plan, zone, clocks_from) for zone in zones]
    for alert in suggestions.alerts:
        link = ""
        if waiting_url:
            link = f"{waiting_url}?{urlencode({'state': alert.state, 'resource': alert.resource})}"
        rules += _rules(alert, f'{of_plan},state="{alert.state}",resource={quoted(alert.resource)}', of_plan, link)
    for state in STATES:
        others = "".join(f",resource!={quoted(resource)}" for resource in suggestions.covered(state))
        rules += _rules(suggestions.for_any_other(state), f'{of_plan},state="{state}"{others}', of_plan, waiting_url)
    rules.append(_stale_poll_rule(of_plan))
    groups = {"groups": [{"name": f"slotwise {plan}", "rules": rules}]}
    return yaml.dump(groups, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, width=2**30)


def _stale_poll_rule(of_plan: str) -> Rule:
    poll_age = f"{POLL_AGE}{{{of_plan}}}"
    return {
        "alert": "SlotwisePollIsStale",
        "expr": f"{poll_age} > {STALE_AFTER} or absent({poll_age})",
        "for": "2m",
        "labels": {"severity": "page"},
        "annotations": {"summary": "Slotwise has no recent poll of Airflow, so the alerts on waits cannot be trusted"},
    }


def _clock_rule(of_plan: str, zone: str, since: float) -> Rule:
    """Records the local minute of the week. The first factor is 1, and gives the series the plan's labels."""
    expression = f"({POLL_AGE}{{{of_plan}}} >= bool 0) * {_local_minute(zone, since)}"
    return {"record": CLOCK, "expr": expression, "labels": {"zone": zone}}


def _local_minute(zone: str, since: float) -> str:
    """Prometheus knows only UTC, so each coming change of the clocks is written out."""
    start = int(since) // QUARTER_HOUR * QUARTER_HOUR
    terms = [f"{utc_offset(zone, start):.0f}"]
    for day in range(start, start + (YEARS_AHEAD + 1) * YEAR, DAY):
        shift = utc_offset(zone, day + DAY) - utc_offset(zone, day)
        if shift:
            terms.append(f"(time() >= bool {_next_change_of_clocks(zone, day)}) * {shift:.0f}")
    return f"(((time() + {' + '.join(terms)}) / 60 + {EPOCH_MINUTE}) % {WEEK_MINUTES})"


def _next_change_of_clocks(zone: str, moment: int) -> int:
    offset = utc_offset(zone, moment)
    while utc_offset(zone, moment) == offset:
        moment += QUARTER_HOUR
    return moment


def _by_window(alert: Alert, of_plan: str, condition: Condition) -> str:
    """The condition for each busy window while that is open, and the alert's own at other times."""
    if not alert.windows:
        return condition(alert)
    clock = f"{CLOCK}{{{of_plan},zone={quoted(alert.timezone)}}}"
    opening_times = []
    cases = []
    for window in alert.windows:
        is_open = " or ".join(f"{clock} >= {start} < {end}" for start, end in window.spans())
        opening_times.append(is_open)
        if condition(window):
            cases.append(f"(({condition(window)}) and on () ({is_open}))")
    if condition(alert):
        cases.insert(0, f"(({condition(alert)}) unless on () ({' or '.join(opening_times)}))")
    return "\nor ".join(cases)


def _rules(alert: Alert, selector: str, of_plan: str, link: str) -> Iterator[Rule]:
    age = f"{AGE}{{{selector}}}"
    since_start = f"{SINCE_START}{{{selector}}}"

    def is_long(level: Levels) -> str:
        return f"{age} > {level.warn_after_s}" if level.warn_after_s < level.page_after_s else ""

    def is_too_long(level: Levels) -> str:
        return f"{age} > {level.page_after_s}"

    def is_stalled(level: Levels) -> str:
        seconds = level.no_progress_after_s
        return f"{since_start} > {seconds} and {age} > {seconds}" if seconds else ""

    for name, severity, condition in (
        ("AirflowWaitIsLong", "warn", is_long),
        ("AirflowWaitIsLong", "page", is_too_long),
        ("AirflowMakesNoProgress", "page", is_stalled),
    ):
        expression = _by_window(alert, of_plan, condition)
        if expression:
            yield _rule(alert, name, severity, expression, link)


def _rule(alert: Alert, name: str, severity: str, expression: str, link: str) -> Rule:
    # The series carry these labels anyway. Prometheus tells rules of one name apart only by stated labels.
    labels = {"severity": severity, "state": alert.state}
    if alert.resource:
        labels["resource"] = _template_text(alert.resource)
    annotations = {"summary": f"{resource_kind(alert.state).title()} {{{{ $labels.resource }}}} {SUMMARIES[name]}"}
    if link:
        annotations["oldest_attempt"] = link
    return {"alert": name, "expr": expression, "labels": labels, "annotations": annotations}


def _template_text(text: str) -> str:
    """A label's value is a template, so a name with braces goes in as a string for it to print."""
    return f"{{{{ {quoted(text)} }}}}" if "{{" in text else text
