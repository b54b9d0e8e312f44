"""Import sources into a stored plan, list them, and forget one."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from planner.layers import drafts
from planner.layers.drafts import Draft
from planner.layers.kinds import SourceKind
from planner.layers.layer import Layer, Stack, dag_of
from planner.layers.questions import open_questions
from planner.plan.parts import Parts
from planner.plan.problems import BadInput
from planner.sources.intake import Intake, lay, refit_inspection
from planner.sources.pools import for_airflow
from planner.store import history, layers, models, ordering
from planner.store.edits import Edit, Outcome
from planner.store.plans import Missing, locked
from planner.wording import listing

# These have no values of their own: a plan file's count as typed, and history is kept apart.
NOT_FORGOTTEN = (SourceKind.PLAN_FILE, SourceKind.HISTORY, SourceKind.HISTORY_FILE)


@dataclass
class SourceReport:
    kind: str
    name: str
    summary: str
    notes: list[str]
    unknown: dict[str, str]  # What nobody has told yet, with the way to supply it.


@dataclass
class StoredSource(SourceReport):
    id: int
    read_at: datetime
    can_be_forgotten: bool


@dataclass
class Imported:
    outcome: Outcome
    sources: list[SourceReport]


def import_sources(edit: Edit, intake: Intake, check: Callable[[Parts, Draft], None] | None = None) -> Imported:
    """`check` sees the plan as it was and as it would be, and may raise to stop the import."""
    plan, read = edit.plan, list[Layer]()
    with locked(plan, unless=edit.dry_run):
        update = _take_history(plan, intake)
        frame = update.frame() if update else None

        def draft(old: Parts) -> Draft:
            stack = layers.load(plan)
            stack.held.settings["name"] = plan.name
            made = drafts.of_layers(old, stack, lambda: read.extend(lay(stack, intake, frame, edit.author, plan.name)))
            if check:
                check(old, made)
            return made

        def save_history() -> bool:
            if update is None or frame is None:
                return False
            update.save(plan, frame)
            return bool(update.changed)

        outcome = edit.commit(draft, lambda _: f"Imported {_titles(intake, read)}", also=save_history)
    reports = [
        SourceReport(layer.kind, layer.name, layers.summary(layer), layer.notes, open_questions(layer, outcome.stack))
        for layer in read
    ]
    return Imported(outcome, reports)


def _titles(intake: Intake, read: list[Layer]) -> str:
    titles = [layer.title for layer in read if layer.kind not in (SourceKind.HISTORY, SourceKind.PLAN_FILE)]
    return listing([SourceKind.PLAN_FILE, *titles] if intake.files.plans else titles)


def _take_history(plan: models.Plan, intake: Intake) -> history.Update | None:
    holders, new = intake.with_attempts, intake.take_attempts()
    if new is None:
        return None
    update = history.Update(plan, new)
    holders[0].notes += update.notes()
    return update


def listed(plan: models.Plan) -> list[StoredSource]:
    """The newest comes first."""
    stack = _stack_for_questions(plan)
    by_id = {layer.stored_as: layer for layer in stack.sources}
    found = []
    for source in plan.sources.defer("claims", "questions"):
        if layer := by_id.get(source.pk):
            unknown, can_go = open_questions(layer, stack), layer.kind not in NOT_FORGOTTEN
            found.append(
                StoredSource(
                    source.kind, source.name, source.summary, source.notes, unknown, source.pk, source.read_at, can_go
                )
            )
    return found


def _stack_for_questions(plan: models.Plan) -> Stack:
    stack = layers.load(plan, set())
    questions = [question for layer in stack.sources for question in layer.questions]
    dag_ids = {dag_of(place.ref) for question in questions for place in question.places} - {""}
    return layers.load(plan, dag_ids) if dag_ids else stack


def source_of(plan: models.Plan, source_id: int) -> models.Source:
    source = plan.sources.filter(pk=source_id).first()
    if source is None:
        raise Missing("This plan has no such source.")
    return source


def forget(edit: Edit, source_id: int) -> Outcome:
    """Take a source's layer away. What lay beneath it shows again."""
    source = source_of(edit.plan, source_id)
    if source.kind in NOT_FORGOTTEN:
        raise BadInput.because("A plan file and history cannot be forgotten. Restore a revision, or keep less history.")

    def draft(old: Parts) -> Draft:
        stack = layers.load(edit.plan)

        def take_away() -> None:
            stack.sources = [layer for layer in stack.sources if layer.stored_as != source_id]
            refit_inspection(stack)

        return drafts.of_layers(old, stack, take_away)

    return edit.commit(draft, lambda _: f"Forgot {source}")


def pools_for_airflow(plan: models.Plan) -> dict[str, Any]:
    return for_airflow(ordering.in_order(models.Pool.objects.filter(plan=plan)).values_list("data", flat=True))
