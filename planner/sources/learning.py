"""Task durations, map widths and failure rates, learnt from history."""

from typing import Any

import polars as pl

from planner.history.profiles import task_profiles
from planner.layers.kinds import SourceKind
from planner.layers.layer import Layer, Question, Stack
from planner.layers.overlay import existing
from planner.plan.parts import Data
from planner.plan.values import Duration
from planner.wording import count, listing

# A smaller drift keeps the value, or every sync would change the plan's results for nothing.
WORTH_UPDATING = 0.1


def from_history(attempts: pl.DataFrame, stack: Stack) -> Layer:
    """It learns about every task that history has, so the values are ready for one that comes or returns later."""
    earlier = stack.latest(SourceKind.HISTORY) or Layer(SourceKind.HISTORY, "")
    layer = Layer(SourceKind.HISTORY, "", parts=dict(earlier.parts), learnt=dict(earlier.learnt))
    listed = existing(stack)
    is_only_source = not _others_give_dags(stack, earlier)
    strangers = []
    for profile in task_profiles(attempts):
        ref = "task", f"{profile['dag_id']}/{profile['task_id']}"
        layer.learnt[ref] = _updated(earlier.learnt.get(ref, {}), _learnt(profile))
        if is_only_source:
            layer.parts["dag", profile["dag_id"]] = {"dag_id": profile["dag_id"]}
            layer.parts[ref] = {field: profile[field] for field in ("task_id", "pool", "pool_slots", "queue")}
        elif ref not in listed:
            strangers.append(ref[1])
    if strangers:
        layer.notes.append(f"It has {count(len(strangers), 'task')} that the plan does not: {listing(strangers)}.")
    if is_only_source:
        what, how = "Task order, schedules and DAG limits", "Connect to Airflow, or import serialized_dag rows."
        layer.questions.append(Question(what, how, answered_by=[SourceKind.AIRFLOW, SourceKind.SERIALIZED]))
    return layer


def _others_give_dags(stack: Stack, history: Layer) -> bool:
    for layer in (stack.held, stack.overruled, *stack.sources):
        if layer is not history and any(ref[0] == "dag" and ref not in layer.unlisted for ref in layer.parts):
            return True
    return any("dag" in layer.complete for layer in stack.sources)


def _learnt(profile: dict[str, Any]) -> Data:
    learnt: Data = {}
    if profile["median"] is not None:
        learnt["duration"] = Duration(round(profile["median"], 1), round(profile["p95"], 1)).written()
    if profile["width"] > 1:
        learnt["map_count"] = profile["width"]
    if profile["failure_rate"]:
        learnt["failures"] = [{"error": "*", "rate": float(f"{profile['failure_rate']:.3g}")}]
    return learnt


def _updated(before: Data, now: Data) -> Data:
    """A duration or a width outlasts the attempts that taught it. A failure rate does not."""
    values = {field: value for field, value in before.items() if field != "failures"} | now
    for field in ("duration", "failures"):
        if field in before and field in now and _is_close(before[field], now[field]):
            values[field] = before[field]
    return values


def _is_close(old: Any, new: Any) -> bool:
    pairs = zip(_numbers(old), _numbers(new), strict=True)
    return all(abs(before - after) <= WORTH_UPDATING * before for before, after in pairs)


def _numbers(value: Any) -> list[float]:
    if isinstance(value, list):
        return [value[0]["rate"]]
    return [value["median"], value["p95"]] if isinstance(value, dict) else [value, value]
