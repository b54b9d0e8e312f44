"""Changes to stored plans. Every change, from any entrance, goes through `Edit.commit`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

from django.db import IntegrityError
from django.utils import timezone

from planner.layers import drafts, typed
from planner.layers.drafts import Draft, Overruled
from planner.layers.layer import Stack
from planner.plan import edit, schema
from planner.plan.parts import SETTINGS, Change, Data, Parts, Ref, describe, split, with_stated_defaults
from planner.plan.problems import BadInput
from planner.plan.showing import ABSENT, written
from planner.rules.review import Review, review
from planner.serializing import as_json
from planner.sources.intake import lay_plan_file
from planner.store import layers, models, ordering, rows
from planner.store.demand import update_demand
from planner.store.effects import Effects, effects_of
from planner.store.plans import Missing, change_rows_since, changes_since, locked, named, stored_parts, unlisted_part
from planner.store.reviews import save_review
from planner.wording import count

MOST_OVERRULED = 200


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
    effects: Effects
    parts: Parts
    stack: Stack
    overruled: list[str]  # A sentence for each value typed by hand that this replaces.
    revision: models.Revision | None = None  # None after a dry run, or if nothing changed.
    part: tuple[str, Data] | None = None  # The key and data of the part that was put.

    @property
    def is_read_in_part(self) -> bool:
        return any(layer.left_unread for layer in self.stack.sources)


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
            return drafts.of_restore(old, layers.load(self.plan), changes_since(self.plan, number), self.author)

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
        also: Callable[[], bool] | None = None,
    ) -> Outcome:
        """`also` saves whatever goes with the change, and says whether that outdates the thresholds."""
        plan = self.plan
        with locked(plan, unless=self.dry_run):
            old = stored_parts(plan)
            draft = make_draft(old)
            if draft.plan.name != plan.name and models.Plan.objects.filter(name=draft.plan.name).exists():
                raise _name_is_taken(draft.plan.name)
            # Two people who each add one to a number write the same value, so an equal value can be stale too.
            self._refuse_if_stale({replacing, *(change.ref for change in draft.changes)})
            outcome = self._outcome_of(draft)
            if self.dry_run:
                return outcome
            if draft.changes:
                summarise = summary or _summary
                outcome.revision = self._add_revision(draft, outcome, summarise(draft.changes))
            layers.save(plan, draft.stack, draft.scope)
            outdates_thresholds = also() if also else False
            if draft.changes or draft.parts != old:
                with ordering.kept(plan, draft.changes):
                    save_review(plan, draft.parts, outcome.review)  # This updates the thresholds too.
            elif outdates_thresholds:
                update_demand(plan, outcome.review)
        return outcome

    def _refuse_if_stale(self, touched: set[Ref | None]) -> None:
        if self.base is None or self.base >= self.plan.revision:
            return
        for pk, kind, key in change_rows_since(self.plan, self.base).values_list("id", "kind", "key"):
            if (kind, key) in touched:
                raise Conflict(models.Change.objects.get(pk=pk))

    def _outcome_of(self, draft: Draft) -> Outcome:
        result = review(draft.plan)
        return Outcome(
            plan=self.plan,
            created=not self.plan.pk,
            changes=[change for change in draft.changes if not change.is_quiet],
            review=result,
            effects=effects_of(self.plan, result.findings),
            parts=draft.parts,
            stack=draft.stack,
            overruled=[_sentence(overruled) for overruled in draft.overruled[:MOST_OVERRULED]],
        )

    def _add_revision(self, draft: Draft, outcome: Outcome, summary: str) -> models.Revision:
        if draft.overruled:
            summary += f", which replaced {count(len(draft.overruled), 'value')} typed by hand"
        plan = self.plan
        plan.settings = draft.parts[SETTINGS]
        plan.name = plan.settings["name"]
        plan.revision += 1
        plan.changed_at = timezone.now()
        plan.save()
        revision = plan.revisions.create(
            number=plan.revision,
            author=self.author,
            summary=summary,
            change_count=len(outcome.changes),
            effects=as_json(outcome.effects),
            overruled=outcome.overruled,
        )
        columns = ["revision_id", *models.Change.COLUMNS]
        rows.insert(models.Change, columns, models.Change.rows(revision.pk, draft.changes))
        return revision


def _name_is_taken(name: str) -> BadInput:
    return BadInput.because(f"Another plan is already called {name!r}.", ("name",))


def _sentence(overruled: Overruled) -> str:
    field = overruled.place.field
    was = written(field, ABSENT if overruled.typed is None else overruled.typed)
    now = written(field, ABSENT if overruled.now is None else overruled.now)
    return f"{overruled.what}: {overruled.author} typed {was}, and it is now {now}."


def _existing(parts: Parts, ref: Ref) -> Data:
    return parts[ref] if ref in parts else unlisted_part(ref)


def _summary(changes: list[Change]) -> str:
    added = [change for change in changes if change.before is None]
    removed = [change for change in changes if change.after is None]
    if added and removed:
        return f"Renamed {describe(_renamed_part(removed).ref)} to {_renamed_part(added).key}"
    return f"{changes[0].action.capitalize()} {describe(changes[0].ref)}"


def _renamed_part(changes: list[Change]) -> Change:
    """Renaming a DAG changes the keys of its tasks too."""
    for change in changes:
        if change.kind == "dag":
            return change
    return changes[0]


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
        creation = Edit(models.Plan(), author, dry_run=dry_run)
        return creation.replace_all(proposal, document, "Created the plan", is_file=False)
    except IntegrityError:
        raise _name_is_taken(proposal.name) from None
