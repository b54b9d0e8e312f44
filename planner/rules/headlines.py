"""The one sentence that leads a report or a page. It must be true of everything beneath it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from planner.rules.finding import Finding
from planner.rules.review import Review
from planner.wording import count, verb

Status = Literal["blocked", "error", "unknown", "incomplete", "at-risk", "warning", "waived", "paused", "ok", "none"]
EVERY_TASK = "every task can run"
READ_IN_PART = "A source was read only in part"


@dataclass(frozen=True)
class Headline:
    text: str
    status: Status
    claim: str = ""  # The reassurance that it gives, which holds only if the whole deployment was read.

    def given(self, gap: str) -> "Headline":
        """`gap` says what could not be read, if anything. Faults that were found stand; a reassurance does not."""
        if gap and self.claim:
            return Headline(f"{gap}, so it is not known whether {self.claim}", "incomplete")
        return self

    def unless(self, is_true: bool, text: str) -> "Headline":
        """A doubt that is found later, such as from peak demand, takes the place of an all-clear."""
        if is_true and self.status == "ok":
            return Headline(text, "warning")
        return self


def of_reviews(reviews: Sequence[Review]) -> Headline:
    """Findings are counted as well as tasks, since one need not give any task a verdict."""
    tally: Counter[str] = Counter()
    findings = []
    for review in reviews:
        tally.update(review.tally())
        findings += review.findings
    severities = Counter(finding.severity for finding in findings)
    if tally["blocked"]:
        return Headline(f"{count(tally['blocked'], 'task')} can never run", "blocked")
    if severities["error"]:
        return Headline(f"The plan has {count(severities['error'], 'error')}", "error")
    if tally["unknown"]:
        return Headline(f"The plan does not say enough to judge {count(tally['unknown'], 'task')}", "unknown")
    if tally["at-risk"]:
        return _of_tasks_at_risk(tally, findings)
    if tally["waived"]:
        return _of_waived_tasks(tally["waived"], severities["warning"])
    if tally["ok"]:
        return _of_healthy_tasks(tally["ok"], tally["paused"], severities["warning"])
    if tally["paused"]:
        return Headline("Every task is in a paused DAG", "paused", EVERY_TASK)
    return Headline("There are no tasks to check yet", "none", "there are tasks to check")


def _of_tasks_at_risk(tally: Counter[str], findings: list[Finding]) -> Headline:
    at_risk = tally["at-risk"]
    are = verb(at_risk, "is", "are")
    some_may_not_run = any(finding.is_set_aside and finding.verdict in ("blocked", "unknown") for finding in findings)
    if some_may_not_run or tally["waived"] or tally["paused"]:
        return Headline(f"{count(at_risk, 'task')} {are} at risk", "at-risk", EVERY_TASK)
    return Headline(f"Every task can run, but {at_risk:,} {are} at risk", "at-risk", EVERY_TASK)


def _of_waived_tasks(waived: int, warnings: int) -> Headline:
    opening = "Nothing new is flagged"
    if warnings:
        opening = f"The plan has {count(warnings, 'warning')}"
    return Headline(f"{opening}; the findings on {count(waived, 'task')} are waived", "waived", EVERY_TASK)


def _of_healthy_tasks(healthy: int, paused: int, warnings: int) -> Headline:
    if paused:
        text = f"{count(healthy, 'task')} can run, and {paused:,} {verb(paused, 'is', 'are')} paused"
    elif healthy == 1:
        text = "The one task can run"
    else:
        text = f"All {healthy:,} tasks can run"
    if warnings:
        return Headline(f"{text}, but the plan has {count(warnings, 'warning')}", "warning", EVERY_TASK)
    return Headline(text, "ok", EVERY_TASK)
