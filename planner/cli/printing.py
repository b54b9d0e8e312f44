"""Results as text for a terminal. Click drops the colours when the output is piped."""

import os
import shutil
import textwrap
from collections.abc import Iterable
from typing import Any

import click

from planner.alerts.model import Alert, Levels, Suggestions
from planner.rules.finding import Finding
from planner.rules.headlines import Headline
from planner.rules.report import docs_link
from planner.rules.review import Review
from planner.wording import count, exact_span, listing, resource_name, shown, span

MOST_ROWS = 15
COLOURS = {"error": "red", "warning": "yellow", "info": "blue"}
HEADLINE_COLOURS = {"blocked": "red", "error": "red", "ok": "green"}


def say(text: str = "") -> None:
    click.echo(text, color=False if os.environ.get("NO_COLOR") else None)


def paragraph(text: str, indent: int = 2, first: str = "", dim: bool = False) -> None:
    width = min(shutil.get_terminal_size().columns, 110)
    margin = " " * indent
    lines = textwrap.fill(
        text,
        width,
        initial_indent=margin + first,
        subsequent_indent=margin + " " * len(first),
        break_long_words=False,
        break_on_hyphens=False,
    )
    say(click.style(lines, dim=dim))


def table(headings: str, rows: Iterable[Iterable[Any]]) -> None:
    listed = [["—" if cell is None else str(cell) for cell in row] for row in rows]
    if not listed:
        return
    lines = [headings.split("|"), *listed[:MOST_ROWS]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    say()
    for line in lines:
        say(click.style("  ".join(map(str.ljust, line, widths)).rstrip(), bold=line is lines[0]))
    if len(listed) > MOST_ROWS:
        say(f"… and {len(listed) - MOST_ROWS:,} more in --format json")


def print_review(review: Review, known: set[Finding], headline: Headline, titled: bool) -> None:
    if titled:
        say(click.style(f"\nPlan {review.plan.name}", bold=True, underline=True))
    for finding in review.findings:
        if finding not in known:
            _print_finding(finding)
    if known:
        say(f"Not shown: {count(len(known), 'finding')} that the baseline already has.")
    for note in review.deployment.notes:
        paragraph(note, 0, "Note: ")
    tally = review.tally()
    colour = HEADLINE_COLOURS.get(headline.status, "yellow")
    counts = ", ".join(f"{number:,} {verdict}" for verdict, number in tally.items() if number)
    say(click.style(headline.text + ".", fg=colour, bold=True) + (f" ({counts})" if counts else ""))


def _print_finding(finding: Finding) -> None:
    indent = 4 if finding.cause else 0
    severity = click.style(finding.severity, fg=COLOURS[finding.severity], bold=True)
    paused = " (paused DAG)" if finding.paused else ""
    if finding.waiver:
        paused += f" (waived: {finding.waiver.reason or 'no reason given'})"
    say(f"{' ' * indent}{severity} {click.style(finding.rule, bold=True)} {shown(finding.resource)}{paused}")
    paragraph(finding.message, indent + 2)
    paragraph(finding.consequence, indent + 2, dim=True)
    if any(task.name not in finding.message for task in finding.tasks):
        paragraph(listing(sorted(task.name for task in finding.tasks), most=8), indent + 2, "Tasks: ")
    for fix in finding.fixes:
        paragraph(fix.text, indent + 2, "Fix: ")
    paragraph(docs_link(finding.rule), indent + 2, "See: ", dim=True)
    say()


def print_upgrade(comparison: dict[str, Any]) -> None:
    say(click.style(comparison["summary"] + ".", bold=True))
    for line in comparison["notes"] + comparison["behaviour"]:
        paragraph(line)
    for key, title in (("dags", "Tasks at once"), ("pools", "Pool slots wanted"), ("dependencies", "Connections")):
        if comparison[key]:
            say(click.style(f"\n{title}, with every run slot in use", bold=True))
        for row in comparison[key]:
            limit = f" (it has {row['limit']:,})" if row["limit"] is not None else ""
            say(
                click.style(
                    f"  {row['name']}: {row['before']:,} → {row['after']:,}{limit}",
                    fg="yellow" if row["over"] else None,
                )
            )
    for key, word in (("findings_added", "Appears"), ("findings_cleared", "Clears")):
        for finding in comparison[key]:
            paragraph(f"{finding['rule']}: {finding['message']}", 0, f"{word}: ")


def print_alerts(suggestions: Suggestions, notes: list[str], replayed: dict[str, Any]) -> None:
    for alert in suggestions.alerts:
        problem = click.style("  capacity problem", fg="red", bold=True) if alert.capacity_problem else ""
        say(f"{_resource(alert.state, alert.resource)}  {_levels(alert)}  basis: {alert.basis}{problem}")
        for window in alert.windows:
            say(f"  {window} {alert.timezone}  {_levels(window)}")
        paragraph(alert.reason, dim=True)
        say()
    for unwatched in suggestions.unwatched:
        say(f"{_resource(unwatched.state, unwatched.resource)}  no threshold")
        paragraph(unwatched.reason, dim=True)
        say()
    for note in notes:
        paragraph(note, 0, "Note: ")
    if replayed:
        say(click.style(replayed["summary"] + ".", bold=True))
        delays = ("outage_s", "slow_down_s")
        rows = (
            (own["rules"], own["pages"], *(own[key] and span(own[key]) for key in delays))
            for own in replayed["comparison"]
        )
        table("Rules|Pages|Time to page in an outage|In a slow-down", rows)
        used = []
        for alert in map(Alert.from_json, replayed["thresholds"]):
            name = resource_name(alert.state, alert.resource)
            used.append((name, "other times" if alert.windows else "always", click.unstyle(_levels(alert))))
            used += [(name, f"{own} {alert.timezone}", click.unstyle(_levels(own))) for own in alert.windows]
        table("Replayed for|When|With", used)
        pages = (f for f in replayed["firings"] if f["severity"] == "page")
        table(
            "Page for|Rule|From|To",
            ((resource_name(f["state"], f["resource"]), f["rule"], f["start"], f["end"]) for f in pages),
        )


def _levels(levels: Levels) -> str:
    stall = f", or {exact_span(levels.no_progress_after_s)} with no start" if levels.no_progress_after_s else ""
    warn = f"warn {exact_span(levels.warn_after_s)}" if levels.warn_after_s < levels.page_after_s else "no warning"
    page = f"page {exact_span(levels.page_after_s)}{stall}"
    return f"{click.style(warn, fg='yellow')}  {click.style(page, fg='red')}"


def _resource(state: str, name: str) -> str:
    return click.style(resource_name(state, name), bold=True) + f" ({state})"
