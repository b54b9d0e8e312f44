"""Fit inspected workers to the groups that the plan has, so that names and scaling ranges are kept."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import takewhile

from planner.layers import typed
from planner.layers.kinds import SourceKind
from planner.layers.layer import ALL_OF, THE_DEFAULT_QUEUE, UNKNOWN_QUEUES, Layer, Place, Stack, Typed
from planner.layers.overlay import Basis, levels_of, resolve
from planner.layers.settle import DEFAULTS, settle_deployment
from planner.plan.parts import SETTINGS, Data
from planner.sources.celery import Workers


@dataclass(eq=False)
class LiveGroup:
    """Workers that read the same queues with the same concurrency."""

    hosts: list[str]
    facts: Data
    name_from_hosts: str
    earlier_name: str | None  # What the last fitting called it.
    name: str | None = None

    @property
    def queues(self) -> set[str] | None:
        return set(self.facts["queues"]) if "queues" in self.facts else None


@dataclass
class PlannedGroup:
    """A group as the other layers have it."""

    name: str
    data: Data
    queues: set[str]
    queues_are_assumed: bool  # Nobody has named its queues, or the default queue.

    @property
    def scales(self) -> bool:
        return self.data.get("max_replicas") is not None

    @property
    def may_be_silent(self) -> bool:
        """A group that has scaled to zero does not reply, and neither does an Edge worker."""
        return (self.scales and self.data.get("replicas") == 0) or self.data.get("executor") == "EdgeExecutor"


def fit_to_groups(layer: Layer, stack: Stack) -> None:
    """Give the inspection's layer its parts afresh. Any other reading can change which groups there are."""
    planned = _planned_groups(stack)
    live = _live_groups(layer.memo["workers"], layer.memo["groups"])
    _name(live, planned)
    layer.parts, layer.guesses, layer.complete = {}, {}, set()
    layer.questions = [question for question in layer.questions if question.places[0].ref == SETTINGS]
    for group in live:
        ref = "worker", str(group.name)
        if group.earlier_name and group.earlier_name not in planned:
            typed.rename(stack, ("worker", group.earlier_name), ref)
        scales = resolve(ref, levels_of(stack)).values.get("max_replicas") is not None
        _describe(group, ref[1] in planned, scales, layer)
    if any(group.queues is not None for group in live):
        layer.lists_every("worker")
    layer.may_exist = {("worker", name) for name, group in planned.items() if group.may_be_silent}
    layer.memo["groups"] = {_signature(group.hosts, group.facts): group.name for group in live}


def _planned_groups(stack: Stack) -> dict[str, PlannedGroup]:
    others = [layer for layer in stack.sources if layer.kind is not SourceKind.INSPECTION]
    without = replace(stack, sources=others, held=_with_nothing_removed(stack.held))
    parts, levels = settle_deployment(without), levels_of(without)
    default_queue = parts[SETTINGS].get("default_queue")
    groups = {}
    for (kind, name), data in parts.items():
        if kind == "worker":
            resolved = resolve((kind, name), levels)
            stated = resolved.values.get("queues")
            is_assumed = (
                stated in (None, UNKNOWN_QUEUES)
                or resolved.origins["queues"].basis is Basis.GUESSED
                or (stated == THE_DEFAULT_QUEUE and default_queue is None)
            )
            queues = data.get("queues", [default_queue or DEFAULTS.default_queue])
            groups[name] = PlannedGroup(name, data, set(queues or ()), is_assumed)
    return groups


def _with_nothing_removed(held: Typed) -> Typed:
    """A group that was deleted by hand keeps its name, or it would come back under another."""
    return replace(held, removed=set())


def _signature(hosts: list[str], facts: Data) -> str:
    return repr(sorted(facts.get("queues", hosts)))


def _live_groups(workers: Workers, earlier_names: dict[str, str]) -> list[LiveGroup]:
    alike: dict[str, list[str]] = defaultdict(list)
    for host in sorted(workers):
        alike[f"{_signature([host], workers[host])} {workers[host].get('concurrency')}"].append(host)
    groups: list[LiveGroup] = []
    for hosts in alike.values():
        facts, taken = workers[hosts[0]], {group.name_from_hosts for group in groups}
        groups.append(LiveGroup(hosts, facts, _common_name(hosts, taken), earlier_names.get(_signature(hosts, facts))))
    return groups


