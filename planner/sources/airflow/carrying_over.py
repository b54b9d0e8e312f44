"""Keep what the last sync read, wherever this one could not read it."""

from collections.abc import Collection

from planner.layers.kinds import SourceKind
from planner.layers.layer import ALL_OF, Layer, Stack, dag_of
from planner.layers.overlay import levels_of, resolve
from planner.plan.parts import SETTINGS, Ref
from planner.sources.airflow.deployment import LiveReading

COUNTS = ("schedulers", "triggerers")


def carry_over(reading: LiveReading, stack: Stack, in_plan: Collection[Ref]) -> None:
    reading.may_exist = {("dag", dag_id) for dag_id in reading.unread_dags if ("dag", dag_id) in in_plan}
    if reading.pools_asked_for is not None:
        listed = {ref for layer in stack.sources for ref in layer.parts if ref[0] == "pool"}
        reading.may_exist |= {ref for ref in listed if ref[1] not in reading.pools_asked_for}
    _count_the_triggerer(reading, stack)
    reading.newly_read = reading.copy()
    earlier = stack.latest(SourceKind.AIRFLOW)
    if earlier and earlier.name == reading.name:
        _keep_dags(reading, earlier)
        _keep_pools(reading, earlier)
        _keep_settings(reading, earlier)
    executors = {facts.get("executor") for facts in reading.observed.values()}
    reading.executors_in_use = sorted(name for name in executors if name)
    reading.newly_read.executors_in_use = reading.executors_in_use


def _count_the_triggerer(reading: LiveReading, stack: Stack) -> None:
    """Airflow's health shows that a triggerer runs, but not how many."""
    if reading.has_triggerer:
        reading.settings["triggerers"] = resolve(SETTINGS, levels_of(stack)).values.get("triggerers") or 1


def _keep_dags(reading: LiveReading, earlier: Layer) -> None:
    for ref, data in earlier.parts.items():
        if dag_of(ref) in reading.unread_dags:
            reading.parts[ref] = data
        elif ref in reading.unread_parts:
            reading.parts[ref] = data | reading.parts.get(ref, {})
    for ref, data in earlier.guesses.items():
        if dag_of(ref) in reading.unread_dags or ref in reading.unread_parts:
            reading.guesses[ref] = data | reading.guesses.get(ref, {})
    reading.complete_dags |= earlier.complete_dags & reading.unread_dags
    # Each sync sees only new attempts. What earlier ones showed also holds for a DAG that is away for now.
    for ref, facts in earlier.observed.items():
        if ref in reading.parts or dag_of(ref) not in reading.complete_dags:
            reading.observed[ref] = facts | reading.observed.get(ref, {})


def _keep_pools(reading: LiveReading, earlier: Layer) -> None:
    if "pool" in reading.complete:
        return
    for ref, data in earlier.parts.items():
        if ref[0] == "pool":
            reading.parts.setdefault(ref, data)
    if "pool" in earlier.complete:
        reading.lists_every("pool")
        reading.may_exist |= {ref for ref in earlier.may_exist if ref[0] == "pool"}


def _keep_settings(reading: LiveReading, earlier: Layer) -> None:
    for name, value in earlier.settings.items():
        if name in COUNTS:
            is_unread = not reading.has_components
        elif name == "import_errors":
            is_unread = True  # A reading that has them states them, even if there are none.
        else:
            is_unread = not reading.has_config and name not in ALL_OF.values()
        if is_unread:
            reading.settings.setdefault(name, value)
    capacity = earlier.guesses.get(SETTINGS, {}).get("triggerer_capacity")
    if capacity and not reading.has_config:
        reading.guess(SETTINGS, triggerer_capacity=capacity)
