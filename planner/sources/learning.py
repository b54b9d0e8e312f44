"""Task durations, map widths and failure rates, learnt from history."""

from typing import Any

import polars as pl

from planner.history.profiles import task_profiles
from planner.plan.parts import Data, Parts
from planner.plan.values import Duration
from planner.sources.fragment import Fragment
from planner.wording import count, listing

KIND = "History"
# A smaller drift keeps the stored value, or every sync would make a revision.
WORTH_UPDATING = 0.1


def from_history(parts: Parts, attempts: pl.DataFrame, learnt_before: dict[str, Any]) -> Fragment:
    """A value that a person stated is kept: only blanks, and values that came from history, are filled."""
    fragment = Fragment(KIND, "")
    is_only_source = not any(kind == "dag" for kind, _ in parts)
    strangers = []
    for profile in task_profiles(attempts):
        name = f"{profile['dag_id']}/{profile['task_id']}"
        stored = parts.get(("task", name))
        if stored is None and not is_only_source:
            strangers.append(name)
            continue
        values = fragment.learnt[name] = _updates(stored or {}, _learnt(profile), learnt_before.get(name, {}))
        if stored is None:
            fragment.parts["dag", profile["dag_id"]] = {"dag_id": profile["dag_id"]}
            values = {field: profile[field] for field in ("task_id", "pool", "pool_slots", "queue")} | values
        fragment.parts["task", name] = values
    if strangers:
        fragment.notes.append(f"It has {count(len(strangers), 'task')} that the plan does not: {listing(strangers)}.")
    if is_only_source:
        fragment.unknown["Task order, schedules and DAG limits"] = "Connect to Airflow, or import serialized_dag rows."
    return fragment


def _learnt(profile: dict[str, Any]) -> Data:
    learnt: Data = {}
    if profile["median"] is not None:
        learnt["duration"] = Duration(round(profile["median"], 1), round(profile["p95"], 1)).written()
    if profile["width"] > 1:
        learnt["map_count"] = profile["width"]
    if profile["failure_rate"]:
        learnt["failures"] = [{"error": "*", "rate": float(f"{profile['failure_rate']:.3g}")}]
    return learnt


def _updates(stored: Data, learnt: Data, before: Data) -> Data:
    updates = {}
    for field in ("duration", "map_count", "failures"):
        old, new = stored.get(field), learnt.get(field)
        if old is None or old == before.get(field):
            if field == "failures" or new is not None:
                updates[field] = old if old and new and field != "map_count" and _close(old, new) else new
            elif old is not None:
                updates[field] = old
    return updates


def _close(old: Any, new: Any) -> bool:
    def numbers(value: Any) -> list[float]:
        if isinstance(value, list):
            return [value[0]["rate"]]
        return list(value.values()) if isinstance(value, dict) else [value, value]

    return all(
        abs(a - b) <= WORTH_UPDATING * a for a, b in zip(sorted(numbers(old)), sorted(numbers(new)), strict=True)
    )
