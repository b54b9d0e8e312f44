"""The operations on stored plans. Every change, from any entrance, goes through `Edit.commit`."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import TextField
from django.db.models.functions import Cast
from django.utils import timezone
from huey.contrib.djhuey import db_task
from pydantic_core import from_json

from planner.layers import drafts, typed
from planner.layers.drafts import Draft, Overruled
from planner.layers.kinds import SourceKind
from planner.layers.layer import Stack, dag_of
from planner.plan import edit, schema
from planner.plan.parts import (
    SETTINGS,
    Change,
    Data,
    Parts,
    Ref,
    describe,
    join,
    split,
    with_stated_defaults,
)
from planner.plan.problems import BadInput
from planner.plan.read import validate
from planner.plan.showing import ABSENT, written
from planner.rules.review import Review, review
from planner.sources.intake import lay_plan_file
from planner.store import capacity, layers, models, ordering, rows
from planner.store.effects import effects_of
from planner.store.results import store_review
from planner.wording import count

MOST_OVERRULED = 200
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
    stack: Stack
    overruled: list[str]  # A sentence for each value typed by hand that this replaces.
    revision: models.Revision | None = None  # None after a dry run, or if nothing changed.
    part: tuple[str, Data] | None = None  # The key and data of the part that was put.

    @property
    def is_read_in_part(self) -> bool:
        return any(layer.left_unread for layer in self.stack.sources)


def stored_parts(plan: models.Plan) -> Parts:
    """The parts at one revision, read without a lock. `plan` is brought up to that revision."""
    while plan.pk:
        parts = {SETTINGS: plan.settings}
        for kind, model in models.PART_MODELS.items():
            found = ordering.in_order(model.objects.filter(plan=plan)).values_list("key", Cast("data", TextField()))
            parts.update({(kind, key): from_json(data) for key, data in found})
        revision = plan.revision
        plan.refresh_from_db()
        if plan.revision == revision:
            return parts
    return {}


def load(plan: models.Plan, revision: int | None = None) -> schema.Plan:
    parts = stored_parts(plan)
    later = [] if revision is None else _changes_since(plan, revision)
    if not later:
        return validate(join(parts))
    history = layers.load(plan, {dag_of(change.ref) for change in later}).latest(SourceKind.HISTORY)
    for change in later:
        if change.before is None:
            del parts[change.ref]
        else:
            parts[change.ref] = (history.learnt.get(change.ref, {}) if history else {}) | change.before
    return validate(join(parts))


def _changes_since(plan: models.Plan, number: int) -> list[Change]:
    """The newest comes first."""
    later = models.Change.objects.filter(revision__plan=plan, revision__number__range=(number + 1, plan.revision))
    return [Change(*row) for row in later.order_by("-id").values_list("kind", "key", "before", "after")]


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
    """Findings hold until the code changes, or a waiver or a DAG ends."""
    today = timezone.now().date().isoformat()
    ends = models.Waiver.objects.filter(plan=plan).values_list("data", flat=True)
    stamp = f"{rows.code_stamp()}, {sum(waiver.get('until', today) < today for waiver in ends)} ended"
    return f"{stamp}, on {today}" if _has_a_dag_that_is_ending(plan) else stamp


def _has_a_dag_that_is_ending(plan: models.Plan) -> bool:
    """A DAG's last run can be due a whole interval after its end date, so the review is repeated daily for a year."""
    now = timezone.now()
    first, last = (now - timedelta(days=367)).date().isoformat(), now.isoformat()
    dags = models.Dag.objects.filter(plan=plan, data__has_key="end_date")
    return any(first <= end <= last for end in dags.values_list("data__end_date", flat=True))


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

    def put(
        self,
        kind: str,
        key: str | None,
        change: Callable[[Data], Data],
        dag_id: str = "",
        stating: Collection[str] = (),
    ) -> Outcome:
        """Replace the part at `key` with what `change` makes of it, or add a part if there is no key.

        The fields that differ count as typed, and so do those in `stating`.
        """
        new_key = ""

        def draft(old: Parts) -> Draft:
            nonlocal new_key
            current = {} if key is None else _existing(old, (kind, key))
            data = edit.with_one_width(current, change(current))
            typed_now = {name: value for name, value in data.items() if name in stating or value != current.get(name)}
            proposal, new_key = edit.put(old, kind, data, replacing=key, dag_id=dag_id)
            stated = typed.as_typed(kind, typed_now, data)
            return drafts.of_edit(
                old, proposal, {(kind, new_key): stated}, partial(layers.load, self.plan), self.author
            )

        outcome = self.commit(draft, replacing=None if key is None else (kind, key))
        outcome.part = new_key, outcome.parts[kind, new_key]
        return outcome

    def remove(self, ref: Ref) -> Outcome:
        def propose(parts: Parts) -> schema.Plan:
            _existing(parts, ref)
            return edit.remove(parts, ref)

        return self.apply(propose, f"Deleted {describe(ref)}")

    def restore(self, number: int) -> Outcome:
        def draft(old: Parts) -> Draft:
            if not 1 <= number <= self.plan.revision:
                raise Missing(f"This plan has no revision {number}.")
            return drafts.of_restore(old, layers.load(self.plan), _changes_since(self.plan, number), self.author)

        return self.commit(draft, lambda _: f"Restored revision {number}")

    def replace_all(self, proposal: schema.Plan, document: Data | None, summary: str, is_file: bool = True) -> Outcome:
        """`document` is the plan as it was written, which shows the defaults that it states."""
        parts = split(proposal)
        stated = parts if document is None else with_stated_defaults(parts, proposal, document)

        def draft(old: Parts) -> Draft:
            stack = layers.load(self.plan)
            record = lay_plan_file if is_file else typed.record_plan_file
            return drafts.of_plan_file(old, stack, proposal, parts, lambda: record(stack, stated))

        return self.commit(draft, lambda _: summary)

    def apply(self, propose: Callable[[Parts], schema.Plan], summary: str) -> Outcome:
        """Change the plan by hand, to what `propose` makes of its parts."""

        def draft(old: Parts) -> Draft:
            return drafts.of_edit(old, propose(old), {}, partial(layers.load, self.plan), self.author)

        return self.commit(draft, lambda _: summary)

    def commit(
        self,
        make_draft: Callable[[Parts], Draft],
        summary: Callable[[list[Change]], str] | None = None,
        replacing: Ref | None = None,
        also: Callable[[], bool] = lambda: False,
    ) -> Outcome:
        """`also` saves whatever goes with the change, and says whether that outdates the thresholds."""
        plan = self.plan
        with locked(plan, unless=self.dry_run):
            old = stored_parts(plan)
            draft = make_draft(old)
            if draft.plan.name != plan.name and models.Plan.objects.filter(name=draft.plan.name).exists():
                raise BadInput.because(f"Another plan is already called {draft.plan.name!r}.", ("name",))
            # Two people who each add one to a number write the same value, so an equal value can be stale too.
            self._refuse_if_stale({replacing, *(change.ref for change in draft.changes)})
            result = review(draft.plan)
            outcome = Outcome(
                plan=plan,
                created=not plan.pk,
                changes=[change for change in draft.changes if not change.is_quiet],
                review=result,
                effects=effects_of(plan, result.findings),
                parts=draft.parts,
                stack=draft.stack,
                overruled=[_sentence(overruled) for overruled in draft.overruled[:MOST_OVERRULED]],
            )
            if self.dry_run:
                return outcome
            if draft.changes:
                outcome.revision = self._record(draft, outcome, (summary or _summary)(draft.changes))
            layers.save(plan, draft.stack, draft.scope)
            outdates_thresholds = also()
            if draft.changes or draft.parts != old:
                with ordering.kept(plan, draft.changes):
                    _save(plan, draft.parts, result)
            elif outdates_thresholds:
                outdate_capacity(plan, result)
        return outcome

    def _since(self, number: int) -> Any:
        return models.Change.objects.filter(revision__plan=self.plan, revision__number__gt=number)

    def _refuse_if_stale(self, touched: set[Ref | None]) -> None:
        if self.base is not None and self.base < self.plan.revision:
            for pk, kind, key in self._since(self.base).order_by("-id").values_list("id", "kind", "key"):
                if (kind, key) in touched:
                    raise Conflict(models.Change.objects.get(pk=pk))

    def _record(self, draft: Draft, outcome: Outcome, summary: str) -> models.Revision:
        if draft.overruled:
            summary += f", which replaced {count(len(draft.overruled), 'value')} typed by hand"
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
            overruled=outcome.overruled,
        )
        rows.insert(
            models.Change, ["revision_id", *models.Change.COLUMNS], models.Change.rows(revision.pk, draft.changes)
        )
        return revision


def _sentence(overruled: Overruled) -> str:
    was, now = (
        written(overruled.place.field, ABSENT if value is None else value) for value in (overruled.typed, overruled.now)
    )
    return f"{overruled.what}: {overruled.author} typed {was}, and it is now {now}."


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


def import_plan(
    proposal: schema.Plan, author: str, base: int | None = None, dry_run: bool = False, document: Data | None = None
) -> Outcome:
    """Create the plan of this name, or replace what it holds."""

    def attempt() -> Outcome:
        return Edit(named(proposal.name), author, base, dry_run).replace_all(proposal, document, "Imported a plan")

    try:
        return attempt()
    except IntegrityError:  # Someone created it at the same moment, so this is now an update.
        return attempt()


def create_plan(proposal: schema.Plan, author: str, dry_run: bool = False, document: Data | None = None) -> Outcome:
    try:
        edit = Edit(models.Plan(), author, dry_run=dry_run)
        return edit.replace_all(proposal, document, "Created the plan", is_file=False)
    except IntegrityError:
        raise BadInput.because(f"Another plan is already called {proposal.name!r}.", ("name",)) from None
