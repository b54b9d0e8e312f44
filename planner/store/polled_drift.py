"""Attempts that the poller sees against the plan reach its findings. A poll that brings no news costs no review."""

import polars as pl

from planner.alerts.sightings import Sighting
from planner.history import attempts
from planner.history.latest import Attempt, Latest, latest_attempts
from planner.layers import drafts
from planner.layers.drift import DEFAULT_QUEUE, latest_of
from planner.layers.kinds import SourceKind
from planner.layers.layer import Layer, Stack, dag_of
from planner.plan.parts import Data, Parts
from planner.plan.schema import DEFAULT_POOL
from planner.serializing import as_json
from planner.store import layers, models
from planner.store.edits import Edit


def record(plan: models.Plan, sightings: list[Sighting], now: float) -> None:
    if not sightings:
        return
    rows = pl.DataFrame([vars(sighting) for sighting in sightings], attempts.WITH_REGIONS)
    news = _news(plan, latest_attempts(attempts.clean(rows, seen_at=now), now))
    if not news:
        return

    def draft(old: Parts) -> drafts.Draft:
        stack = layers.load(plan)
        return drafts.of_layers(old, stack, lambda: _add(stack, news))

    Edit(plan, author="Slotwise").commit(draft, lambda _: "Compared the plan with Airflow's attempts")


def _add(stack: Stack, news: dict[str, Latest]) -> None:
    history = stack.latest(SourceKind.HISTORY)
    if history is None:
        history = Layer(SourceKind.HISTORY, "", is_new=True)
        stack.sources.append(history)
    for name, latest in news.items():
        history.evidence["task", name] = as_json(latest)


def _news(plan: models.Plan, seen: dict[str, Latest]) -> dict[str, Latest]:
    """The tasks whose attempts do not fit the plan, unless that has been looked into already."""
    default_queue = plan.settings.get("default_queue", DEFAULT_QUEUE)
    tasks = _stored_tasks(plan, list(seen))
    misplaced = {task.key for task in tasks if _is_misplaced(task.data, seen[task.key].attempt, default_queue)}
    misjudged = {task.key for task in tasks if _is_misjudged(task, seen[task.key])}
    if not misplaced and not misjudged:
        return {}

    stack = layers.load(plan, {dag_of(("task", name)) for name in misplaced | misjudged})
    history = stack.latest(SourceKind.HISTORY)
    changes = [moment for times in stack.change_times.parts.values() for moment in times.values()]
    news = {}
    for name in misplaced | misjudged:
        seen[name].is_polled = True
        known = latest_of(history, ("task", name)) if history else None
        if known is None:
            news[name] = seen[name]
            continue
        latest = known.updated_by(seen[name])
        is_placed_anew = name in misplaced and _is_placed_anew(known.attempt, latest.attempt, changes)
        if is_placed_anew or (name in misjudged and _has_fared_anew(known, latest, changes)):
            news[name] = latest
    return news


def _stored_tasks(plan: models.Plan, names: list[str]) -> list[models.Task]:
    tasks: list[models.Task] = []
    for start in range(0, len(names), layers.MOST_IN_A_QUERY):
        some = names[start : start + layers.MOST_IN_A_QUERY]
        tasks += models.Task.objects.filter(plan=plan, key__in=some).only("key", "data", "verdict")
    return tasks


def _is_misplaced(task: Data, attempt: Attempt, default_queue: str) -> bool:
    pool = task.get("ran_in_pool") or task.get("pool", DEFAULT_POOL)
    queue = task.get("ran_on_queue") or task.get("queue", default_queue)
    return attempt.pool not in (None, pool) or attempt.queue not in (None, queue)


def _is_misjudged(task: models.Task, latest: Latest) -> bool:
    if task.data.get("seen_running"):
        return latest.is_stuck
    return task.verdict == "blocked" and latest.started is not None


def _is_placed_anew(known: Attempt, latest: Attempt, changes: list[float]) -> bool:
    return latest.place != known.place or _has_change_between(known.run_began, latest.run_began, changes)


def _has_fared_anew(known: Latest, latest: Latest, changes: list[float]) -> bool:
    if known.is_stuck != latest.is_stuck:
        return True
    if known.started is None or latest.started is None:
        return known.started != latest.started
    if known.started.place != latest.started.place or (latest.started.succeeded and not known.started.succeeded):
        return True
    return _has_change_between(known.started.at, latest.started.at, changes)


def _has_change_between(earlier: float, later: float, changes: list[float]) -> bool:
    """If so, the earlier attempt may have been too old to count, and the later one is not."""
    return any(earlier <= moment < later for moment in changes)
