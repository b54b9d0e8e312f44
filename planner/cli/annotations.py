"""The output of `slotwise check` for code review: GitHub annotations and SARIF."""

from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from planner.cli.checking import Checked, shortfalls_of
from planner.cli.places import Place, places
from planner.rules.finding import Finding
from planner.rules.report import docs_link

GITHUB_LEVELS = {"error": "error", "warning": "warning", "info": "notice"}
SARIF_LEVELS = {"error": "error", "warning": "warning", "info": "note"}


def _notes(checked: list[Checked]) -> list[str]:
    return list(dict.fromkeys(note for one in checked for note in one.review.deployment.notes))


def _full_text(finding: Finding) -> str:
    return "\n".join([finding.message, finding.consequence, *(f"Fix: {fix.text}" for fix in finding.fixes)])


def _relative(file: str) -> str:
    path = Path(file).absolute()
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return path.as_posix()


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
        for finding, place in places(one).items():
            if finding in one.known or finding.waiver:
                continue
            file = _escaped(_relative(place.file), also=":,")
            title = _escaped(f"{finding.rule}: {finding.resource}", also=":,")
            level = GITHUB_LEVELS[finding.severity]
            yield f"::{level} file={file},line={place.line},title={title}::{_escaped(_full_text(finding))}"


def _sarif_message(text: str) -> dict[str, str]:
    """Viewers read [a](b) in a message as a link."""
    return {"text": text.replace("[", "\\[").replace("]", "\\]")}


def _sarif_invocation(checked: list[Checked]) -> dict[str, Any]:
    errors = [{"level": "error", "message": _sarif_message(str(problem))} for problem in shortfalls_of(checked)]
    notes = [{"level": "note", "message": _sarif_message(note)} for note in _notes(checked)]
    return {"executionSuccessful": not errors, "toolExecutionNotifications": errors + notes}


def _sarif_result(finding: Finding, place: Place, plan: str) -> dict[str, Any]:
    location = {"artifactLocation": {"uri": quote(_relative(place.file))}, "region": {"startLine": place.line}}
    result: dict[str, Any] = {
        "ruleId": finding.rule,
        "level": SARIF_LEVELS[finding.severity],
        "message": _sarif_message(_full_text(finding)),
        "locations": [{"physicalLocation": location}],
        "partialFingerprints": {"slotwise/v1": f"{plan}: {finding.identity}"},
    }
    if finding.waiver:
        result["suppressions"] = [{"kind": "inSource", "justification": finding.waiver.reason or ""}]
    return result


def as_sarif(checked: list[Checked], with_baseline: bool) -> dict[str, Any]:
    results = []
    rule_ids = set()
    for one in checked:
        for finding, place in places(one).items():
            result = _sarif_result(finding, place, one.review.plan.name)
            if with_baseline:
                result["baselineState"] = "unchanged" if finding in one.known else "new"
            results.append(result)
            rule_ids.add(finding.rule)
    rules = [{"id": rule, "help": {"text": f"See {docs_link(rule)} in Slotwise."}} for rule in sorted(rule_ids)]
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
