"""Say where a reading is outranked by another, and what it removes from the plan."""

from collections import defaultdict
from typing import Any

from planner.layers.kinds import POOL_CREATORS, Rank
from planner.layers.layer import ALL_OF, Layer, Stack, Statements, Typed, dag_of
from planner.layers.overlay import gives_no_times, leaves_out, levels_of, resolve
from planner.plan.parts import Ref, describe
from planner.plan.schedule import ASSETS, UNKNOWN
from planner.wording import count, listing, verb

Listed = dict[Ref, Statements]
MOST_NAMED = 5
IN_AIRFLOW = {None: "none", ASSETS: "assets", UNKNOWN: "a timetable of its own"}


def remark_on_clashes(stack: Stack, read: list[Layer], before: Listed, now: Listed) -> None:
    for layer in read:
        layer.notes += _outranked(layer, stack, now)
        layer.notes += _hidden(layer, stack, now)
        layer.notes += _pushed_out(layer, before, now)
        layer.notes += _kept_beside(layer, now)
        layer.notes += _schedules_kept(layer, stack)


def _outranked(layer: Layer, stack: Stack, now: Listed) -> list[str]:
    ranked = stack.by_strength()
    stronger = [other for other in ranked[ranked.index(layer) + 1 :] if other.parts]
    levels, beaten = levels_of(stack), defaultdict(list)
    for ref, stated in layer.parts.items():
        if ref not in now or not any(ref in other.parts for other in stronger):
            continue
        resolved = resolve(ref, levels)
        for name, value in stated.items():
            if value is None or name in ALL_OF.values() or name not in resolved.origins:
                continue
            winner = resolved.origins[name].layer
            if isinstance(winner, Layer) and winner in stronger and resolved.values[name] != value:
                beaten[winner.title].append(_clash(ref, name, value, resolved.values[name]))
    return [
        f"{title} takes precedence, so {count(len(clashes), 'value')} "
        f"{verb(len(clashes), 'is', 'are')} not used: {listing(clashes, MOST_NAMED)}."
        for title, clashes in beaten.items()
    ]


def _schedules_kept(layer: Layer, stack: Stack) -> list[str]:
    """A schedule in a plan file may be a stand-in, or one that Airflow has since dropped. Only a person can tell."""
    if layer.kind.rank is not Rank.RUNNING:
        return []
    levels, clashes = levels_of(stack), []
    for ref, stated in layer.parts.items():
        if not gives_no_times(stated):
            continue
        resolved = resolve(ref, levels)
        kept, origin = resolved.values.get("schedule"), resolved.origins.get("schedule")
        if origin is None or origin.is_running_system or kept in (None, stated["schedule"]):
            continue
        if isinstance(origin.layer, Typed) and "schedule" in origin.layer.authors.get(ref, ()):
            continue
        clashes.append(f"{ref[1]} ({kept} in the plan, {IN_AIRFLOW[stated['schedule']]} in Airflow)")
    if not clashes:
        return []
    return [
        f"The plan and Airflow disagree on the schedule of {listing(clashes, MOST_NAMED)}. "
        "The plan's is kept, since it may say when the DAG is triggered. Delete it if it is out of date."
    ]


def _clash(ref: Ref, name: str, here: Any, there: Any) -> str:
    where = name if ref[0] == "settings" else f"{name} of {describe(ref)}"
    return f"{where} ({_plain(here)} here, {_plain(there)} there)"


def _plain(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "none"
    return "the default" if value is None else str(value)


def _without_tasks_of_lost_dags(refs: list[Ref], now: Listed) -> list[Ref]:
    return [ref for ref in refs if ref[0] not in ("task", "backfill") or ("dag", dag_of(ref)) in now]


def _hidden(layer: Layer, stack: Stack, now: Listed) -> list[str]:
    absent = [ref for ref in layer.parts if ref not in now and ref not in layer.unlisted]
    hidden = defaultdict(list)
    for ref in _without_tasks_of_lost_dags(absent, now):
        for other in reversed(stack.by_strength()):
            if other is not layer and leaves_out(other, ref):
                hidden[other.title].append(describe(ref))
                break
    return [
        f"{title} takes precedence and does not have {listing(names, MOST_NAMED)}, "
        f"so {verb(len(names), 'that is', 'those are')} left out."
        for title, names in hidden.items()
    ]


def _pushed_out(layer: Layer, before: Listed, now: Listed) -> list[str]:
    gone = _without_tasks_of_lost_dags([ref for ref in before if ref not in now and leaves_out(layer, ref)], now)
    if not gone:
        return []
    names = listing([describe(ref) for ref in gone], MOST_NAMED)
    return [f"It does not have {names}, so {verb(len(gone), 'that is', 'those are')} removed from the plan."]


def _kept_beside(layer: Layer, now: Listed) -> list[str]:
    if "pool" not in layer.complete:
        return []
    kept = defaultdict(list)
    for ref, lister in now.items():
        if isinstance(lister, Layer) and lister.kind in POOL_CREATORS and ref[0] == "pool" and leaves_out(layer, ref):
            kept[lister.title].append(ref[1])
    notes = []
    for title, names in kept.items():
        them = verb(len(names), "it", "them")
        notes.append(
            f"It does not have {listing(names, MOST_NAMED)}. {title} creates {them}, so the plan keeps {them}."
        )
    return notes
