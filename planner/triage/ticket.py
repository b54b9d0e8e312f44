"""A case as Markdown, for an incident ticket."""

import re
from typing import Any

from planner.triage.signals import LineCounts
from planner.wording import count

NO_MORE_WORKERS = "More general workers would not help."


def _plain(text: Any) -> str:
    """Names stay text: no link, image, tag or mention can come of them."""
    return re.sub(r"([\\`*_\[\]<>|#@!&~])", r"\\\1", " ".join(str(text).split()))


def _with_code(text: str) -> str:
    return "".join(_span(piece) if odd % 2 else _plain(f"x{piece}x")[1:-1] for odd, piece in enumerate(text.split("`")))


def _span(code: str) -> str:
    return f"`{' '.join(code.split()) or ' '}`"


def _block(text: str) -> str:
    fence = "`" * max(3, max(map(len, re.findall(r"`+", text)), default=0) + 1)
    return f"{fence}\n{text.strip()}\n{fence}"


def facts(evidence: dict[str, Any]) -> list[tuple[str, Any]]:
    apart = ("messages", "events", "others", "others_complete")
    return [(name, value) for name, value in evidence.items() if value is not None and name not in apart]


def what_became_of_lines(diagnosis: dict[str, Any]) -> str:
    lines = LineCounts(**diagnosis["lines"])
    dropped = lines.about_others + lines.unrecognised
    if not lines.recognised + dropped:
        return ""
    sentence = f"Messages and events: {count(lines.recognised, 'line')} recognised and {dropped:,} dropped"
    if lines.about_others:
        sentence += f" ({lines.about_others:,} about another attempt or pool)"
    return f"{sentence}. The original text is not part of this diagnosis."


def as_markdown(diagnosis: dict[str, Any], byline: str = "") -> str:
    evidence = diagnosis["evidence"]

    def bullets(lines: list[str], mark: str = "-") -> str:
        return "\n".join(f"{mark} {_with_code(line)}" for line in lines)

    readers = [
        f"{group['name']} reads {group['queues'] or 'queues that are not listed'}"
        for group in diagnosis["subscriptions"]
    ]
    sections: list[Any] = [
        f"# {_plain(diagnosis['summary'])}",
        _plain(f"{diagnosis['attempt']}. Boundary: {diagnosis['boundary']}. {byline}"),
        f"## Why\n\n{bullets(diagnosis['because'])}",
        diagnosis["ruled_out"] and f"## Ruled out\n\n{bullets(diagnosis['ruled_out'])}",
        f"## Next step\n\n{_with_code(diagnosis['next_step'])}"
        + f" {NO_MORE_WORKERS}" * (diagnosis["more_workers_help"] is False),
        diagnosis["command"] and _block(diagnosis["command"]),
        f"## Confirm before any clear or re-run\n\n{bullets(diagnosis['before_clearing'], '- [ ]')}",
        "## Evidence\n\n| Fact | Value |\n|---|---|\n"
        + "\n".join(f"| {_plain(name)} | {_plain(value)} |" for name, value in facts(evidence)),
        readers and f"Worker subscriptions, by the plan:\n\n{bullets(readers)}",
        what_became_of_lines(diagnosis),
        *(evidence[name] and f"Recognised {name}:\n\n{_block(evidence[name])}" for name in ("events", "messages")),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"
