"""Merge sources into a stored plan, and remember where its parts came from."""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl
from django.utils import timezone

from planner.plan import schema
from planner.plan.parts import KINDS, SETTINGS, Parts, split
from planner.sources.files import history_of
from planner.sources.fragment import Fragment, open_questions
from planner.sources.merge import blank, merge
from planner.store import history, models
from planner.store.plans import WHOLE_PLAN, Edit, Outcome, locked, note_whole_import, outdate_capacity
from planner.wording import count, listing


@dataclass
class Imported:
    outcome: Outcome
    fragments: list[Fragment]

    def sources(self) -> list[dict[str, Any]]:
        kinds = {fragment.kind for fragment in self.fragments}
        if self.outcome.plan.pk:
            kinds |= set(self.outcome.plan.sources.values_list("kind", flat=True))
        settings = self.outcome.parts[SETTINGS]
        return [
            {
                "kind": fragment.kind,
                "name": fragment.name,
                "summary": _summary(fragment),
                "notes": fragment.notes,
                "unknown": open_questions(fragment.unknown, kinds, settings),
            }
            for fragment in self.fragments
        ]


def import_sources(edit: Edit, fragments: list[Fragment], whole: schema.Plan | None = None) -> Imported:
    """`whole` is a plan file, which takes the stored plan's place beneath the other sources."""
    plan = edit.plan
    update: history.Update | None = None
    frame: pl.DataFrame | None = None

    def propose(stored: Parts) -> schema.Plan:
        nonlocal update, frame, fragments
        if any(fragment.attempts is not None for fragment in fragments):
            update = _take_history(plan, fragments)
        frame = update.frame() if update else history.load(plan) if plan.pk and fragments else None
        base = split(replace(whole, name=plan.name)) if whole else stored or blank(plan.name)
        memory = dict(plan.sources.order_by("read_at").values_list("kind", "learnt")) if plan.pk else {}
        merged = merge(base, fragments, frame, memory) if fragments else None
        fragments = merged.fragments if merged else []
        return merged.plan if merged else replace(whole or schema.Plan(), name=plan.name)

    titles = ([WHOLE_PLAN] if whole else []) + [fragment.title for fragment in fragments]
    with locked(plan, unless=edit.dry_run):
        outcome = edit.apply(propose, f"Imported {listing(titles)}")
        if not edit.dry_run:
            if whole:
                note_whole_import(plan)
            for fragment in fragments:
                _record(plan, fragment, whole_history=update is not None)
            if update and frame is not None:
                update.save(plan, frame)
                frame = None
                outdate_capacity(plan, outcome.review)
    return Imported(outcome, fragments)


def _take_history(plan: models.Plan, fragments: list[Fragment]) -> history.Update:
    new = history_of(fragments)
    assert new is not None
    update = history.Update(plan, new)
    holders = [fragment for fragment in fragments if fragment.attempts is not None]
    holders[0].notes += update.notes()
    for fragment in holders:
        fragment.attempts = None  # It may be hundreds of megabytes.
    return update


def _summary(fragment: Fragment) -> str:
    counts = dict.fromkeys(KINDS, 0)
    for kind, _ in fragment.parts:
        counts[kind] += 1
    said = [count(len(fragment.settings), "setting")] if fragment.settings else []
    said += [count(number, KINDS[kind].label) for kind, number in counts.items() if number]
    return ", ".join(said)


def _record(plan: models.Plan, fragment: Fragment, whole_history: bool) -> None:
    same_kind = plan.sources.filter(kind=fragment.kind)
    earlier = same_kind.filter(name=fragment.name).first()
    # History that was only consulted again is no newer than it was.
    read_at = earlier.read_at if earlier and fragment.kind == "History" and not whole_history else timezone.now()
    (same_kind if fragment.complete else same_kind.filter(name=fragment.name)).delete()
    plan.sources.create(
        kind=fragment.kind,
        name=fragment.name,
        read_at=read_at,
        covers=fragment.covers(),
        summary=_summary(fragment),
        notes=fragment.notes[:200],
        unknown=dict(list(fragment.unknown.items())[:200]),
        learnt=fragment.learnt,
    )


def listed(plan: models.Plan) -> list[models.Source]:
    sources = list(plan.sources.defer("covers", "learnt"))
    for source in sources:
        source.unknown = open_questions(source.unknown, {other.kind for other in sources}, plan.settings)
    return sources


def origins(plan: models.Plan, kind: str, key: str) -> list[models.Source]:
    """The sources that speak of a part, newest first."""
    kind, key = ("dag", key.partition("/")[0]) if kind == "task" else (kind, key)
    return [
        source
        for source in plan.sources.defer("learnt")
        if source.kind == WHOLE_PLAN or (kind in source.covers and (kind == "settings" or key in source.covers[kind]))
    ]
