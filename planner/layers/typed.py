"""Record what people do to a plan: edits by hand, and whole plan files."""

from collections.abc import Collection, Iterable

from planner.layers.echoes import mark_echoes, without_learnt
from planner.layers.kinds import SourceKind
from planner.layers.layer import ALL_OF, SOME_DAGS, UNKNOWN_QUEUES, Stack, Typed, dag_of
from planner.layers.overlay import Basis, Level, existing, levels_of, resolve
from planner.plan.parts import KINDS, SETTINGS, Change, Data, Parts, Ref, plain_defaults, with_defaults


def as_statements(ref: Ref, data: Data) -> Data:
    """A part of a plan, in the form that layers keep."""
    if ref == SETTINGS:
        settings = {name: value for name, value in data.items() if name != "partial"}
        if "dags" in data.get("partial", ()):
            settings[SOME_DAGS] = True
        return settings | {name: KINDS[kind].plural not in data.get("partial", ()) for kind, name in ALL_OF.items()}
    if ref[0] == "worker" and data.get("queues", ()) is None:
        return data | {"queues": UNKNOWN_QUEUES}
    return data


def as_typed(kind: str, values: Data, part: Data) -> Data:
    """Some values of a valid part as a person wrote them, in the form that layers keep."""
    full = with_defaults(kind, part)
    typed = {}
    for name, value in values.items():
        if name != "partial":
            typed[name] = None if value is None else full[name]
    if kind == "settings":
        return typed
    return as_statements((kind, ""), typed)


def record_edits(stack: Stack, changes: Iterable[Change], author: str) -> None:
    """Only the fields that differ become statements, so the rest go on following their sources."""
    from_sources, removed = _sources_alone(stack), set()
    for change in changes:
        if change.after is None:
            removed.add(change.ref)
        elif change.before is None:
            _add(stack, change.ref, as_statements(change.ref, change.after), from_sources, author)
        else:
            before, after = as_statements(change.ref, change.before), as_statements(change.ref, change.after)
            edited = {name: after.get(name) for name in before | after if before.get(name) != after.get(name)}
            state(stack, change.ref, edited, author)
    _remove(stack, removed)


def state(stack: Stack, ref: Ref, values: Data, author: str) -> None:
    """Type values into a part that exists. None puts a field back to its default."""
    held = stack.held
    if ref not in held.parts:
        held.unlisted.add(ref)
    typed = dict(held.parts.get(ref, {}))
    from_sources = resolve(ref, _sources_alone(stack)).values
    for name, value in values.items():
        _forget_field(stack.overruled, ref, name)
        if value is None and from_sources.get(name) is None:
            typed.pop(name, None)
            held.authors.get(ref, {}).pop(name, None)
        else:
            typed[name] = value
            held.authors.setdefault(ref, {})[name] = author
    held.parts[ref] = typed


def _add(stack: Stack, ref: Ref, data: Data, from_sources: list[Level], author: str) -> None:
    forget(stack, ref)
    stack.held.parts[ref] = _with_other_fields_cleared(ref, data, from_sources)
    stack.held.authors[ref] = dict.fromkeys(stack.held.parts[ref], author)


def _with_other_fields_cleared(ref: Ref, data: Data, from_sources: list[Level]) -> Data:
    """The data, with a None for each other field that a source would fill."""
    if not from_sources:
        return data
    filled = resolve(ref, from_sources).values
    return {name: None for name, value in filled.items() if value is not None} | data


def _remove(stack: Stack, refs: Collection[Ref]) -> None:
    """A part that a source lists will be back when that is read again, so what was typed for it is kept."""
    for ref in refs:
        if any(ref in layer.parts or ref in layer.guesses for layer in stack.sources):
            stack.held.removed.add(ref)
            for typed in (stack.held, stack.overruled):
                if ref in typed.parts:
                    typed.unlisted.add(ref)
        else:
            forget(stack, ref)


def keep_only(stack: Stack, wanted: Collection[Ref]) -> None:
    """One change can uncover other parts, as a DAG does its tasks. A person gets just what they asked for."""
    _remove(stack, [ref for ref in existing(stack) if ref not in wanted])


