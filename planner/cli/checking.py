"""`slotwise check`: group the files into plans, and review each."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

from planner.layers.kinds import SourceKind
from planner.layers.layer import Layer
from planner.plan import text
from planner.plan.parts import SETTINGS
from planner.plan.problems import BadInput, Problem
from planner.plan.read import validate_text
from planner.plan.schema import Plan
from planner.rules.finding import SEVERITIES, Finding
from planner.rules.headlines import Headline, of_reviews
from planner.rules.review import Review, review
from planner.sources.plan_files import PlanFile

NO_TASK = "No task was found, so nothing was checked. Add a plan with DAGs, serialized_dag rows or a table of tasks."
TOLD_NOTHING = "It says nothing about tasks, pools, workers or limits (read as: {}). Correct it, or leave it out."


@dataclass
class Checked:
    review: Review
    files: list[PlanFile]
    fallback_file: str
    known: set[Finding] = field(default_factory=set)  # Those that the baseline already had.
    unread: list[Problem] = field(default_factory=list)  # Sources that told nothing, or were read only in part.

    @property
    def shortfalls(self) -> list[Problem]:
        """Why this check cannot pass, whatever it found."""
        if self.review.deployment.tasks:
            return self.unread
        return [*self.unread, Problem(NO_TASK, file=self.fallback_file)]

    def fails(self, fail_on: str) -> bool:
        """Whether a finding that is neither known nor waived is at least this severe."""
        if fail_on not in SEVERITIES:  # It is "never".
            return False
        failing = SEVERITIES[: SEVERITIES.index(fail_on) + 1]
        for finding in self.review.findings:
            if finding.severity in failing and finding not in self.known and not finding.waiver:
                return True
        return False


def headline_of(checked: Sequence[Checked]) -> Headline:
    answer = of_reviews([one.review for one in checked])
    if any(one.unread for one in checked):
        return answer.given("A file was not understood in full")
    if len(checked) > 1 and not all(one.review.deployment.tasks for one in checked):
        return answer.given("A plan has no tasks")
    return answer


def shortfalls_of(checked: Sequence[Checked]) -> list[Problem]:
    """A source that is laid over several plans is named once."""
    return list({str(problem): problem for one in checked for problem in one.shortfalls}.values())


def check_files(files: Sequence[BinaryIO]) -> list[Checked]:
    """Plan files of one name are parts of one plan. Any other source is added to every plan."""
    plan_files = []
    others: list[tuple[str, bytes]] = []
    for file in files:
        content = file.read(text.MAX_BYTES + 1)
        try:
            plan_files.append(_plan_file(file.name, content, is_alone=len(files) == 1))
        except BadInput:
            others.append((file.name, content))  # If it is a faulty plan, reading it as a source says so.
    if not plan_files:
        return [_check_together([], others, files[0].name)]
    if len(files) == 1:
        return [Checked(review(plan_files[0].plan), plan_files, files[0].name)]
    return [_check_together(group, others, group[0].name) for group in _grouped_by_plan(plan_files)]


def _plan_file(name: str, content: bytes, is_alone: bool) -> PlanFile:
    source = text.decode(content)
    document = text.load(source)
    if is_alone:
        return PlanFile(name, source, document, validate_text(document, source))
    return PlanFile.of(name, document, source, is_alone=False)


def _grouped_by_plan(files: list[PlanFile]) -> list[list[PlanFile]]:
    """A file that names no plan belongs to each plan that another file names."""
    groups: dict[str, list[PlanFile]] = {}
    for file in files:
        groups.setdefault(file.plan.name, []).append(file)
    unnamed = groups.pop(Plan().name, [])
    if not groups:
        return [unnamed]
    return [unnamed + named for named in groups.values()]


def _check_together(files: list[PlanFile], others: list[tuple[str, bytes]], fallback_file: str) -> Checked:
    from planner.cli.importing import combine, print_remarks
    from planner.sources.files import Upload, read_files
    from planner.sources.intake import Intake

    read = read_files([Upload(name, io.BytesIO(content)) for name, content in others])
    read.plans += files
    result = combine(Intake(read))
    print_remarks(result)
    unread = [
        Problem(TOLD_NOTHING.format(SourceKind.PLAN_FILE), file=file.name)
        for file in files
        if set(file.document) <= {"version"}
    ]
    for layer in result.read:
        unread += [Problem(f"It was read only in part. {note}", file=layer.name) for note in layer.left_unread]
        if _told_nothing(layer):
            unread.append(Problem(TOLD_NOTHING.format(layer.kind), file=layer.name))
    return Checked(review(result.plan), files, fallback_file, unread=unread)


def _told_nothing(layer: Layer) -> bool:
    if layer.kind in (SourceKind.HISTORY_FILE, SourceKind.HISTORY):  # A history with no attempt is refused.
        return False
    names_a_part = any(ref != SETTINGS for ref in (*layer.parts, *layer.guesses))
    settings = [*layer.parts.get(SETTINGS, {}).values(), *layer.guesses.get(SETTINGS, {}).values()]
    has_a_setting = any(value is not None for value in settings)
    describes_workers = layer.memo.get("workers") or layer.memo.get("worker_concurrency")
    return not (names_a_part or has_a_setting or describes_workers or layer.complete)
