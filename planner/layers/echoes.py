"""An export holds what the sources and history gave. Importing it again must not make those values a person's own."""

from planner.layers.kinds import SourceKind
from planner.layers.layer import Layer, Stack, Typed
from planner.plan.parts import KINDS, SETTINGS, Data, Ref

# For each field of a task. An export that is older than this many changes counts as typed.
MOST_REMEMBERED = 30


def remember_learnt(earlier: Layer, now: Layer) -> None:
    """Keep the values that history no longer teaches, since an older export still has them."""
    now.learnt_before = dict(earlier.learnt_before)
    for ref, values in earlier.learnt.items():
        for name, value in values.items():
            if now.learnt.get(ref, {}).get(name) != value:
                _remember(now, ref, name, value)


def set_learnt(history: Layer, ref: Ref, name: str, value: object) -> None:
    """Change one learnt value between two readings of history. None takes it away."""
    learnt = history.learnt.get(ref, {})
    if learnt.get(name) == value:
        return
    if name in learnt:
        _remember(history, ref, name, learnt[name])
    history.learnt[ref] = {other: kept for other, kept in learnt.items() if other != name}
    if value is not None:
        history.learnt[ref][name] = value


def _remember(history: Layer, ref: Ref, name: str, value: object) -> None:
    before = history.learnt_before.get(ref, {})
    others = [other for other in before.get(name, ()) if other != value]
    history.learnt_before[ref] = before | {name: [*others, value][-MOST_REMEMBERED:]}


def without_learnt(history: Layer, ref: Ref, data: Data, stated: Data) -> Data:
    """A task of a plan file, less what history taught. `stated` is what people and sources gave for it before."""
    own = {}
    for name, value in data.items():
        if stated.get(name) == value:
            own[name] = value
        elif value in history.learnt_before.get(ref, {}).get(name, ()):
            _remember(history, ref, name, value)  # A file that is still in use is forgotten last.
        elif value != history.learnt.get(ref, {}).get(name):
            own[name] = value
    return own


def mark_echoes(stack: Stack, ref: Ref, data: Data, typed_before: Data) -> None:
    """Note on each source which of its values this part of a plan file repeats."""
    sources = [layer for layer in stack.sources if layer.kind is not SourceKind.PLAN_FILE]
    if not sources:
        return
    own = dict(typed_before)
    for layer in sources:
        for name, value in layer.echoed.get(ref, {}).items():
            if own.get(name) == value and not _has_author(stack, ref, name):
                del own[name]
    for layer in sources:
        given, echoed_before = layer.values_of(ref), layer.echoed.pop(ref, {})
        for name, value in data.items():
            if value is not None and value != own.get(name) and value in (given.get(name), echoed_before.get(name)):
                layer.echoed.setdefault(ref, {})[name] = value


def _has_author(stack: Stack, ref: Ref, name: str) -> bool:
    return name in stack.held.authors.get(ref, ()) or name in stack.overruled.authors.get(ref, ())


def drop_echoes(stack: Stack, layer: Layer) -> None:
    """What a plan file only repeated goes once its source, which has just been read, no longer says it."""
    for ref, echoed in layer.echoed.items():
        if ref == SETTINGS or ref in layer.parts or ref in layer.guesses:
            given = layer.values_of(ref)
            outdated = {name: value for name, value in echoed.items() if given.get(name) != value}
            for typed in (stack.held, stack.overruled):
                _drop_values(typed, ref, outdated)
        elif ref not in layer.may_exist:
            _drop_part(stack, ref, echoed)


def _drop_values(typed: Typed, ref: Ref, outdated: Data) -> None:
    for name, value in outdated.items():
        values = typed.parts.get(ref, {})
        is_key = ref != SETTINGS and name in KINDS[ref[0]].key_fields
        if values.get(name) == value and not is_key and name not in typed.authors.get(ref, ()):
            typed.parts[ref] = {other: kept for other, kept in values.items() if other != name}


def _drop_part(stack: Stack, ref: Ref, echoed: Data) -> None:
    """Its values stay, for when it returns. A part whose name is no echo was in the plan before the source had it."""
    key_field = KINDS[ref[0]].key_fields[0]
    if key_field in echoed and not _has_author(stack, ref, key_field):
        for typed in (stack.held, stack.overruled):
            if ref in typed.parts:
                typed.unlisted.add(ref)
