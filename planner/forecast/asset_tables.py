"""Conditions on assets as the kernel's tables, and the runs that are kept ready for their events."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from planner.forecast.kernel.records import NONE
from planner.limits.model import DagNode, Deployment, TaskNode
from planner.plan.assets import Condition, assets_in, joined

ROUNDS_OF_A_CYCLE = 10  # DAGs that start each other in a circle are followed this many times round.


def made_here(condition: Condition | None, deployment: Deployment) -> Condition | None:
    """The condition without the assets that come from outside, of which the forecast knows nothing."""
    if condition is None:
        return None
    if isinstance(condition, str):
        return condition if condition in deployment.producers else None
    parts = [kept for part in condition.parts if (kept := made_here(part, deployment))]
    return joined(condition.needs_all, parts) if parts else None


class Conditions:
    def __init__(self, conditions: Mapping[DagNode, Condition], dag_ids: Mapping[DagNode, int]) -> None:
        self.rows: list[dict[str, int]] = []
        self.slices: dict[DagNode, tuple[int, int]] = {}
        self._rows_naming: dict[str, list[tuple[int, DagNode]]] = defaultdict(list)
        for dag, condition in conditions.items():
            first = len(self.rows)
            self._add(condition, dag, dag_ids[dag], NONE)
            self.slices[dag] = first, len(self.rows)

    def rows_reached_by(self, producer: TaskNode) -> list[int]:
        """Where it is not known whether one team's events reach another, they are taken to."""
        named = [entry for asset in producer.outlets for entry in self._rows_naming[asset]]
        return [row for row, consumer in named if consumer.gets_events_from(producer.dag) is not False]

    def _add(self, condition: Condition, dag: DagNode, dag_id: int, parent: int) -> None:
        row = len(self.rows)
        if isinstance(condition, str):
            self.rows.append({"dag": dag_id, "parent": parent, "needed": 1})
            self._rows_naming[condition].append((row, dag))
            return
        needed = len(condition.parts) if condition.needs_all else 1
        self.rows.append({"dag": dag_id, "parent": parent, "needed": needed})
        for part in condition.parts:
            self._add(part, dag, dag_id, row)


def most_asset_runs(
    deployment: Deployment, conditions: Mapping[DagNode, Condition], by_the_clock: Mapping[DagNode, int], cap: int
) -> dict[DagNode, int]:
    """For each DAG, a bound on the runs that assets can start. Counting stops at `cap`."""
    starting = {dag: condition for dag, condition in conditions.items() if not dag.arrivals.waits_for_assets}
    if not starting:
        return {}
    triggers = defaultdict(list)
    causes: dict[DagNode, list[DagNode]] = {dag: [] for dag in deployment.dags}
    for task, dag in deployment.triggered.items():
        if dag:
            triggers[dag].append(task)
            causes[dag].append(task.dag)
    for dag, condition in starting.items():
        causes[dag] += [task.dag for asset in assets_in(condition) for task in deployment.producers[asset]]
    runs, asset_runs = defaultdict(int, by_the_clock), {}

    def events(condition: Condition) -> int:
        if isinstance(condition, str):
            return sum(runs[task.dag] * task.width for task in deployment.producers[condition])
        counts = map(events, condition.parts)
        return min(counts) if condition.needs_all else sum(counts)

    for dag in _causes_first(causes):
        if dag in starting:
            asset_runs[dag] = min(events(starting[dag]), cap)
        triggered = sum(runs[task.dag] * task.width for task in triggers[dag])
        runs[dag] = min(by_the_clock.get(dag, 0) + triggered + asset_runs.get(dag, 0), cap)
    return asset_runs


def _causes_first(causes: dict[DagNode, list[DagNode]]) -> list[DagNode]:
    """Those in a circle, and those after it, come several times."""
    sorter = TopologicalSorter(causes)
    with suppress(CycleError):  # It still gives every DAG that no circle holds up.
        sorter.prepare()
    order: list[DagNode] = []
    while ready := sorter.get_ready():
        order += ready
        sorter.done(*ready)
    placed = set(order)
    return order + [dag for dag in causes if dag not in placed] * ROUNDS_OF_A_CYCLE
