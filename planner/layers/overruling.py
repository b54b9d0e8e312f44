"""A typed value holds until a source that states that field is read, so a fix made only here hides no fault.

It then sinks beneath the sources, and shows again if they stop stating the field.
"""

from planner.layers.kinds import Rank
from planner.layers.layer import Layer, Stack, Typed
from planner.layers.overlay import better_known_elsewhere, gives_no_times, leaves_out
from planner.plan.parts import SETTINGS, Data, Ref


def overrule(stack: Stack, reading: Layer) -> None:
    """`reading` is what has just been read, without anything that was carried over from before."""
    held = stack.held
    held.removed.difference_update(reading.parts.keys() - reading.unlisted, reading.guesses)
    if reading.executors_in_use:
        _sink(stack, SETTINGS, ["executors"])
    for ref in dict.fromkeys([*reading.parts, *reading.observed, *reading.guesses]):
        if typed := held.parts.get(ref):
            _sink(stack, ref, _contested(ref, typed, reading))
    if reading.complete or reading.complete_dags:
        for ref in held.parts:
            if ref not in held.unlisted and leaves_out(reading, ref):
                _sink_listing(stack, ref)


def _contested(ref: Ref, typed: Data, reading: Layer) -> list[str]:
    stated = reading.observed.get(ref, {}) | reading.parts.get(ref, {})
    fields = set(stated)
    if reading.kind.rank is Rank.RUNNING:
        fields.difference_update(better_known_elsewhere(stated, typed))
    # A field that was only cleared holds no value, so even a guess may fill it again.
    fields.update(name for name in reading.guesses.get(ref, ()) if typed.get(name) is None)
    return [name for name in typed if name in fields]


def _sink(stack: Stack, ref: Ref, fields: list[str]) -> None:
    held, overruled = stack.held, stack.overruled
    typed = held.parts.get(ref, {})
    fields = [name for name in fields if name in typed]
    if not fields:
        return
    if ref not in overruled.parts:
        overruled.unlisted.add(ref)
    values = {name: typed[name] for name in fields if typed[name] is not None}
    overruled.parts[ref] = overruled.parts.get(ref, {}) | values
    held.parts[ref] = {name: value for name, value in typed.items() if name not in fields}
    authors = held.authors.get(ref, {})
    for name in fields:
        if author := authors.pop(name, None):
            overruled.authors.setdefault(ref, {})[name] = author


def _sink_listing(stack: Stack, ref: Ref) -> None:
    """The part goes, and its values stay for when it returns."""
    stack.held.unlisted.add(ref)
    stack.overruled.parts.setdefault(ref, {})
    stack.overruled.unlisted.discard(ref)


def drop_outdated(overruled: Typed, earlier: Layer, now: Layer) -> None:
    """When a source takes a setting or a schedule away, Airflow is back at its default, not at an old typed value."""
    for ref, typed in list(overruled.parts.items()):
        before, after = earlier.parts.get(ref), now.parts.get(ref, {})
        if not before:
            continue
        if ref == SETTINGS or (ref[0] == "worker" and after):
            outdated = before.keys() - after.keys()
        elif gives_no_times(after) and typed.get("schedule") == before.get("schedule"):
            outdated = {"schedule"}
        else:
            continue
        overruled.parts[ref] = {name: value for name, value in typed.items() if name not in outdated}
