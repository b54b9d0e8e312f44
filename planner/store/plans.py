"""The operations on stored plans. Every change, from any entrance, goes through `Edit.apply`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import TextField
from django.db.models.functions import Cast
from django.utils import timezone
from huey.contrib.djhuey import db_task
from pydantic_core import from_json

from planner.plan import edit, schema
from planner.plan.parts import SETTINGS, Change, Data, Parts, Ref, describe, diff, join, split
from planner.plan.problems import BadInput
from planner.plan.read import validate
from planner.rules.review import Review, review
from planner.store import capacity, models, rows
from planner.store.effects import effects_of
from planner.store.results import store_review

WHOLE_PLAN = "Plan file"
# It exists in every deployment, so it can be edited before a plan lists it.
UNLISTED_DEFAULT_POOL = {"name": schema.DEFAULT_POOL, "slots": schema.DEFAULT_POOL_SLOTS}


class Missing(Exception):
    """The part or revision to change does not exist."""


class Conflict(Exception):
    """Someone else has changed a part that this change would overwrite."""

    def __init__(self, change: models.Change) -> None:
        revision = change.revision
        what = describe((change.kind, change.key))
        super().__init__(f"{revision.author} changed the {what} in {revision}, after you read it.")
        self.changes = [change]


@dataclass
class Outcome:
    plan: models.Plan  # Not saved, if this is a dry run that would create it.
    created: bool
    changes: list[Change]
    review: Review
    effects: dict[str, Any]
    parts: Parts
    revision: models.Revision | None = None  # None after a dry run, or if nothing changed.
    part: tuple[str, Data] | None = None  # The key and data of the part that was put.


def stored_parts(plan: models.Plan) -> Parts:
    """The parts at one revision, read without a lock. `plan` is brought up to that revision."""
    while plan.pk:
        parts = {SETTINGS: plan.settings}
        for kind, model in models.PART_MODELS.items():
            found = model.objects.filter(plan=plan).order_by("id").values_list("key", Cast("data", TextField()))
            parts.update({(kind, key): from_json(data) for key, data in found})
        revision = plan.revision
        plan.refresh_from_db()
        if plan.revision == revision:
            return parts
    return {}


def load(plan: models.Plan, revision: int | None = None) -> schema.Plan:
    parts = stored_parts(plan)
    return _as_of(plan, parts, plan.revision if revision is None else revision)


def _as_of(plan: models.Plan, parts: Parts, number: int) -> schema.Plan:
    later = models.Change.objects.filter(revision__plan=plan, revision__number__range=(number + 1, plan.revision))
    earlier = parts | {
        (kind, key): before for kind, key, before in later.order_by("-id").values_list("kind", "key", "before")
    }
    return validate(join({ref: data for ref, data in earlier.items() if data is not None}))


def stored_part(plan: models.Plan, kind: str, key: str) -> Data:
    if kind == "settings":
        return plan.settings
    if "\0" not in key and (row := models.PART_MODELS[kind].objects.filter(plan=plan, key=key).first()):
        return row.data
    if (kind, key) == ("pool", schema.DEFAULT_POOL):
        return UNLISTED_DEFAULT_POOL
    raise Missing(f"There is no {describe((kind, key))} in this plan.")


@contextmanager
def locked(plan: models.Plan, unless: bool = False) -> Iterator[None]:
    with nullcontext() if unless else transaction.atomic():
        if plan.pk and not unless:
            plan.refresh_from_db(from_queryset=models.Plan.objects.select_for_update())
        yield


def _reviewer(plan: models.Plan) -> str:
    """Findings hold until the code changes or a waiver ends."""
    today = timezone.now().date().isoformat()
    ends = models.Waiver.objects.filter(plan=plan).values_list("data", flat=True)
    return f"{rows.code_stamp()}, {sum(waiver.get('until', today) < today for waiver in ends)} ended"


def freshen(plan: models.Plan) -> models.Plan:
    """Review the plan again if its stored findings no longer hold."""
    if plan.reviewed_with != _reviewer(plan):
        with locked(plan):
            if plan.reviewed_with != _reviewer(plan):
                parts = stored_parts(plan)
                _save(plan, parts, review(validate(join(parts))))
    return plan


def review_again(plan: models.Plan) -> None:
    """For when something other than the plan has changed what its results should be."""
    models.Plan.objects.filter(pk=plan.pk).update(reviewed_with="")
    plan.reviewed_with = ""
    freshen(plan)


def _save(plan: models.Plan, parts: Parts, result: Review) -> None:
    store_review(plan, parts, result)
    plan.reviewed_with = _reviewer(plan)
    outdate_capacity(plan, result)


def outdate_capacity(plan: models.Plan, result: Review) -> None:
    capacity.outdate(plan, result)
    plan.save()
    if not plan.has_capacity:
        transaction.on_commit(partial(_catch_up.schedule, [plan.pk, plan.capacity_wanted], delay=1))


@db_task()
def _catch_up(plan_id: int, wanted: int) -> None:
    if plan := models.Plan.objects.filter(pk=plan_id, capacity_wanted=wanted).first():
        with_capacity(plan)


def with_capacity(plan: models.Plan) -> models.Plan:
    """For whoever reads demand or thresholds, and may have come before the worker has stored them."""
    if not plan.has_capacity:
        document = load(plan)
        wanted, tables = plan.capacity_wanted, capacity.work_out(plan, review(document))
        with locked(plan):
            if plan.capacity_stored < wanted:
                capacity.store(plan, tables, wanted)
                plan.save()
    return plan


@dataclass
class Edit:
    """One change to a plan. With `base`, the revision that the author saw, a stale change is refused."""

    plan: models.Plan
    author: str
    base: int | None = None
    dry_run: bool = False

    def put(self, kind: str, key: str | None, change: Callable[[Data], Data], dag_id: str = "") -> Outcome:
        """Replace the part at `key` with what `change` makes of it, or add a part if there is no key."""

        new_key = ""

        def propose(parts: Parts) -> schema.Plan:
            nonlocal new_key
            data = change({} if key is None else _existing(parts, (kind, key)))
            plan, new_key = edit.put(parts, kind, data, replacing=key, dag_id=dag_id)
            return plan

        outcome = self.apply(propose, replacing=None if key is None else (kind, key))
        outcome.part = new_key, outcome.parts[kind, new_key]
        return outcome

    def remove(self, ref: Ref) -> Outcome:
        def propose(parts: Parts) -> schema.Plan:
            _existing(parts, ref)
            return edit.remove(parts, ref)

        return self.apply(propose, f"Deleted {describe(ref)}")

    def restore(self, number: int) -> Outcome:
        def propose(parts: Parts) -> schema.Plan:
            if not 1 <= number <= self.plan.revision:
                raise Missing(f"This plan has no revision {number}.")
            return _as_of(self.plan, parts, number)

        return self.apply(propose, f"Restored revision {number}")

    def apply(
        self, propose: Callable[[Parts], schema.Plan], summary: str = "", replacing: Ref | None = None
    ) -> Outcome:
        plan = self.plan
        with locked(plan, unless=self.dry_run):
            old = stored_parts(plan)
            proposal = propose(old)
            if proposal.name != plan.name and models.Plan.objects.filter(name=proposal.name).exists():
                raise BadInput.because(f"Another plan is already called {proposal.name!r}.", ("name",))
            parts = split(proposal)
            changes = diff(old, parts)
            # Two people who each add one to a number write the same value, so an equal value can be stale too.
            self._refuse_if_stale({replacing, *(change.ref for change in changes)})
            result = review(proposal)
            outcome = Outcome(plan, not plan.pk, changes, result, effects_of(plan, result.findings), parts)
            if changes and not self.dry_run:
                outcome.revision = self._record(outcome, summary or _summary(changes))
                _save(plan, parts, result)
        return outcome

    def _since(self, number: int) -> Any:
        return models.Change.objects.filter(revision__plan=self.plan, revision__number__gt=number)

    def _refuse_if_stale(self, touched: set[Ref | None]) -> None:
        if self.base is not None and self.base < self.plan.revision:
            for pk, kind, key in self._since(self.base).order_by("-id").values_list("id", "kind", "key"):
                if (kind, key) in touched:
                    raise Conflict(models.Change.objects.get(pk=pk))

    def _record(self, outcome: Outcome, summary: str) -> models.Revision:
        plan, parts = self.plan, outcome.parts
        plan.name, plan.settings = parts[SETTINGS]["name"], parts[SETTINGS]
        plan.revision, plan.changed_at = plan.revision + 1, timezone.now()
        plan.save()
        revision = plan.revisions.create(
            number=plan.revision,
            author=self.author,
            summary=summary,
            change_count=len(outcome.changes),
            effects=outcome.effects,
        )
        changes = [(revision.pk, c.kind, c.key, c.before, c.after) for c in outcome.changes]
        rows.insert(models.Change, ["revision_id", "kind", "key", "before", "after"], changes)
        return revision


def _existing(parts: Parts, ref: Ref) -> Data:
    if ref not in parts and ref == ("pool", schema.DEFAULT_POOL):
        return UNLISTED_DEFAULT_POOL
    if ref not in parts:
        raise Missing(f"There is no {describe(ref)} in this plan.")
    return parts[ref]


def _summary(changes: list[Change]) -> str:
    added, removed = ([c for c in changes if c.action == action] for action in ("added", "removed"))
    if added and removed:
        old, new = (min(side, key=lambda change: change.kind != "dag") for side in (removed, added))
        return f"Renamed {describe(old.ref)} to {new.key}"
    return f"{changes[0].action.capitalize()} {describe(changes[0].ref)}"


def named(name: str) -> models.Plan:
    return models.Plan.objects.filter(name=name).first() or models.Plan(name=name)


def note_whole_import(plan: models.Plan) -> None:
    empty: dict[str, Any] = {"covers": {}, "notes": [], "unknown": {}, "learnt": {}}
    with locked(plan):
        plan.sources.update_or_create(
            kind=WHOLE_PLAN, defaults={"read_at": timezone.now(), "summary": "everything", **empty}
        )


def import_plan(proposal: schema.Plan, author: str, base: int | None = None, dry_run: bool = False) -> Outcome:
    """Create the plan of this name, or replace what it holds."""

    def attempt() -> Outcome:
        outcome = Edit(named(proposal.name), author, base, dry_run).apply(lambda _: proposal, "Imported a plan")
        if not dry_run:
            note_whole_import(outcome.plan)
        return outcome

    try:
        return attempt()
    except IntegrityError:  # Someone created it at the same moment, so this is now an update.
        return attempt()


def create_plan(proposal: schema.Plan, author: str, dry_run: bool = False) -> Outcome:
    try:
        return Edit(models.Plan(), author, dry_run=dry_run).apply(lambda _: proposal, "Created the plan")
    except IntegrityError:
        raise BadInput.because(f"Another plan is already called {proposal.name!r}.", ("name",)) from None
