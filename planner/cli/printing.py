"""Results as text for a terminal. Click drops the colours when the output is piped."""

import os
import shutil
import textwrap
from collections.abc import Iterable
from typing import Any

import click

from planner.rules.finding import Finding
from planner.rules.headlines import Headline
from planner.rules.report import docs_link
from planner.rules.review import Review
from planner.rules.upgrade import PeakChange, UpgradeComparison
from planner.wording import count, listing, shown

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
    last_line = click.style(headline.text + ".", fg=colour, bold=True)
    if counts:
        last_line += f" ({counts})"
    say(last_line)


def _print_finding(finding: Finding) -> None:
    indent = 4 if finding.cause else 0
    severity = click.style(finding.severity, fg=COLOURS[finding.severity], bold=True)
    heading = f"{severity} {click.style(finding.rule, bold=True)} {shown(finding.resource)}"
    if finding.paused:
        heading += " (paused DAG)"
    if finding.waiver:
        heading += f" (waived: {finding.waiver.reason or 'no reason given'})"
    say(" " * indent + heading)
    paragraph(finding.message, indent + 2)
    paragraph(finding.consequence, indent + 2, dim=True)
    if any(task.name not in finding.message for task in finding.tasks):
        paragraph(listing(sorted(task.name for task in finding.tasks), most=8), indent + 2, "Tasks: ")
    for fix in finding.fixes:
        paragraph(fix.text, indent + 2, "Fix: ")
    paragraph(docs_link(finding.rule), indent + 2, "See: ", dim=True)
    say()


def print_upgrade(comparison: UpgradeComparison) -> None:
    say(click.style(comparison.summary + ".", bold=True))
    for line in comparison.notes:
        paragraph(line)
    for change in comparison.changes:
        paragraph(change.change)
        if change.dags:
            paragraph(f"It affects {count(change.dag_count, 'DAG')}: {listing(change.dags, most=20)}.", 4)
    _print_peaks("Tasks at once", comparison.dags)
    _print_peaks("Pool slots wanted", comparison.pools)
    _print_peaks("Connections", comparison.dependencies)
    for finding in comparison.findings_added:
        paragraph(f"{finding.rule}: {finding.message}", 0, "Appears: ")
    for finding in comparison.findings_cleared:
        paragraph(f"{finding.rule}: {finding.message}", 0, "Clears: ")


def _print_peaks(title: str, changes: list[PeakChange]) -> None:
    if changes:
        say(click.style(f"\n{title}, with every run slot in use", bold=True))
    for change in changes:
        line = f"  {change.name}: {change.before:,} → {change.after:,}"
        if change.limit is not None:
            line += f" (it has {change.limit:,})"
        say(click.style(line, fg="yellow" if change.over else None))
