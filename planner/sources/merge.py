"""Lay what sources say over a plan. Each replaces only what it speaks of."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from planner.limits.routing import class_name
from planner.plan import schema
from planner.plan.parts import KINDS, SETTINGS, Data, Parts, Ref, describe, join, with_defaults
from planner.plan.problems import BadInput, Problem
from planner.plan.read import validate
from planner.plan.write import MAYBE_PARTIAL
from planner.sources import celery, learning
from planner.sources.fragment import Fragment

Memory = dict[str, dict[str, Any]]


@dataclass
class Merged:
    plan: schema.Plan
    parts: Parts  # With the values that sources stated, even where they equal the default.
    fragments: list[Fragment] = field(default_factory=list)


def blank(name: str) -> Parts:
    return {SETTINGS: {"name": name, "partial": list(MAYBE_PARTIAL)}}


def merge(base: Parts, fragments: Iterable[Fragment], attempts: pl.DataFrame | None, memory: Memory) -> Merged:
    """`memory` holds what each kind of source learnt when it was last read."""
    parts, applied = dict(base), list(fragments)
    if not any(kind == "task" for kind, _ in parts):
        # The empty lists of a plan that was just created are not a statement that there are none.
        unlisted = [kind.plural for kind in KINDS.values() if not any(ref[0] == kind.name for ref in parts)]
        _set_partial(parts, add=unlisted)
    for fragment in applied:
        _apply(parts, fragment, memory.get(fragment.kind, {}))
    if attempts is not None and len(attempts):
        applied.append(learning.from_history(parts, attempts, memory.get(learning.KIND, {})))
        _apply(parts, applied[-1], {})
    _drop_orphans(parts)
    _list_executors_in_use(parts, applied)
    document = join(parts)
    try:
        return Merged(validate(document), parts, applied)
    except BadInput as error:
        raise BadInput([_by_name(problem, document) for problem in error.problems]) from None


def _apply(parts: Parts, fragment: Fragment, remembered: dict[str, Any]) -> None:
    if fragment.kind == celery.KIND:
        celery.match_to_groups(fragment, parts)
    for ref in [ref for ref in parts if ref not in fragment.parts and _is_gone(ref, fragment, remembered)]:
        del parts[ref]
    for ref, stated in [(SETTINGS, fragment.settings), *fragment.parts.items()]:
        old = parts.get(ref)
        values = (old or {}) | {name: value(old) if callable(value) else value for name, value in stated.items()}
        parts[ref] = {name: value for name, value in values.items() if value is not None or name == "queues"}
    _set_partial(parts, remove=[KINDS[kind].plural for kind in fragment.complete])


def _is_gone(ref: Ref, fragment: Fragment, remembered: dict[str, Any]) -> bool:
    kind, key = ref
    if kind == "task":
        return key.partition("/")[0] in fragment.complete_dags
    if kind == "dag" and key in fragment.spared:
        return False
    # A backfill that someone is only planning stays; one that Airflow reported goes when it ends.
    return kind in fragment.complete or (kind == "backfill" and key in remembered.get("backfills", ()))


def _set_partial(parts: Parts, add: Iterable[str] = (), remove: Iterable[str] = ()) -> None:
    partial = {*parts[SETTINGS].get("partial", ()), *add} - set(remove)
    parts[SETTINGS] = parts[SETTINGS] | {"partial": [key for key in MAYBE_PARTIAL if key in partial]}


def _drop_orphans(parts: Parts) -> None:
    for kind, key in list(parts):
        if kind in ("task", "backfill") and ("dag", key.partition("/")[0]) not in parts:
            del parts[kind, key]


def _list_executors_in_use(parts: Parts, fragments: list[Fragment]) -> None:
    """A DAG that Airflow has loaded names only executors that are configured, whether or not the plan says so."""
    if any("executors" in fragment.settings for fragment in fragments):
        return
    for fragment in fragments:
        listed = with_defaults("settings", parts[SETTINGS])["executors"] if fragment.learnt.get("executors") else []
        known = {name for entry in listed for name in (*entry.split(":"), class_name(entry))}
        if unlisted := sorted(set(fragment.learnt.get("executors", ())) - known):
            parts[SETTINGS] = parts[SETTINGS] | {"executors": listed + unlisted}
            fragment.notes.append(f"Tasks that Airflow loaded use {', '.join(unlisted)}, so it is now listed.")


def _by_name(problem: Problem, document: Data) -> Problem:
    """Positions in a merged plan mean nothing to the user, so name the part instead."""
    location: Any = problem.location
    kind = next((kind for kind in KINDS.values() if location[:1] == (kind.plural,) and len(location) > 1), None)
    if kind is None:
        return problem
    entry = document[kind.plural][location[1]]
    if location[2:3] == ("tasks",):
        name = f"{entry['dag_id']}/{entry['tasks'][location[3]].get('task_id')}"
        return Problem(problem.message, location[4:], file=describe(("task", name)))
    return Problem(problem.message, location[2:], file=describe((kind.name, kind.key(entry))))
