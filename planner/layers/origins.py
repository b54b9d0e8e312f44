"""Where each value of a part came from, and what the other layers say."""

from dataclasses import dataclass
from typing import Any

from planner.layers.kinds import SourceKind
from planner.layers.layer import Layer, Stack
from planner.layers.overlay import Basis, Level, levels_of, resolve
from planner.plan.parts import Data, Ref


@dataclass
class Origin:
    value: Any  # None is the default.
    basis: Basis | None  # None if nobody states it.
    source: Layer | None = None
    author: str = ""  # Of a typed value. A plan file's has none.


@dataclass
class FieldOrigins:
    field: str
    used: Origin
    unused: list[Origin]  # What others state instead, the strongest first.


def origins_of(ref: Ref, values: Data, stack: Stack) -> list[FieldOrigins]:
    """`values` is the part as the plan has it, with its defaults written out. Fields that are empty are left out."""
    levels = levels_of(stack)
    resolved, history = resolve(ref, levels), stack.latest(SourceKind.HISTORY)
    learnt = history.learnt.get(ref, {}) if history else {}
    found = []
    for name, value in values.items():
        winner = resolved.origins.get(name)
        if resolved.values.get(name) is None and name in learnt:
            used = Origin(value, Basis.LEARNT, history)
        elif winner:
            used = _origin(winner, ref, name)
            used.value = value
        else:
            used = Origin(value, None)
        unused = [
            _origin(level, ref, name)
            for level in reversed(levels)
            if level is not winner and level.basis is not Basis.GUESSED and name in level.parts.get(ref, ())
        ]
        if name in learnt and used.basis is not Basis.LEARNT:
            unused.append(Origin(learnt[name], Basis.LEARNT, history))
        unused = [other for other in unused if other.value not in (None, value)]
        if value not in (None, []) or unused:
            found.append(FieldOrigins(name, used, unused))
    return found


def _origin(level: Level, ref: Ref, name: str) -> Origin:
    value = level.parts[ref][name]
    if isinstance(level.layer, Layer):
        return Origin(value, level.basis, level.layer)
    return Origin(value, level.basis, author=level.layer.authors.get(ref, {}).get(name, ""))
