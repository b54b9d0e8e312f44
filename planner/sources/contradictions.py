"""Stated durations and map widths outrank history. Where history clearly says otherwise, the import says so."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import polars as pl
from polars import col

from planner.layers.kinds import Rank, SourceKind
from planner.layers.layer import Layer, Stack, Statements, Typed
from planner.layers.overlay import levels_of, resolve
from planner.plan.parts import Data, Parts, Ref
from planner.wording import count, listing, span

# Successful attempts for a duration, and runs for a width.
ENOUGH = 5
CLEAR_RATIO = 1.5
CLEAR_SECONDS = 10
MOST_NAMED = 20


@dataclass
class Contradiction:
    task: str
    field: str
    stated: str
    seen: str
    stated_by: Statements

    def __str__(self) -> str:
        return f"{self.task} ({self.field} {self.stated}, history says {self.seen})"


def measure(attempts: pl.DataFrame, learnt: Parts) -> Parts:
    """For each task that has enough history: its median duration, and its usual and its greatest width."""
    measured: Parts = {}
    has_succeeded = (col("state").is_null() | (col("state") == "success")) & (col("ended_at") >= col("started_at"))
    successes = attempts.lazy().filter(has_succeeded).group_by("dag_id", "task_id").len()
    for dag_id, task_id, _ in successes.filter(col("len") >= ENOUGH).collect().iter_rows():
        ref = "task", f"{dag_id}/{task_id}"
        measured[ref] = {"median": _median(learnt[ref]["duration"])}
    mapped = attempts.lazy().filter(col("map_index") >= 0)
    runs = mapped.group_by("dag_id", "task_id", "run_id").agg(width=col("map_index").max() + 1)
    widths = runs.group_by("dag_id", "task_id").agg(pl.len(), usual=col("width").median(), widest=col("width").max())
    for dag_id, task_id, _, usual, widest in widths.filter(col("len") >= ENOUGH).collect().iter_rows():
        measured.setdefault(("task", f"{dag_id}/{task_id}"), {}).update(usual_width=round(usual), widest=widest)
    return dict(sorted(measured.items()))


def _median(duration: Any) -> float:
    return duration["median"] if isinstance(duration, dict) else duration


def contradictions(stack: Stack, listed: Container[Ref]) -> list[Contradiction]:
    history = stack.latest(SourceKind.HISTORY)
    if history is None:
        return []
    levels, found = levels_of(stack), []
    for ref, measured in history.measured.items():
        if ref not in listed:
            continue
        resolved = resolve(ref, levels)
        duration, width = resolved.values.get("duration"), resolved.values.get("map_count")
        if duration is not None and _is_another_duration(_median(duration), measured):
            stated_by = resolved.origins["duration"].layer
            found.append(
                Contradiction(ref[1], "duration", span(_median(duration)), span(measured["median"]), stated_by)
            )
        # A width that is written in the DAG's code is newer than any run.
        if width and _is_another_width(width, measured) and not resolved.origins["map_count"].is_running_system:
            stated_by = resolved.origins["map_count"].layer
            found.append(Contradiction(ref[1], "map_count", str(width), str(measured["usual_width"]), stated_by))
    return found


def _is_another_duration(stated: float, measured: Data) -> bool:
    if "median" not in measured:
        return False
    shorter, longer = sorted((stated, measured["median"]))
    return longer >= CLEAR_RATIO * shorter and longer - shorter >= CLEAR_SECONDS


def _is_another_width(stated: int, measured: Data) -> bool:
    """A person may state the usual width or the greatest, so anything between the two agrees with history."""
    if "widest" not in measured:
        return False
    return measured["usual_width"] >= CLEAR_RATIO * stated or stated >= CLEAR_RATIO * measured["widest"]


def note_contradictions(stack: Stack, read: list[Layer], listed: Container[Ref]) -> None:
    """The note goes on history if that has just been read, and otherwise on the file that states the values."""
    found = contradictions(stack, listed)
    history = stack.latest(SourceKind.HISTORY)
    if history in read:
        _note(history, found)
        return
    for layer in read:
        if layer.kind is SourceKind.PLAN_FILE:
            _note(layer, [one for one in found if isinstance(one.stated_by, Typed)])
        else:
            _note(layer, [one for one in found if one.stated_by is layer])


def _note(layer: Layer, found: list[Contradiction]) -> None:
    if found:
        layer.notes.append(
            f"History contradicts {count(len(found), 'stated value')}: {listing(list(map(str, found)), MOST_NAMED)}. "
            "A stated value is used until you delete it. For a plan file, `slotwise import --relearn` replaces it."
        )


def relearn(stack: Stack, history: Layer, listed: Container[Ref]) -> None:
    """Take away what files state wherever history has a value of its own."""
    if found := contradictions(stack, listed):
        names = listing(list(map(str, found)), MOST_NAMED)
        history.notes.append(f"History replaces the stated values. These differ clearly: {names}.")
    files = [layer for layer in stack.sources if layer.kind.rank is not Rank.RUNNING]
    for layer in (stack.held, stack.overruled, *files):
        for ref in layer.parts.keys() & history.learnt.keys():
            stated = layer.parts[ref]
            outdated = _relearnt_fields(stated, history.learnt[ref], history.measured.get(ref, {}))
            layer.parts[ref] = {name: value for name, value in stated.items() if name not in outdated}


def _relearnt_fields(stated: Data, learnt: Data, measured: Data) -> set[str]:
    fields = learnt.keys() & {"duration", "branch_rate", "iterations"}
    if "map_count" in learnt or "widest" in measured:
        fields.update(("map_count", "map_spread"))
    # History cannot tell one error from another, so failures that name theirs were written by a person.
    is_plain_rate = all(failure.get("error") == "*" for failure in stated.get("failures") or ())
    if is_plain_rate and ("failures" in learnt or "median" in measured):
        fields.add("failures")
    return fields
