"""When the things that decide where and whether a task runs last changed. Older attempts are no evidence about them."""

from collections.abc import Iterable
from dataclasses import dataclass

from planner.layers.kinds import SourceKind
from planner.layers.layer import Place, Stack
from planner.plan.parts import KINDS, SETTINGS, Data, Parts, Ref, plain_defaults

ANYTHING = Place("plan", "", "")
# Airflow says how things are now. What it says for the first time may have been so for only a moment.
FIRST_SYNC = Place("plan", "", "first sync")
EVERY_QUEUE = Place("queue", "", "")
WATCHED = {
    "settings": (
        *("version", "executors", "parallelism", "schedulers", "default_queue", "kubernetes_queue", "teams"),
        *("max_active_tasks_per_dag", "max_active_runs_per_dag", "triggerers", "triggerer_queues"),
    ),
    "pool": ("slots", "include_deferred", "team_name", "policies"),
    "worker": ("queues", "concurrency", "replicas", "max_replicas", "executor", "provides"),
    "dependency": ("max_concurrency", "rate_limit"),
    "dag": (
        *("max_active_runs", "max_active_tasks", "team_name", "paused", "assets"),
        *("schedule", "timezone", "start_date", "end_date", "data_intervals"),
    ),
    "task": (
        *("pool", "queue", "pool_slots", "executor", "empty", "max_active_tis_per_dag", "max_active_tis_per_dagrun"),
        *("upstream", "trigger_rule", "sensor", "waits_for", "execution_delta", "triggers", "outlets"),
        *("requires", "uses"),
    ),
}
LISTS = ("pool", "worker")


def last_change(stack: Stack, places: Iterable[Place]) -> float:
    """0 if none of them has changed since the plan was first described."""
    return max((stack.change_times.parts.get(place.ref, {}).get(place.field, 0) for place in places), default=0)


@dataclass
class Comparison:
    """A plan's stated parts before and after one change."""

    before: Parts
    after: Parts
    only_in_history: set[Ref]  # Nobody had declared these, so what is now declared for them is no change.
    is_by_hand: bool = False


def note_changes(stack: Stack, comparison: Comparison, now: float) -> None:
    places = _first_readings(stack)
    if comparison.is_by_hand or _was_described(comparison):
        changed = _changed_places(comparison)
        if changed:
            places += [*changed, ANYTHING]
    for place in places:
        stack.change_times.parts.setdefault(place.ref, {})[place.field] = now


def _first_readings(stack: Stack) -> list[Place]:
    places = []
    if stack.latest(SourceKind.AIRFLOW) and not last_change(stack, [FIRST_SYNC]):
        places.append(FIRST_SYNC)
    first_inspection = Place("plan", "", "first inspection")
    if stack.latest(SourceKind.INSPECTION) and not last_change(stack, [first_inspection]):
        places += [first_inspection, EVERY_QUEUE]
    return places


def _was_described(comparison: Comparison) -> bool:
    """A new plan has only empty lists and defaults, which nobody has stated."""
    return any(ref != SETTINGS and ref not in comparison.only_in_history for ref in comparison.before)


def _changed_places(comparison: Comparison) -> list[Place]:
    before, after = comparison.before, comparison.after
    unknown_lists = _unknown_lists(comparison)
    defaults = {kind: plain_defaults(kind) for kind in WATCHED}
    default_queue = (defaults["settings"] | after[SETTINGS])["default_queue"]
    defaults["task"] = defaults["task"] | {"queue": default_queue}
    places = []
    for ref in before | after:
        kind, old, new = ref[0], before.get(ref), after.get(ref)
        if old == new or kind not in WATCHED or kind in unknown_lists or ref in comparison.only_in_history:
            continue
        if old is None and kind in ("dag", "task"):
            continue
        if old is None or new is None:
            names = list(WATCHED[kind])
        else:
            names = _differing(defaults[kind] | old, defaults[kind] | new, WATCHED[kind])
        if names:
            places += _places_of(ref, names, [data for data in (old, new) if data is not None])
    for kind in LISTS:
        if kind not in unknown_lists and _is_partial(before, kind) != _is_partial(after, kind):
            places.append(EVERY_QUEUE if kind == "worker" else Place("pool", "", ""))
    return places


def _unknown_lists(comparison: Comparison) -> list[str]:
    """The first file to list pools or workers does not change them. It tells what was not known."""
    if comparison.is_by_hand:
        return []
    listed = {kind for kind, _ in comparison.before}
    has_tasks = any(ref[0] == "task" and ref not in comparison.only_in_history for ref in comparison.before)
    return [kind for kind in LISTS if kind not in listed and (_is_partial(comparison.before, kind) or not has_tasks)]


def _is_partial(parts: Parts, kind: str) -> bool:
    return KINDS[kind].plural in parts[SETTINGS].get("partial", ())


def _differing(old: Data, new: Data, names: Iterable[str]) -> list[str]:
    return [name for name in names if old.get(name) != new.get(name)]


def _places_of(ref: Ref, names: list[str], versions: list[Data]) -> list[Place]:
    """A place with no field stands for the whole part."""
    if ref == SETTINGS:
        return [Place(*ref, name) for name in names]
    if ref[0] == "task":
        return [Place(*ref, ""), *(Place(*ref, name) for name in ("pool", "queue") if name in names)]
    if ref[0] != "worker":
        return [Place(*ref, "")]
    places = []
    for worker in versions:
        queues = worker.get("queues")
        if isinstance(queues, list):
            places += [Place("queue", queue, "") for queue in queues]
        else:
            places.append(EVERY_QUEUE)
    return places
