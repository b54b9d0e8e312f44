"""The output of `slotwise check` for programs: JSON, GitHub annotations and SARIF."""

from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from planner.cli.checking import Checked, headline_of, places, shortfalls_of
from planner.rules.finding import Finding
from planner.rules.report import docs_link, report_json

GITHUB_LEVELS = {"error": "error", "warning": "warning", "info": "notice"}
SARIF_LEVELS = {"error": "error", "warning": "warning", "info": "note"}


def as_json(checked: list[Checked], with_baseline: bool) -> dict[str, Any]:
    reports = [report_json(one.review) for one in checked]
    for one, report in zip(checked, reports, strict=True):
        for finding, entry in zip(one.review.findings, report["findings"], strict=True):
            entry.update({"new": finding not in one.known} if with_baseline else {})
        for entry in report["findings"] + report["tasks"] if len(checked) > 1 else ():
            entry["plan"] = one.review.plan.name
    tally: Counter[str] = Counter()
    for report in reports:
        tally.update(report["verdicts"])
    joined = {key: [entry for report in reports for entry in report[key]] for key in ("notes", "findings", "tasks")}
    answer = headline_of(checked)
    not_checked = [{"file": problem.file, "message": problem.message} for problem in shortfalls_of(checked)]
    return {"summary": answer.text, "status": answer.status, "not_checked": not_checked, "verdicts": tally, **joined}


def _notes(checked: list[Checked]) -> list[str]:
    return list(dict.fromkeys(note for one in checked for note in one.review.deployment.notes))


def _full_text(finding: Finding) -> str:
    return "\n".join([finding.message, finding.consequence, *(f"Fix: {fix.text}" for fix in finding.fixes)])


def _relative(file: str) -> str:
    path = Path(file).absolute()
    return (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path).as_posix()


def _escaped(text: str, also: str = "") -> str:
    return "".join(f"%{ord(letter):02X}" if letter in f"%\r\n{also}" else letter for letter in text)


def github_notices(checked: list[Checked]) -> Iterator[str]:
    for note in _notes(checked):
        yield f"::notice title=Slotwise::{_escaped(note)}"


def github_annotations(checked: list[Checked]) -> Iterator[str]:
    for problem in shortfalls_of(checked):
        file = _escaped(_relative(problem.file), also=":,")
        yield f"::error file={file},title=Not checked::{_escaped(problem.message)}"
    for one in checked:
        for finding, (file, line) in places(one).items():
            if finding not in one.known and not finding.waiver:
                title = _escaped(f"{finding.rule}: {finding.resource}", also=":,")
                where = f"file={_escaped(_relative(file), also=':,')},line={line},title={title}"
                yield f"::{GITHUB_LEVELS[finding.severity]} {where}::{_escaped(_full_text(finding))}"


def _sarif_message(text: str) -> dict[str, str]:
    """Viewers read [a](b) in a message as a link."""
    return {"text": text.replace("[", "\\[").replace("]", "\\]")}


def _sarif_invocation(checked: list[Checked]) -> dict[str, Any]:
    errors = [{"level": "error", "message": _sarif_message(str(problem))} for problem in shortfalls_of(checked)]
    notes = [{"level": "note", "message": _sarif_message(note)} for note in _notes(checked)]
    return {"executionSuccessful": not errors, "toolExecutionNotifications": errors + notes}


def as_sarif(checked: list[Checked], with_baseline: bool) -> dict[str, Any]:
    results = []
    for one in checked:
        for finding, (file, line) in places(one).items():
            place = {"artifactLocation": {"uri": quote(_relative(file))}, "region": {"startLine": line}}
            result: dict[str, Any] = {
                "ruleId": finding.rule,
                "level": SARIF_LEVELS[finding.severity],
                "message": _sarif_message(_full_text(finding)),
                "locations": [{"physicalLocation": place}],
                "partialFingerprints": {"slotwise/v1": f"{one.review.plan.name}: {finding.identity}"},
            }
            if with_baseline:
                result["baselineState"] = "unchanged" if finding in one.known else "new"
            if finding.waiver:
                result["suppressions"] = [{"kind": "inSource", "justification": finding.waiver.reason or ""}]
            results.append(result)
    rules = [
        {"id": rule, "help": {"text": f"See {docs_link(rule)} in Slotwise."}}
        for rule in sorted({r["ruleId"] for r in results})
    ]
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [
            {
                "tool": {"driver": {"name": "Slotwise", "version": version("slotwise"), "rules": rules}},
                "invocations": [_sarif_invocation(checked)],
                "results": results,
            }
        ],
    }
