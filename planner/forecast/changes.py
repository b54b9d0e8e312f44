"""Lay a scenario's changes over a plan."""

from collections.abc import Iterable
from typing import Any

from planner.forecast.widths import scaled_spread
from planner.limits.model import ASSUMED_DURATION
from planner.plan import edit, schema
from planner.plan.parts import KINDS, SETTINGS, Data, Parts, describe, join, split, with_defaults
from planner.plan.problems import BadInput, Problem
from planner.plan.read import validate
from planner.plan.values import Duration
from planner.wording import near_match

# An earlier change may have left these as the text that was typed.
SCALED = ("map_count", "map_spread", "duration")


def changed(plan: schema.Plan, changes: Iterable[Data]) -> schema.Plan:
    parts = split(plan)
    for index, change in enumerate(changes):
        try:
            parts = _apply(parts, change)
        except BadInput as error:
            raise BadInput(
                [Problem(p.message, ("changes", index, "value" if p.location else "name")) for p in error.problems]
            ) from None
    _refuse_idle_pools(plan, parts)
    try:
        return validate(join(parts))
    except BadInput as error:
        raise BadInput([Problem(f"{p.location[-1]}: {p.message}", ("changes",)) for p in error.problems]) from None


def _refuse_idle_pools(plan: schema.Plan, parts: Parts) -> None:
    """Setting slots can add a pool, but one that no task names is a slip of the keys."""
    known = [schema.DEFAULT_POOL, *(pool.name for pool in plan.pools or ())]
    added = {key for kind, key in parts if kind == "pool"}.difference(known)
    for name in added and added - {data.get("pool") for data in parts.values()}:
        hint = f" Did you mean {near!r}?" if (near := near_match(name, known)) else ""
        raise BadInput.because(f"There is no pool {name!r}, and no task names it.{hint}", ("changes",))


def _apply(parts: Parts, change: Data) -> Parts:
    kind, name, field = change["kind"], change.get("name") or "", change.get("field")
    if kind == "load":
        return _with_load(parts, name, change.get("value"))
    ref = SETTINGS if kind == "settings" else (kind, name)
    is_new = ref not in parts and (kind, field) in (("pool", "slots"), ("worker", "queues"), ("backfill", "runs"))
    if ref not in parts and (not is_new or change.get("remove")):
        near = near_match(name, (key for own, key in parts if own == kind))
        raise BadInput.because(f"There is no {describe(ref)}." + (f" Did you mean {near!r}?" if near else ""))
    if change.get("remove") and ref != SETTINGS:
        return edit.without(parts, ref)
    if not field or (kind in KINDS and field in (*KINDS[kind].key_fields, "tasks")) or field == "name":
        raise BadInput.because("Name a field to set, other than the part's name.")
    data = parts.get(ref) or {KINDS[kind].key_fields[0]: name}
    data = edit.with_one_width(data, data | {field: change.get("value")})
    if field == "map_count":  # Even the width that it had, once stated, holds for every run.
        data.pop("map_spread", None)
    with_defaults(kind, data)
    parts[ref] = data
    return parts


def _with_load(parts: Parts, dag_id: str, value: Any) -> Parts:
    """More load is more instances of each task. What is left of a fraction goes into its duration."""
    try:
        factor = float(value)
    except (TypeError, ValueError):
        factor = 0
    if not 0.01 <= factor <= 100:
        raise BadInput.because("Load takes a factor from 0.01 to 100, such as 2.", ("value",))
    if dag_id and ("dag", dag_id) not in parts:
        raise BadInput.because(f"There is no DAG {dag_id!r}.")
    for (kind, key), task in parts.items():
        if kind == "task" and dag_id in ("", key.partition("/")[0]) and not (task.get("empty") or task.get("sensor")):
            task = task | {
                name: value for name, value in with_defaults("task", task).items() if name in task and name in SCALED
            }
            widest = task.get("map_count", 1)
            work = widest * factor
            task["map_count"] = max(1, int(work))
            widths = task.pop("map_spread", None)
            if widths and max(width["count"] for width in widths) == widest:
                task["map_spread"] = scaled_spread(widths, widest, task["map_count"])
            if (stretch := work / task["map_count"]) != 1:
                length = task.get("duration", ASSUMED_DURATION)
                spread = (length["median"], length["p95"]) if isinstance(length, dict) else (length, length)
                task["duration"] = Duration(*(round(seconds * stretch, 2) for seconds in spread)).written()
            parts[kind, key] = task
    return parts