def _common_name(members: list[str], taken: Collection[str]) -> str:
    hosts = [member.removeprefix("celery@") for member in members]
    shared = takewhile(lambda words: len(set(words)) == 1, zip(*(host.split("-") for host in hosts), strict=False))
    stem = "-".join(words[0] for words in shared)
    return stem if len(stem) > 2 and stem not in taken else hosts[0]


def _name(live: list[LiveGroup], planned: dict[str, PlannedGroup]) -> None:
    """The surest likeness is tried first."""
    free = {name: group for name, group in planned.items() if group.data.get("executor") != "EdgeExecutor"}

    def match(is_alike: Callable[[LiveGroup, PlannedGroup], bool], only_if_alone: bool = False) -> None:
        for group in live:
            if group.name is not None:
                continue
            candidates = [other for other in free.values() if is_alike(group, other)]
            if not candidates:
                continue
            rivals = [rival for rival in live if rival.name is None and is_alike(rival, candidates[0])]
            is_alone = len(candidates) == 1 and len(rivals) == 1
            if is_alone or not only_if_alone:
                group.name = free.pop(candidates[0].name).name

    match(lambda group, other: group.name_from_hosts == other.name)
    match(lambda group, other: group.earlier_name == other.name)
    match(lambda group, other: _has_queues_of(group, other) and _has_size_of(group, other))
    match(_has_queues_of)
    match(lambda group, other: bool(other.queues & (group.queues or set())), only_if_alone=True)
    match(lambda group, other: group.queues is not None and other.queues_are_assumed, only_if_alone=True)
    for group in live:
        if group.name is None:
            group.name = _other_name(group, live, planned)


def _has_queues_of(group: LiveGroup, other: PlannedGroup) -> bool:
    return group.queues == other.queues


def _has_size_of(group: LiveGroup, other: PlannedGroup) -> bool:
    return group.facts.get("concurrency") == other.data.get("concurrency")


def _other_name(group: LiveGroup, live: list[LiveGroup], planned: Collection[str]) -> str:
    taken = {other.name for other in live if other.name}
    if group.queues is None:  # Only its size is known, and its host's name may show whose size that is.
        owners = [name for name in (*planned, *taken) if group.name_from_hosts.startswith(f"{name}-")]
        if owners:
            return max(owners, key=len)
    for name in (group.earlier_name, group.name_from_hosts):
        if name and name not in taken and name not in planned:
            return name
    return group.hosts[0]


def _describe(group: LiveGroup, is_planned: bool, scales: bool, layer: Layer) -> None:
    ref = "worker", str(group.name)
    is_new = not is_planned and ref not in layer.parts
    stated = layer.parts.setdefault(ref, {"name": group.name})
    stated.update(group.facts)
    if not scales and (is_new or group.queues is not None):
        stated["replicas"] = len(group.hosts)
    elif is_new:  # For a group that scales, it is only how many are up now.
        layer.guess(ref, replicas=len(group.hosts))
    if "concurrency" not in stated:
        how = "Import the output of `celery inspect stats --json`."
        layer.ask(f"workers.{group.name}.concurrency", how, Place(*ref, "concurrency"))
    if is_new and group.queues is None:
        layer.guess(ref, queues=UNKNOWN_QUEUES)
        how = "Import the output of `celery inspect active_queues --json`."
        layer.ask(f"workers.{group.name}.queues", how, Place(*ref, "queues"))


def only_what_replied(layer: Layer, inspections: list[Workers]) -> Layer:
    """The layer without what earlier inspections gave."""
    given = {name for inspection in inspections for facts in inspection.values() for name in facts}
    if "queues" in given:
        given |= {"name", "replicas", ALL_OF["worker"]}
    parts = {ref: {name: value for name, value in data.items() if name in given} for ref, data in layer.parts.items()}
    complete = layer.complete if "queues" in given else set()
    return Layer(layer.kind, layer.name, parts=parts if given else {}, complete=complete, may_exist=layer.may_exist)
