"""Lay the layers over each other: which parts exist, and what each field is."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from planner.layers.kinds import POOL_CREATORS, Rank, SourceKind
from planner.layers.layer import Layer, Stack, Statements, Typed, dag_of
from planner.layers.unmodelled import not_refuted_by
from planner.plan.assets import ALIAS
from planner.plan.parts import SETTINGS, Data, Parts, Ref
from planner.plan.schedule import ASSETS, UNKNOWN
from planner.plan.schema import DEFAULT_POOL

RETRY_FIELDS = ("retries", "retry_delay", "retry_backoff", "max_retry_delay")


class Basis(Enum):
    LEARNT = auto()
    GUESSED = auto()
    TYPED = auto()
    STATED = auto()
    OBSERVED = auto()


class Level(NamedTuple):
    """One set of values in the stack. A source can have several: it may guess some values and state others."""

    basis: Basis
    layer: Layer | Typed
    parts: Parts

    @property
    def kind(self) -> SourceKind | None:
        return self.layer.kind if isinstance(self.layer, Layer) else None

    @property
    def is_running_system(self) -> bool:
        return self.kind is not None and self.kind.rank is Rank.RUNNING


@dataclass
class Resolved:
    """One part's values, and the level that gave each."""

    values: Data = field(default_factory=dict)
    origins: dict[str, Level] = field(default_factory=dict)


def levels_of(stack: Stack) -> list[Level]:
    """The weakest comes first. Learnt values are not among them, since revisions must not see those."""
    sources = stack.by_strength()
    history = [layer for layer in sources if layer.kind.rank is Rank.HISTORY]
    files = [layer for layer in sources if layer.kind.rank in (Rank.CONFIG, Rank.DEPLOYMENT)]
    running = [layer for layer in sources if layer.kind.rank is Rank.RUNNING]
    every = [
        *(Level(Basis.GUESSED, layer, layer.guesses) for layer in sources),
        *(Level(Basis.OBSERVED, layer, layer.parts) for layer in history),
        Level(Basis.TYPED, stack.overruled, stack.overruled.parts),
        *(Level(Basis.STATED, layer, layer.parts) for layer in files),
        *(Level(Basis.OBSERVED, layer, layer.observed) for layer in running),
        *(Level(Basis.STATED, layer, layer.parts) for layer in running),
        Level(Basis.TYPED, stack.held, stack.held.parts),
    ]
    return [level for level in every if level.parts]


def resolve(ref: Ref, levels: list[Level]) -> Resolved:
    """A part's values, whether or not it exists just now. None stands for a field at its default."""
    resolved = Resolved()
    for level in levels:
        stated = level.parts.get(ref)
        if not stated:
            continue
        if resolved.values and level.is_running_system:
            stated = _without_what_others_know_better(stated, resolved)
            _add_what_it_cannot_see(stated, resolved.values, level.kind)
        resolved.values.update(stated)
        resolved.origins.update(dict.fromkeys(stated, level))
    return resolved


def _without_what_others_know_better(stated: Data, beneath: Resolved) -> Data:
    ignored = set(better_known_elsewhere(stated, beneath.values))
    origin = beneath.origins.get("schedule")
    if origin and origin.is_running_system:
        ignored.discard("schedule")  # It is an earlier reading of Airflow itself, and no stand-in.
        if stated.get("schedule") == UNKNOWN and beneath.values.get("triggered_at"):
            ignored.add("schedule")  # Rows list the events of a timetable, and the API only counts them.
    return {name: value for name, value in stated.items() if name not in ignored}


def _add_what_it_cannot_see(stated: Data, beneath: Data, kind: SourceKind | None) -> None:
    """A source's list replaces the one beneath it, but for entries of a sort that it never has."""
    if kind and beneath.get("not_modelled") and "not_modelled" in stated:
        unseen = not_refuted_by(kind, beneath["not_modelled"])
        stated["not_modelled"] = sorted({*(stated["not_modelled"] or ()), *unseen}) or None
    if kind is SourceKind.AIRFLOW and beneath.get("outlets") and "outlets" in stated:
        aliases = [name for name in beneath["outlets"] if name.startswith(ALIAS)]
        stated["outlets"] = sorted({*(stated["outlets"] or ()), *aliases}) or None


def gives_no_times(dag: Data) -> bool:
    """Whether a source says that the DAG is manual, runs on assets, or has a timetable that is not understood."""
    return "schedule" in dag and dag["schedule"] in (None, ASSETS, UNKNOWN)


def better_known_elsewhere(stated: Data, known: Data) -> Iterator[str]:
    """The fields of a part in which others know more than the running system does."""
    if gives_no_times(stated) and known.get("schedule") not in (None, UNKNOWN):
        yield "schedule"  # It may be a stand-in for the times at which the DAG is triggered.
    if stated.get("sensor") == "poke" and known.get("sensor") == "deferred":
        yield "sensor"  # A serialized sensor rarely says that it defers.
    if known.get("retry_style") not in (None, "airflow"):
        yield from RETRY_FIELDS  # They happen inside the task, where Airflow cannot see them.


def existing(stack: Stack) -> dict[Ref, Statements]:
    """The parts that exist, each with the strongest layer that lists it."""
    listed: dict[Ref, Statements] = {}
    sources = stack.by_strength()
    for layer in sources:
        for ref in layer.guesses:
            if ref == ("pool", DEFAULT_POOL):  # It always exists, and a config file only guesses its size.
                listed[ref] = layer
    _add(listed, stack.overruled)
    for layer in sources:
        if layer.complete or layer.complete_dags:
            for ref in [ref for ref, lister in listed.items() if _hides(layer, ref, lister)]:
                del listed[ref]
        _add(listed, layer)
    _add(listed, stack.held)
    if not any(kind == "worker" for kind, _ in listed):
        for layer in sources:
            listed.update({ref: layer for ref in layer.unlisted if ref[0] == "worker"})  # A chart's own worker.
    for ref in stack.held.removed:
        listed.pop(ref, None)
    listed[SETTINGS] = stack.held
    return {ref: lister for ref, lister in listed.items() if not _is_orphan(ref, listed)}


def _add(listed: dict[Ref, Statements], layer: Statements) -> None:
    for ref in layer.parts:
        if ref not in layer.unlisted:
            listed[ref] = layer


def leaves_out(layer: Layer, ref: Ref) -> bool:
    """Whether the layer says that a part does not exist, by omitting it from a complete list."""
    if ref in layer.parts or ref in layer.may_exist:
        return False
    if ref[0] == "task":
        return dag_of(ref) in layer.complete_dags
    return ref[0] in layer.complete


def _hides(layer: Layer, ref: Ref, lister: Statements) -> bool:
    is_created = ref[0] == "pool" and isinstance(lister, Layer) and lister.kind in POOL_CREATORS
    if is_created and layer.kind.rank is not Rank.RUNNING:
        return False
    return leaves_out(layer, ref)


def _is_orphan(ref: Ref, listed: dict[Ref, Any]) -> bool:
    return ref[0] in ("task", "backfill") and ("dag", dag_of(ref)) not in listed