def forget(stack: Stack, ref: Ref) -> None:
    for typed in (stack.held, stack.overruled):
        typed.parts.pop(ref, None)
        typed.authors.pop(ref, None)
        typed.unlisted.discard(ref)
        typed.removed.discard(ref)


def _forget_field(typed: Typed, ref: Ref, name: str) -> None:
    if name in typed.parts.get(ref, ()):
        typed.parts[ref] = {other: value for other, value in typed.parts[ref].items() if other != name}
        typed.authors.get(ref, {}).pop(name, None)


def rename(stack: Stack, old: Ref, new: Ref) -> None:
    """Carry typed values over to the name that a source now has for the same thing."""
    for typed in (stack.held, stack.overruled):
        if old in typed.unlisted and new not in typed.parts:
            typed.parts[new] = typed.parts.pop(old)
            typed.authors[new] = typed.authors.pop(old, {})
            typed.unlisted.remove(old)
            typed.unlisted.add(new)


def _sources_alone(stack: Stack) -> list[Level]:
    return [level for level in levels_of(stack) if level.basis is not Basis.TYPED]


def record_plan_file(stack: Stack, parts: Parts) -> None:
    """The file becomes the whole plan. The sources keep their layers, and speak again when they are next read."""
    was_there = stack.held.parts if stack.is_one_layer else existing(stack)
    from_sources = _sources_alone(stack)
    history = stack.latest(SourceKind.HISTORY)
    held = Typed()
    for ref, data in parts.items():
        data = as_statements(ref, data)
        if ref == SETTINGS:
            data = _without_unknown_lists(data, parts)
        earlier = stack.overruled.parts.get(ref, {}) | stack.held.parts.get(ref, {})
        if history and ref in history.learnt:
            data = without_learnt(history, ref, data, resolve(ref, from_sources).values | earlier)
        mark_echoes(stack, ref, data, earlier)
        data = _with_typed_defaults(ref, data, earlier)
        held.parts[ref] = _with_other_fields_cleared(ref, data, from_sources)
        if authors := stack.held.authors.get(ref):
            held.authors[ref] = {name: who for name, who in authors.items() if earlier.get(name) == data.get(name)}
    stack.held, stack.overruled = held, _typed_for_absent_parts(stack, was_there, parts)
    _remove(stack, [ref for layer in stack.sources for ref in layer.parts if ref not in parts])
    if not stack.is_one_layer:
        keep_only(stack, parts)


def _with_typed_defaults(ref: Ref, data: Data, earlier: Data) -> Data:
    """An export leaves out a value that equals its default, so a file that lacks one does not take it back."""
    omitted = earlier.keys() - data.keys()
    if not omitted:
        return data
    defaults = plain_defaults(ref[0])
    return {name: earlier[name] for name in omitted if name in defaults and earlier[name] == defaults[name]} | data


def _without_unknown_lists(settings: Data, parts: Parts) -> Data:
    """A file that leaves a list out says nothing about it."""
    unknown = {name for kind, name in ALL_OF.items() if not settings[name] and all(ref[0] != kind for ref in parts)}
    return {name: value for name, value in settings.items() if name not in unknown}


def _typed_for_absent_parts(stack: Stack, was_there: Collection[Ref], in_file: Collection[Ref]) -> Typed:
    """An export cannot hold what was typed for a DAG that is away, so importing it must not erase that."""
    waiting = Typed()
    returning = set()  # No source will list these again, so they stay listed here.
    for typed in (stack.overruled, stack.held):
        for ref, data in typed.parts.items():
            if ref not in was_there and ref not in in_file and (dag_of(ref) or ref[0] in ALL_OF):
                waiting.parts[ref] = waiting.parts.get(ref, {}) | data
                waiting.authors[ref] = waiting.authors.get(ref, {}) | typed.authors.get(ref, {})
                if ref not in typed.unlisted and _is_away_with_its_dag(ref, was_there):
                    returning.add(ref)
    waiting.unlisted = waiting.parts.keys() - returning
    return waiting


def _is_away_with_its_dag(ref: Ref, was_there: Collection[Ref]) -> bool:
    return ref[0] in ("task", "backfill") and ("dag", dag_of(ref)) not in was_there
