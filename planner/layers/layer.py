"""What one source says about a deployment, and what people typed."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from planner.layers.kinds import SourceKind
from planner.plan.parts import SETTINGS, Data, Parts, Ref

# In a layer, None says that a field is at its default. A worker's queues need two more values.
UNKNOWN_QUEUES = "unknown"
THE_DEFAULT_QUEUE = "the default queue"
# Whether a list is complete is stated and overruled like any setting, under these names.
ALL_OF = {"pool": "all_pools", "worker": "all_workers"}
# DAGs are the other way round: they are taken to be complete unless someone says that they are not.
SOME_DAGS = "some_dags"
# In the memo of a plan file: every typed value that has no author came from it.
GAVE_ALL = "gave_all"


class Place(NamedTuple):
    """One field of one part."""

    kind: str
    key: str
    field: str

    @property
    def ref(self) -> Ref:
        return self.kind, self.key


@dataclass
class Question:
    """Something that a source cannot tell. It is closed once another source or a person does."""

    what: str
    how: str
    places: list[Place] = field(default_factory=list)  # It is closed when all of these are stated.
    answered_by: list[SourceKind] = field(default_factory=list)  # Or when one of these has been read.
    names_its_parts: bool = False  # `what` has a {} for the parts that are still open.


@dataclass(eq=False, kw_only=True)
class Statements:
    """For each field, a layer states a value or says nothing. To speak of a part is to list it."""

    parts: Parts = field(default_factory=dict)
    unlisted: set[Ref] = field(default_factory=set)  # It has values for these, but does not say that they exist.

    @property
    def settings(self) -> Data:
        return self.parts.setdefault(SETTINGS, {})


@dataclass(eq=False, kw_only=True)
class Typed(Statements):
    """What people gave, in a plan file or by hand."""

    removed: set[Ref] = field(default_factory=set)
    authors: dict[Ref, dict[str, str]] = field(default_factory=dict)  # Who typed each field, unless a file gave it.


@dataclass(eq=False)
class Layer(Statements):
    """A source's last reading."""

    kind: SourceKind
    name: str
    guesses: Parts = field(default_factory=dict)  # Used only where nobody states a value.
    observed: Parts = field(default_factory=dict)  # What attempts have shown about their tasks.
    learnt: Parts = field(default_factory=dict)  # Beneath everything else, and part of no revision.
    learnt_before: Parts = field(default_factory=dict)  # For each field, a list of the values that it has replaced.
    measured: Parts = field(default_factory=dict)  # What history has enough attempts to be sure of.
    evidence: Parts = field(default_factory=dict)  # Of history: a DAG's `Paths`, and a task's `Latest` attempts.
    blockages: Parts = field(default_factory=dict)  # Of history: a `Blockage` for each blocked task that has run.
    echoed: Parts = field(default_factory=dict)  # Its values, now or earlier, that a plan file only repeated.
    complete: set[str] = field(default_factory=set)  # Kinds of part of which it lists every one.
    complete_dags: set[str] = field(default_factory=set)  # DAGs of which it lists every task.
    may_exist: set[Ref] = field(default_factory=set)  # Parts that it cannot see, even in a complete list.
    executors_in_use: list[str] = field(default_factory=list)
    memo: dict[str, Any] = field(default_factory=dict)  # What its reader needs for the next reading.
    notes: list[str] = field(default_factory=list)
    left_unread: list[str] = field(default_factory=list)  # The notes that say what it could not read.
    questions: list[Question] = field(default_factory=list)
    stored_as: int | None = None  # The id of the source's row, if it has one.
    is_new: bool = False  # It has just been read.
    is_override: bool = False  # Its reader can tell that it is no new version of the earlier file of its name.

    @property
    def title(self) -> str:
        return f"{self.kind} ({self.name})" if self.name else str(self.kind)

    def values_of(self, ref: Ref) -> Data:
        """All that it gives for a part, however sure it is."""
        return self.guesses.get(ref, {}) | self.observed.get(ref, {}) | self.parts.get(ref, {})

    def guess(self, ref: Ref, **values: Any) -> None:
        self.guesses.setdefault(ref, {}).update(values)

    def lists_every(self, kind: str) -> None:
        self.complete.add(kind)
        if kind in ALL_OF:
            self.settings[ALL_OF[kind]] = True

    def ask(self, what: str, how: str, *places: Place) -> None:
        self.questions.append(Question(what, how, list(places)))


@dataclass
class Stack:
    """All of a plan's layers."""

    sources: list[Layer] = field(default_factory=list)  # In the order in which they were read.
    held: Typed = field(default_factory=Typed)  # Above every source.
    overruled: Typed = field(default_factory=Typed)  # A source has spoken since, so these lie beneath every source.
    change_times: Typed = field(default_factory=Typed)  # Its parts hold times, not values. See change_times.py.

    @property
    def has_sources(self) -> bool:
        return any(layer.kind is not SourceKind.PLAN_FILE for layer in self.sources)

    @property
    def is_one_layer(self) -> bool:
        """As in a plan that only ever came from plan files and forms."""
        return not (self.has_sources or self.overruled.parts or self.held.unlisted or self.held.removed)

    def by_strength(self) -> list[Layer]:
        """The sources, the weakest first."""
        return sorted(self.sources, key=lambda layer: layer.kind.rank)

    def latest(self, *kinds: SourceKind) -> Layer | None:
        for layer in reversed(self.sources):
            if layer.kind in kinds:
                return layer
        return None


def dag_of(ref: Ref) -> str:
    """The DAG that a part belongs to, or nothing if it belongs to the whole deployment."""
    kind, key = ref
    return key.partition("/")[0] if kind in ("dag", "task", "backfill") else ""
