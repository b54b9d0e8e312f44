"""Thresholds and their replay as text for a terminal."""

from typing import TYPE_CHECKING

import click

from planner.alerts.model import Alert, Levels, Suggestions, Unwatched
from planner.cli.printing import paragraph, say, table
from planner.wording import exact_span, resource_name, span

if TYPE_CHECKING:
    from planner.alerts.replay import Replay


def print_alerts(suggestions: Suggestions, notes: list[str]) -> None:
    for alert in suggestions.alerts:
        heading = f"{_title(alert)}  {_levels(alert)}  basis: {alert.basis}"
        if alert.capacity_problem:
            heading += click.style("  capacity problem", fg="red", bold=True)
        say(heading)
        for window in alert.windows:
            say(f"  {window} {alert.timezone}  {_levels(window)}")
        paragraph(alert.reason, dim=True)
        say()
    for unwatched in suggestions.unwatched:
        say(f"{_title(unwatched)}  no threshold")
        paragraph(unwatched.reason, dim=True)
        say()
    for note in notes:
        paragraph(note, 0, "Note: ")


def print_replay(replay: "Replay") -> None:
    say(click.style(replay.summary + ".", bold=True))
    scores = []
    for score in replay.comparison:
        scores.append((score.rules, score.pages, _delay(score.outage_s), _delay(score.slow_down_s)))
    table("Rules|Pages|Time to page in an outage|In a slow-down", scores)

    thresholds = []
    for alert in replay.thresholds:
        name = resource_name(alert.state, alert.resource)
        thresholds.append((name, "other times" if alert.windows else "always", click.unstyle(_levels(alert))))
        for window in alert.windows:
            thresholds.append((name, f"{window} {alert.timezone}", click.unstyle(_levels(window))))
    table("Replayed for|When|With", thresholds)

    pages = []
    for firing in replay.firings:
        if firing.severity == "page":
            name = resource_name(firing.state, firing.resource)
            pages.append((name, firing.rule, firing.start.isoformat(), firing.end.isoformat()))
    table("Page for|Rule|From|To", pages)


def _delay(seconds: float | None) -> str | None:
    return None if seconds is None else span(seconds)


def _levels(levels: Levels) -> str:
    warn = "no warning"
    if levels.warn_after_s < levels.page_after_s:
        warn = f"warn {exact_span(levels.warn_after_s)}"
    page = f"page {exact_span(levels.page_after_s)}"
    if levels.no_progress_after_s:
        page += f", or {exact_span(levels.no_progress_after_s)} with no start"
    return f"{click.style(warn, fg='yellow')}  {click.style(page, fg='red')}"


def _title(alert: Alert | Unwatched) -> str:
    return click.style(resource_name(alert.state, alert.resource), bold=True) + f" ({alert.state})"
