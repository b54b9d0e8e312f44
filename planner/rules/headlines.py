"""The one sentence that leads a report or a page. It must be true of everything beneath it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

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
    tally: Counter[str] = Counter()
    for review in reviews:
        tally.update(review.tally())
    findings = [finding for review in reviews for finding in review.findings]
    return _of_tally(
        tally,
        errors=sum(finding.severity == "error" for finding in findings),
        warnings=sum(finding.severity == "warning" for finding in findings),
        has_doubts_set_aside=any(f.is_set_aside and f.verdict in ("blocked", "unknown") for f in findings),
    )


def _of_tally(tally: Mapping[str, int], errors: int, warnings: int, has_doubts_set_aside: bool) -> Headline:
    """Findings are counted as well as tasks, since one need not give any task a verdict."""
    if blocked := tally["blocked"]:
        return Headline(f"{count(blocked, 'task')} can never run", "blocked")
    if errors:
        return Headline(f"The plan has {count(errors, 'error')}", "error")
    if unknown := tally["unknown"]:
        return Headline(f"The plan does not say enough to judge {count(unknown, 'task')}", "unknown")
    if at_risk := tally["at-risk"]:
        are_at_risk = f"{verb(at_risk, 'is', 'are')} at risk"
        if has_doubts_set_aside or tally["waived"] or tally["paused"]:
            return Headline(f"{count(at_risk, 'task')} {are_at_risk}", "at-risk", EVERY_TASK)
        return Headline(f"Every task can run, but {at_risk:,} {are_at_risk}", "at-risk", EVERY_TASK)
    if waived := tally["waived"]:
        rest = f"The plan has {count(warnings, 'warning')}" if warnings else "Nothing new is flagged"
        return Headline(f"{rest}; the findings on {count(waived, 'task')} are waived", "waived", EVERY_TASK)
    if ok := tally["ok"]:
        text = f"All {ok:,} tasks can run" if ok > 1 else "The one task can run"
        if paused := tally["paused"]:
            text = f"{count(ok, 'task')} can run, and {paused:,} {verb(paused, 'is', 'are')} paused"
        if warnings:
            return Headline(f"{text}, but the plan has {count(warnings, 'warning')}", "warning", EVERY_TASK)
        return Headline(text, "ok", EVERY_TASK)
    if tally["paused"]:
        return Headline("Every task is in a paused DAG", "paused", EVERY_TASK)
    return Headline("There are no tasks to check yet", "none", "there are tasks to check")
