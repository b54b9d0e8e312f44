"""Task durations, map widths and failure rates, learnt from history."""

from collections import defaultdict
from math import log
from typing import Any

import polars as pl

from planner.history.profiles import TaskProfile, map_widths, task_profiles
from planner.layers.kinds import SourceKind
from planner.layers.layer import Layer, Question, Stack
from planner.layers.overlay import existing
from planner.plan.parts import Data
from planner.plan.values import Duration
from planner.wording import count, listing

# A smaller drift keeps the value, or every sync would change the plan's results for nothing.
WORTH_UPDATING = 0.1
MOST_WIDTHS = 30


def from_history(attempts: pl.DataFrame, stack: Stack) -> Layer:
    """It learns about every task that history has, so the values are ready for one that comes or returns later."""
    earlier = stack.latest(SourceKind.HISTORY) or Layer(SourceKind.HISTORY, "")
    layer = Layer(SourceKind.HISTORY, "", parts=dict(earlier.parts), learnt=dict(earlier.learnt))
    listed = existing(stack)
    is_only_source = not _others_give_dags(stack, earlier)
    strangers, widths = [], map_widths(attempts)
    for profile in task_profiles(attempts):
        ref = "task", f"{profile.dag_id}/{profile.task_id}"
        learnt = _learnt(profile, widths.get((profile.dag_id, profile.task_id), {}))
        layer.learnt[ref] = _updated(earlier.learnt.get(ref, {}), learnt)
        if is_only_source:
            layer.parts["dag", profile.dag_id] = {"dag_id": profile.dag_id}
            layer.parts[ref] = {field: getattr(profile, field) for field in ("task_id", "pool", "pool_slots", "queue")}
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


def _learnt(profile: TaskProfile, runs_by_width: dict[int, int]) -> Data:
    learnt: Data = {}
    if profile.median is not None and profile.p95 is not None:
        learnt["duration"] = Duration(round(profile.median, 1), round(profile.p95, 1)).written()
    if profile.width > 1:
        learnt["map_count"] = profile.width
    if len(runs_by_width) > 1:
        learnt["map_spread"] = _spread(runs_by_width)
    if profile.failure_rate:
        learnt["failures"] = [{"error": "*", "rate": float(f"{profile.failure_rate:.3g}")}]
    return learnt


def _spread(runs_by_width: dict[int, int]) -> list[Data]:
    """If there are many widths, those that are close to each other become their mean. The widest stays as it is."""
    narrowest, widest, total = min(runs_by_width), max(runs_by_width), sum(runs_by_width.values())
    bands: dict[int, list[int]] = defaultdict(list)
    for width in sorted(runs_by_width):
        place = log(width / narrowest) / log(widest / narrowest)
        band = width if len(runs_by_width) <= MOST_WIDTHS else int(place * (MOST_WIDTHS - 1))
        bands[band].append(width)
    spread = []
    for widths in bands.values():
        runs = sum(runs_by_width[width] for width in widths)
        mean = sum(width * runs_by_width[width] for width in widths) / runs
        spread.append({"count": round(mean), "share": float(f"{runs / total:.3g}")})
    return spread


def _updated(before: Data, now: Data) -> Data:
    """A duration or a width outlasts the attempts that taught it. A failure rate does not."""
    values = {field: value for field, value in before.items() if field != "failures"} | now
    if "map_count" in now and "map_spread" not in now:
        values.pop("map_spread", None)
    for field in ("duration", "failures"):
        if field in before and field in now and _is_close(_numbers(before[field]), _numbers(now[field])):
            values[field] = before[field]
    if "map_spread" in before and "map_spread" in now and before.get("map_count") == now["map_count"]:
        if _is_close(_outline(before["map_spread"]), _outline(now["map_spread"])):
            values["map_spread"] = before["map_spread"]
    return values


def _outline(spread: list[Data]) -> list[float]:
    """The mean width, its mean square, and the share of the widest runs."""
    moments = [sum(width["count"] ** power * width["share"] for width in spread) for power in (1, 2)]
    return [*moments, spread[-1]["share"]]


def _is_close(old: list[float], new: list[float]) -> bool:
    pairs = zip(old, new, strict=True)
    return all(abs(before - after) <= WORTH_UPDATING * before for before, after in pairs)


def _numbers(value: Any) -> list[float]:
    if isinstance(value, list):
        return [value[0]["rate"]]
    return [value["median"], value["p95"]] if isinstance(value, dict) else [value, value]
