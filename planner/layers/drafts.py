"""What a plan would become after a change to its layers."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from planner.layers import typed
from planner.layers.change_times import Comparison, note_changes
from planner.layers.kinds import SourceKind
from planner.layers.layer import ALL_OF, SOME_DAGS, Place, Stack, dag_of
from planner.layers.relearning import settle_change
from planner.layers.settle import Settled, settle
from planner.plan import schema
from planner.plan.comparing import mark_restated_defaults, removals_first
from planner.plan.parts import Change, Parts, Ref, describe, diff, join, split
from planner.plan.read import validate

# The DAGs whose layers are needed. None is all of them.
Scope = set[str] | None


@dataclass
class Overruled:
    """A value that was typed by hand, and that a source has now replaced."""

    place: Place
    author: str
    typed: Any
    now: Any

    @property
    def what(self) -> str:
        return f"{self.place.field} of {describe(self.place.ref)}"


@dataclass
class Draft:
    plan: schema.Plan
    parts: Parts
    changes: list[Change]  # Learnt values are in neither side of them.
    stack: Stack
    scope: Scope = None
    overruled: list[Overruled] = field(default_factory=list)


def recorded(parts: Parts, settled: Settled) -> Parts:
    """The parts as revisions have them: without what history taught."""
    kept = dict(parts)
    for ref, learnt in settled.learnt.items():
        if learnt and ref in kept:
            kept[ref] = {name: value for name, value in kept[ref].items() if name not in learnt}
    for ref, data in settled.stated.items():
        if data.get("map_count") == 1 and ref in kept:  # It is the default, but it keeps a learnt width out.
            kept[ref] = kept[ref] | {"map_count": 1}
    return kept


def of_edit(old: Parts, proposal: schema.Plan, stated: Parts, load: Callable[[Scope], Stack], author: str) -> Draft:
    """An edit by hand. `stated` has values that were typed, even if they are what the plan had anyway."""
    parts = split(proposal)
    edits = diff(old, parts)
    scope = {"", *(dag_of(change.ref) for change in edits), *map(dag_of, stated)}
    with_observations = _dags_with_observations(parts)  # An edit anywhere may outdate what their attempts showed.
    scope |= with_observations
    stack = load(scope)
    before = settle(stack)
    typed.record_edits(stack, edits, author)
    for ref, values in stated.items():
        typed.state(stack, ref, values, author)
    typed.keep_only(stack, parts)
    after = settle_change(stack, before, is_edit=True)
    # A field that was cleared is filled by history, and a worker follows the default queue.
    if stack.has_sources or with_observations:
        filled = {ref: data for ref, data in split(after.plan()).items() if parts.get(ref) != data}
        if filled:
            parts |= filled
            proposal = validate(join(parts))
    changes = diff(recorded(_within(old, scope), before), recorded(_within(parts, scope), after))
    return Draft(proposal, parts, changes, stack, scope)


def _dags_with_observations(parts: Parts) -> set[str]:
    return {dag_of(ref) for ref, data in parts.items() if not data.keys().isdisjoint(schema.OBSERVED_FIELDS)}


def _within(parts: Parts, scope: Collection[str]) -> Parts:
    return {ref: data for ref, data in parts.items() if dag_of(ref) in scope}


def of_layers(old: Parts, stack: Stack, change: Callable[[], object]) -> Draft:
    """Any change to the whole stack."""
    before, by_hand = settle(stack), _typed_by_hand(stack)
    change()
    after = settle_change(stack, before)
    plan = after.plan(order=old)
    return _compared(old, before, plan, split(plan), after, stack, by_hand)


def _compared(
    old: Parts,
    before: Settled,
    plan: schema.Plan,
    parts: Parts,
    after: Settled,
    stack: Stack,
    by_hand: dict[Place, str],
) -> Draft:
    changes = diff(recorded(old, before), recorded(parts, after))
    mark_restated_defaults(changes, old, parts)
    overruled = _overruled(by_hand, {change.ref: change for change in changes})
    return Draft(plan, parts, removals_first(changes), stack, None, overruled)


def of_plan_file(old: Parts, stack: Stack, plan: schema.Plan, parts: Parts, record: Callable[[], object]) -> Draft:
    """`parts` is `plan` taken apart. With no other layer to fill it in, there is nothing to work out again."""
    if not stack.is_one_layer or _dags_with_observations(parts):
        return of_layers(old, stack, record)
    before, by_hand = Settled(stack.held.parts, {}), _typed_by_hand(stack)
    record()
    note_changes(stack, Comparison(old, parts, set()), time.time())
    return _compared(old, before, plan, parts, Settled(stack.held.parts, {}), stack, by_hand)


def _typed_by_hand(stack: Stack) -> dict[Place, str]:
    places = {}
    for ref, authors in stack.held.authors.items():
        for name, author in authors.items():
            places[Place(*ref, "partial" if name in (*ALL_OF.values(), SOME_DAGS) else name)] = author
    return places


def _overruled(by_hand: dict[Place, str], changes: dict[Ref, Change]) -> list[Overruled]:
    found = []
    for place, author in by_hand.items():
        change = changes.get(place.ref)
        if change and change.before and change.after and place.field not in change.restated:
            was, now = change.before.get(place.field), change.after.get(place.field)
            if was != now:
                found.append(Overruled(place, author, was, now))
    return found


def of_restore(old: Parts, stack: Stack, later: list[Change], author: str) -> Draft:
    """Undo the changes that came later, which are given newest first. The result holds as an edit by hand does."""

    def undo() -> None:
        current = recorded(old, settle(stack))
        earlier = current | {change.ref: change.before for change in later}
        target = {ref: data for ref, data in earlier.items() if data is not None}
        _unlearn(stack, later, target)
        typed.record_edits(stack, diff(current, target), author)
        typed.keep_only(stack, target)

    draft = of_layers(old, stack, undo)
    draft.overruled = []
    return draft


def _unlearn(stack: Stack, undone: list[Change], target: Parts) -> None:
    """Undoing a revision that set the very value that history has takes that out, until history is next read."""
    history = stack.latest(SourceKind.HISTORY)
    for change in undone:
        if history and change.after and change.ref in history.learnt and change.ref in target:
            learnt = history.learnt[change.ref]
            history.learnt[change.ref] = {
                name: value for name, value in learnt.items() if change.after.get(name) != value
            }
