"""Apply the changes of a scenario, or of a suggestion, to a plan."""

from collections.abc import Iterable
from typing import Any

from planner.forecast.options import PlanChange
from planner.forecast.results.advice import FieldChange
from planner.forecast.widths import scaled_spread
from planner.limits.kinds import pool_size
from planner.limits.model import ASSUMED_DURATION
from planner.plan import edit, schema
from planner.plan.parts import KINDS, SETTINGS, Data, Parts, describe, join, split, with_defaults
from planner.plan.problems import BadInput, Problem
from planner.plan.read import validate
from planner.plan.values import Duration
from planner.wording import near_match

# Setting one of these fields adds the part, if the plan does not have it.
ADDING_FIELDS = (("pool", "slots"), ("worker", "queues"), ("backfill", "runs"))
SCALED_FIELDS = ("map_count", "map_spread", "duration")


def changed(plan: schema.Plan, changes: Iterable[PlanChange | FieldChange]) -> schema.Plan:
    parts = split(plan)
    for index, change in enumerate(changes):
        try:
            parts = _apply(parts, change)
        except BadInput as error:
            problems = []
            for problem in error.problems:
                at_fault = "value" if problem.location else "name"
                problems.append(Problem(problem.message, ("changes", index, at_fault)))
            raise BadInput(problems) from None
    _refuse_unused_new_pools(plan, parts)
    try:
        return validate(join(parts))
    except BadInput as error:
        problems = [Problem(f"{problem.location[-1]}: {problem.message}", ("changes",)) for problem in error.problems]
        raise BadInput(problems) from None


def _did_you_mean(name: str, known: list[str]) -> str:
    near = near_match(name, known)
    return f" Did you mean {near!r}?" if near else ""


def _refuse_unused_new_pools(plan: schema.Plan, parts: Parts) -> None:
    """Setting slots can add a pool, but one that no task names is a typo."""
    known = [schema.DEFAULT_POOL, *(pool.name for pool in plan.pools or ())]
    added = {key for kind, key in parts if kind == "pool"}.difference(known)
    if not added:
        return
    unused = added - {data.get("pool") for data in parts.values()}
    if unused:
        name = min(unused)
        message = f"There is no pool {name!r}, and no task names it.{_did_you_mean(name, known)}"
        raise BadInput.because(message, ("changes",))


def _apply(parts: Parts, change: PlanChange | FieldChange) -> Parts:
    kind = change.kind
    name = change.name or ""
    field = change.field
    if kind == "load":
        return _with_load(parts, name, _load_factor(change.value))

    ref = SETTINGS if kind == "settings" else (kind, name)
    can_add = (kind, field) in ADDING_FIELDS and not change.remove
    if ref not in parts and not can_add:
        known = [key for other_kind, key in parts if other_kind == kind]
        raise BadInput.because(f"There is no {describe(ref)}.{_did_you_mean(name, known)}")
    if change.remove and ref != SETTINGS:
        return edit.without(parts, ref)
    if not field or not _can_be_set(kind, field):
        raise BadInput.because("Name a field to set, other than the part's name.")

    data = parts.get(ref) or {KINDS[kind].key_fields[0]: name}
    data = edit.with_one_width(data, data | {field: change.value})
    if field == "map_count":  # Even the width that it had, once stated, holds for every run.
        data.pop("map_spread", None)
    parsed = with_defaults(kind, data)  # Validating here lets the error name this change.
    if (kind, field) == ("pool", "slots") and parsed.get("policies"):
        data["policies"] = _with_largest_size(parsed["policies"], parsed["slots"])
    parts[ref] = data
    return parts


def _with_largest_size(policies: list[Data], slots: int) -> list[Data]:
    """Policies override a pool's slots, so a new size means something only as the most that they give."""
    largest = max(pool_size(policy["slots"]) for policy in policies)
    resized_from = min(largest, pool_size(slots))
    return [policy | {"slots": slots} if pool_size(policy["slots"]) >= resized_from else policy for policy in policies]


def _can_be_set(kind: str, field: str) -> bool:
    if field == "name":
        return False
    return kind not in KINDS or field not in (*KINDS[kind].key_fields, "tasks")


def _load_factor(value: Any) -> float:
    try:
        factor = float(value)
    except (TypeError, ValueError):
        factor = 0
    if not 0.01 <= factor <= 100:
        raise BadInput.because("Load takes a factor from 0.01 to 100, such as 2.", ("value",))
    return factor


def _with_load(parts: Parts, dag_id: str, factor: float) -> Parts:
    """For one DAG, or for all if `dag_id` is empty."""
    if dag_id and ("dag", dag_id) not in parts:
        raise BadInput.because(f"There is no DAG {dag_id!r}.")
    for (kind, key), data in parts.items():
        if kind != "task" or data.get("empty") or data.get("sensor"):
            continue
        if not dag_id or key.partition("/")[0] == dag_id:
            parts[kind, key] = _scaled_task(data, factor)
    return parts


def _scaled_task(stated: Data, factor: float) -> Data:
    """More load is more instances of the task. What is left of a fraction goes into its duration."""
    task = dict(stated)
    parsed = with_defaults("task", stated)
    for name in SCALED_FIELDS:  # An earlier change may have left these as the text that was typed.
        if name in task and name in parsed:
            task[name] = parsed[name]

    old_count = task.get("map_count", 1)
    exact_count = old_count * factor
    new_count = max(1, int(exact_count))
    task["map_count"] = new_count
    spread = task.pop("map_spread", None)
    if spread and max(width["count"] for width in spread) == old_count:
        task["map_spread"] = scaled_spread(spread, old_count, new_count)

    stretch = exact_count / new_count
    if stretch != 1:
        written = task.get("duration", ASSUMED_DURATION)
        duration = Duration(**written) if isinstance(written, dict) else Duration(written, written)
        task["duration"] = Duration(round(duration.median * stretch, 2), round(duration.p95 * stretch, 2)).written()
    return task
