"""Changes in the order in which people should read them, without those that change nothing."""

from collections.abc import Iterable

from planner.plan.parts import KINDS, SETTINGS, Change, Data, Parts, with_defaults

ACTIONS = ("removed", "changed", "added")
USUAL_RETRY_DELAY = 300


def removals_first(changes: Iterable[Change]) -> list[Change]:
    kinds = ["settings", *KINDS]
    return sorted(changes, key=lambda change: (ACTIONS.index(change.action), kinds.index(change.kind)))


def mark_restated_defaults(changes: Iterable[Change], old: Parts, new: Parts) -> None:
    """A source that names the default queue for a task that named none has not changed that task's queue."""
    before, after = (_inherited(parts.get(SETTINGS, {})) for parts in (old, new))
    for change in changes:
        if change.before is not None and change.after is not None and change.kind in before:
            was, now = before[change.kind] | change.before, after[change.kind] | change.after
            differing = [name for name in was | now if change.before.get(name, ()) != change.after.get(name, ())]
            change.restated = [name for name in differing if was.get(name, ()) == now.get(name, ())]
            change.is_quiet = len(change.restated) == len(differing)


def _inherited(settings: Data) -> dict[str, Data]:
    """For each kind of part, what a field stands for when it is not set."""
    full = with_defaults("settings", settings)
    worker = {"queues": [full["default_queue"]], "concurrency": 16}
    return {
        "task": {
            "queue": full["default_queue"],
            "executor": full["executors"][0],
            "retry_delay": USUAL_RETRY_DELAY,
            "map_count": 1,
        },
        "dag": {name: full[f"{name}_per_dag"] for name in ("max_active_runs", "max_active_tasks")},
        "worker": {} if "Edge" in " ".join(full["executors"]) else worker,
    }
