"""A case as Markdown, for an incident ticket."""

import re

from planner.serializing import as_json
from planner.triage.evidence import Evidence
from planner.triage.signals import LineCounts
from planner.triage.verdict import Report
from planner.wording import count

NO_MORE_WORKERS = "More general workers would not help."


def _plain(text: object) -> str:
    """Names stay text: no link, image, tag or mention can come of them."""
    return re.sub(r"([\\`*_\[\]<>|#@!&~])", r"\\\1", " ".join(str(text).split()))


def _with_code(text: str) -> str:
    """What stands between backticks stays code."""
    pieces = []
    for index, piece in enumerate(text.split("`")):
        if index % 2:
            pieces.append(_span(piece))
        else:
            pieces.append(_plain(f"x{piece}x")[1:-1])  # The letters keep the spaces at its ends.
    return "".join(pieces)


def _span(code: str) -> str:
    return f"`{' '.join(code.split()) or ' '}`"


def _block(text: str) -> str:
    fence = "`" * max(3, max(map(len, re.findall(r"`+", text)), default=0) + 1)
    return f"{fence}\n{text.strip()}\n{fence}"


def _bullets(lines: list[str], mark: str = "-") -> str:
    return "\n".join(f"{mark} {_with_code(line)}" for line in lines)


def facts(evidence: Evidence) -> list[tuple[str, object]]:
    apart = ("messages", "events", "others", "others_complete")
    return [(name, value) for name, value in as_json(evidence).items() if value is not None and name not in apart]


def next_step(report: Report) -> str:
    if report.more_workers_help is False:
        return f"{report.next_step} {NO_MORE_WORKERS}"
    return report.next_step


def what_became_of_lines(lines: LineCounts) -> str:
    dropped = lines.about_others + lines.unrecognised
    if not lines.recognised + dropped:
        return ""
    sentence = f"Messages and events: {count(lines.recognised, 'line')} recognised and {dropped:,} dropped"
    if lines.about_others:
        sentence += f" ({lines.about_others:,} about another attempt or pool)"
    return f"{sentence}. The original text is not part of this diagnosis."


def as_markdown(report: Report, byline: str = "") -> str:
    sections = [
        f"# {_plain(report.summary)}",
        _plain(f"{report.attempt}. Boundary: {report.boundary}. {byline}"),
        f"## Why\n\n{_bullets(report.because)}",
    ]
    if report.ruled_out:
        sections.append(f"## Ruled out\n\n{_bullets(report.ruled_out)}")
    sections.append(f"## Next step\n\n{_with_code(next_step(report))}")
    if report.command:
        sections.append(_block(report.command))
    sections.append(f"## Confirm before any clear or re-run\n\n{_bullets(report.before_clearing, '- [ ]')}")
    return "\n\n".join(sections + _evidence_sections(report)) + "\n"


def _evidence_sections(report: Report) -> list[str]:
    evidence = report.evidence
    rows = [f"| {_plain(name)} | {_plain(value)} |" for name, value in facts(evidence)]
    sections = ["## Evidence\n\n| Fact | Value |\n|---|---|\n" + "\n".join(rows)]
    readers = [f"{group.name} reads {group.queues or 'queues that are not listed'}" for group in report.subscriptions]
    if readers:
        sections.append(f"Worker subscriptions, by the plan:\n\n{_bullets(readers)}")
    if lines := what_became_of_lines(report.lines):
        sections.append(lines)
    if evidence.events:
        sections.append(f"Recognised events:\n\n{_block(evidence.events)}")
    if evidence.messages:
        sections.append(f"Recognised messages:\n\n{_block(evidence.messages)}")
    return sections
