"""`slotwise check`: several files, a baseline, and places in the files for a pull request."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from planner.layers.kinds import SourceKind
from planner.layers.layer import Layer
from planner.plan import text
from planner.plan.parts import KINDS, SETTINGS
from planner.plan.problems import BadInput, Location, Problem
from planner.plan.read import read_plan, validate_text
from planner.plan.schema import Plan
from planner.rules.finding import SEVERITIES, Finding
from planner.rules.headlines import Headline, of_reviews
from planner.rules.report import finding_json
from planner.rules.review import Review, review
from planner.sources.plan_files import PlanFile

# The field of a task that each rule is about, so that an annotation lands on that line.
FIELDS = {"exceeds-pool": "pool_slots", "exceeds-worker": "pool_slots", "missing-pool": "pool", "no-worker": "queue"}
FIELDS |= {"unknown-executor": "executor", "missing-requirement": "requires", "no-triggerer": "sensor"}
FIELDS |= {"exceeds-budget": "uses", "retry-mismatch": "retry_on", "futile-retry": "failures", "wrong-team": "pool"}
NO_TASK = "No task was found, so nothing was checked. Add a plan with DAGs, serialized_dag rows or a table of tasks."
TOLD_NOTHING = "It tells nothing about tasks, pools, workers or limits (read as: {}). Correct it, or leave it out."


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
    """Plan files of one name are parts of one plan. Any other source is laid over every plan."""
    plans: dict[str, list[PlanFile]] = {}
    others: list[tuple[str, bytes]] = []
    for file in files:
        content = file.read(text.MAX_BYTES + 1)
        try:
            source = text.decode(content)
            document = text.load(source)
            if len(files) == 1:
                own = PlanFile(file.name, source, document, validate_text(document, source))
            else:
                own = PlanFile.of(file.name, document, source, is_alone=False)
            plans.setdefault(own.plan.name, []).append(own)
        except BadInput:
            others.append((file.name, content))  # If it is a faulty plan, reading it as a source says so.
    if len(plans) > 1 and (shared := plans.pop(Plan().name, None)):
        plans = {name: shared + own for name, own in plans.items()}
    if len(files) == 1 and plans:
        return [Checked(review(own.plan), [own], own.name)]
    groups = list(plans.values()) or [[]]
    return [_check_together(own, others, own[0].name if own else files[0].name) for own in groups]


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


def apply_baseline(checked: list[Checked], baseline: BinaryIO) -> None:
    """A finding is known if the baseline has it as gravely, and for all of its tasks."""
    earlier = _baseline_findings(baseline)
    for one in checked:
        for finding in one.review.findings:
            plan = one.review.plan.name
            old = earlier.get((plan, finding.identity)) or earlier.get((None, finding.identity))
            if old and SEVERITIES.index(old["severity"]) <= SEVERITIES.index(finding.severity):
                if set(old["tasks"]).issuperset(task.name for task in finding.tasks):
                    one.known.add(finding)


def _baseline_findings(file: BinaryIO) -> dict[tuple[str | None, str], dict[str, Any]]:
    try:
        content = file.read(text.MAX_BYTES + 1)
        document = text.load(text.decode(content))
        if document is None:  # The plan is new on this branch.
            return {}
        is_report = isinstance(document, dict) and "findings" in document
        findings = document["findings"] if is_report else map(finding_json, review(read_plan(content)).findings)
        return {
            (f.get("plan"), f["id"]): {
                "severity": SEVERITIES[SEVERITIES.index(f["severity"])],
                "tasks": list(f["tasks"]),
            }
            for f in findings
        }
    except BadInput as error:
        raise error.in_file(file.name) from None
    except (KeyError, TypeError, ValueError, AttributeError):
        raise BadInput.because("This is neither a plan nor the JSON output of `slotwise check`.").in_file(
            file.name
        ) from None


def places(checked: Checked) -> dict[Finding, tuple[str, int]]:
    """The file and line of each finding: its first task, or else the part that it is about."""
    found = dict.fromkeys(checked.review.findings, (checked.fallback_file, 1))
    for file in checked.files:
        index = dict(_locations(file.plan))
        located = {f: at for f in checked.review.findings if (at := _location(f, index, file.plan))}
        lines = text.find_lines(file.text, list(located.values()))
        found |= {finding: (file.name, line or 1) for finding, line in zip(located, lines, strict=True)}
    return found


def _locations(plan: Plan) -> Iterator[tuple[tuple[str, str], Location]]:
    for kind in ("pool", "worker", "dependency"):
        for position, part in enumerate(getattr(plan, KINDS[kind].plural) or ()):
            yield (kind, part.name), (KINDS[kind].plural, position)
    for position, dag in enumerate(plan.dags):
        for place, task in enumerate(dag.tasks):
            yield ("task", f"{dag.dag_id}/{task.task_id}"), ("dags", position, "tasks", place)


def _location(finding: Finding, index: dict[tuple[str, str], Location], plan: Plan) -> Location | None:
    about = FIELDS.get(finding.rule, "task_id")
    places = [index["task", task.name] for task in finding.tasks if ("task", task.name) in index]
    for place in places:
        _, dag, _, task = place
        if getattr(plan.dags[int(dag)].tasks[int(task)], about) is not None:
            return (*place, about)
    if finding.tasks:
        return (*places[0], about) if places else None
    return next((index[fix.kind, fix.key] for fix in finding.fixes if (fix.kind, fix.key) in index), None)
