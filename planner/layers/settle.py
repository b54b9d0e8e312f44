"""From a stack of layers to a plan. Defaults come last, and values from different layers are made to agree."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from planner.layers.change_times import ANYTHING, last_change
from planner.layers.kinds import SourceKind
from planner.layers.layer import (
    ALL_OF,
    SOME_DAGS,
    THE_DEFAULT_QUEUE,
    UNKNOWN_QUEUES,
    Layer,
    Place,
    Stack,
    Statements,
    dag_of,
)
from planner.layers.overlay import Basis, Level, Resolved, existing, levels_of, resolve
from planner.layers.unmodelled import Unmodelled
from planner.limits.routing import class_name, uses_celery
from planner.plan import schema
from planner.plan.parts import KINDS, SETTINGS, Data, Parts, Ref, describe, join
from planner.plan.problems import BadInput, Problem
from planner.plan.read import validate

DEFAULTS = schema.Airflow()


@dataclass
class Stated:
    parts: Parts
    only_in_history: set[Ref]  # The DAGs and tasks that no other layer lists.


@dataclass
class Settled:
    stated: Parts  # With the values that equal their default, if somebody stated them.
    learnt: Parts  # What history adds to those.
    only_in_history: set[Ref] = field(default_factory=set)

    def parts(self) -> Parts:
        return self.stated | {ref: self.stated[ref] | values for ref, values in self.learnt.items()}

    def plan(self, order: Iterable[Ref] = ()) -> schema.Plan:
        """Parts that are in `order` keep it, and the others follow."""
        parts = self.parts()
        document = join({ref: parts[ref] for ref in order if ref in parts} | parts)
        try:
            return validate(document)
        except BadInput as error:
            raise BadInput([_by_name(problem, document) for problem in error.problems]) from None


def settle(stack: Stack) -> Settled:
    return with_learnt(stack, stated_parts(stack))


def stated_parts(stack: Stack) -> Stated:
    listed, history = existing(stack), stack.latest(SourceKind.HISTORY)
    parts = _resolved_parts(stack, listed)
    _drop_lost_upstream(parts)
    return Stated(parts, {ref for ref, lister in listed.items() if lister is history})


def with_learnt(stack: Stack, stated: Stated) -> Settled:
    parts = dict(stated.parts)
    for ref, data in stated.parts.items():
        if not data.keys().isdisjoint(schema.OBSERVED_FIELDS):
            outdated = _outdated_observations(stack, ref)
            parts[ref] = {name: value for name, value in data.items() if name not in outdated}
    return Settled(parts, _learnt(stack, parts), stated.only_in_history)


def _outdated_observations(stack: Stack, ref: Ref) -> Iterable[str]:
    """What a plan file says was observed holds only until there is history, or until what it was about changes."""
    history = stack.latest(SourceKind.HISTORY)
    if history and ref in history.evidence:
        return schema.OBSERVED_FIELDS
    about = {"ran_in_pool": Place(*ref, "pool"), "ran_on_queue": Place(*ref, "queue"), "seen_running": ANYTHING}
    return [name for name, place in about.items() if last_change(stack, [place])]


def settle_deployment(stack: Stack) -> Parts:
    """The parts that belong to no DAG."""
    return _resolved_parts(stack, {ref: lister for ref, lister in existing(stack).items() if not dag_of(ref)})


def _resolved_parts(stack: Stack, listed: dict[Ref, Statements]) -> Parts:
    levels = levels_of(stack)
    settings = _settings(stack, resolve(SETTINGS, levels), listed)
    parts = {SETTINGS: settings}
    for ref, lister in listed.items():
        if ref[0] == "worker":
            is_guess = isinstance(lister, Layer) and (ref not in lister.parts or ref in lister.unlisted)
            if not is_guess or uses_celery(every_executor(settings) or DEFAULTS.executors):
                parts[ref] = _worker(ref[1], resolve(ref, levels), levels, settings, stack)
        elif ref != SETTINGS:
            parts[ref] = _part(ref, levels)
    for ref in [ref for ref in parts if ref[0] == "pool" and "slots" not in parts[ref]]:
        del parts[ref]  # The only source that gave its size has stopped doing so.
    return parts


def _part(ref: Ref, levels: list[Level]) -> Data:
    if len(levels) == 1:
        values = levels[0].parts[ref]
    else:
        resolved = resolve(ref, levels)
        _drop_answered_doubts(resolved)
        values = resolved.values
    return {name: value for name, value in values.items() if value is not None}


def _drop_answered_doubts(task: Resolved) -> None:
    """A source that could not read a wait gives way to whoever could."""
    values = task.values
    if values.get("execution_date_fn") and values.get("execution_delta") is not None:
        if task.origins["execution_date_fn"].basis is Basis.GUESSED:
            del values["execution_date_fn"]
    if values.get("not_modelled") and (values.get("waits_for") or values.get("triggers")):
        others = [reason for reason in values["not_modelled"] if reason != Unmodelled.HIDDEN_TARGET]
        values["not_modelled"] = others or None


def every_executor(settings: Data) -> list[str]:
    """Those that teams have too. It is empty if the settings name none."""
    of_teams = [executor for team in settings.get("teams") or () for executor in team.get("executors", ())]
    return [*(settings.get("executors") or ()), *of_teams]


def _settings(stack: Stack, resolved: Resolved, listed: dict[Ref, Any]) -> Data:
    settings = {name: value for name, value in resolved.values.items() if value is not None}
    partial = []
    for kind, name in ALL_OF.items():
        is_complete = settings.pop(name, False)
        if is_complete and resolved.origins[name].basis is Basis.GUESSED:
            # A guess that a file has them all is refuted by any that another layer lists.
            guesser = resolved.origins[name].layer
            is_complete = all(lister is guesser for ref, lister in listed.items() if ref[0] == kind)
        if not is_complete:
            partial.append(KINDS[kind].plural)
    if settings.pop(SOME_DAGS, False):
        partial.append("dags")
    settings["partial"] = partial
    if unlisted := unlisted_executors(stack, resolved):
        settings["executors"] = [*settings.get("executors", DEFAULTS.executors), *unlisted]
    return settings


def unlisted_executors(stack: Stack, settings: Resolved) -> list[str]:
    """A DAG that Airflow has loaded names only executors that are configured, so those are added to the list.

    A list that a source gives, or that was typed after the DAGs were read, is left as it is.
    """
    origin = settings.origins.get("executors")
    if origin and (origin.basis is Basis.STATED or origin.layer is stack.held):
        return []
    known = set()
    for entry in every_executor(settings.values) or DEFAULTS.executors:
        known.update([*entry.split(":"), class_name(entry)])
    return sorted({name for layer in stack.sources for name in layer.executors_in_use} - known)


def _worker(name: str, resolved: Resolved, levels: list[Level], settings: Data, stack: Stack) -> Data:
    worker = {key: value for key, value in resolved.values.items() if value is not None} | {"name": name}
    if worker.get("queues") == UNKNOWN_QUEUES:
        worker["queues"] = None
    elif worker.get("queues") == THE_DEFAULT_QUEUE:
        worker["queues"] = [settings.get("default_queue", DEFAULTS.default_queue)]
    origin, config = resolved.origins.get("concurrency"), stack.latest(SourceKind.CFG)
    if origin and origin.basis is Basis.GUESSED and config and worker.get("executor") != "EdgeExecutor":
        worker["concurrency"] = config.memo.get("worker_concurrency") or worker["concurrency"]
    if worker.get("max_replicas", float("inf")) < worker.get("replicas", 1):
        # Two layers disagree about the range, so the weaker gives way.
        strength = [id(level) for level in levels]
        least, most = resolved.origins.get("replicas"), resolved.origins["max_replicas"]
        if least and strength.index(id(least)) > strength.index(id(most)):
            worker["max_replicas"] = worker["replicas"]
        else:
            worker["replicas"] = worker["max_replicas"]
    return worker


def _drop_lost_upstream(parts: Parts) -> None:
    """One layer can put a task after another that only a second layer listed, and no longer does."""
    for ref, task in parts.items():
        if "upstream" in task:
            dag_id = dag_of(ref)
            task["upstream"] = [name for name in task["upstream"] if ("task", f"{dag_id}/{name}") in parts]


def _learnt(stack: Stack, parts: Parts) -> Parts:
    history = stack.latest(SourceKind.HISTORY)
    if history is None:
        return {}
    in_use = {}
    for ref, values in history.learnt.items():
        if ref in parts:
            in_use[ref] = {name: value for name, value in values.items() if name not in parts[ref]}
            if "map_count" in parts[ref]:  # A width that is stated holds for every run.
                in_use[ref].pop("map_spread", None)
            if "map_spread" in parts[ref]:  # It has a widest of its own.
                in_use[ref].pop("map_count", None)
            if values.get("iterations") == 1 and "max_iterations" not in parts[ref]:  # It may be in no loop.
                in_use[ref].pop("iterations", None)
    return in_use


def _by_name(problem: Problem, document: Data) -> Problem:
    """Positions in a plan that was made from layers mean nothing to the user, so name the part instead."""
    location: Any = problem.location
    kind = next((kind for kind in KINDS.values() if location[:1] == (kind.plural,) and len(location) > 1), None)
    if kind is None:
        return problem
    entry = document[kind.plural][location[1]]
    if location[2:3] == ("tasks",):
        name = f"{entry['dag_id']}/{entry['tasks'][location[3]].get('task_id')}"
        return Problem(problem.message, location[4:], file=describe(("task", name)))
    return Problem(problem.message, location[2:], file=describe((kind.name, kind.key(entry))))
