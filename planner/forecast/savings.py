"""Pools and worker groups that a forecast never fills."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, inf

from planner.forecast.results.advice import FieldChange, Saving, Suggestion
from planner.forecast.results.forecast import DagResult
from planner.forecast.simulation import Forecast
from planner.limits.limit import Limit
from planner.limits.model import DagNode, TaskNode
from planner.limits.workers import Group
from planner.wording import count, shown


@dataclass
class Peaks:
    """The most slots in use at once, by name."""

    pools: dict[str, int]
    groups: dict[str, int]


def peaks_of(forecast: Forecast) -> Peaks:
    totals = forecast.totals
    pools = zip(totals.tables.pools, totals.pool_peaks, strict=True)
    groups = zip(totals.tables.deployment.groups, totals.group_peaks, strict=True)
    return Peaks(
        pools={pool.resource: int(peak) for pool, peak in pools},
        groups={group.name: int(peak) for group, peak in groups},
    )


def possible_savings(
    forecast: Forecast, leave_alone: list[TaskNode], suggestions: list[Suggestion], peaks_if_applied: list[Peaks]
) -> list[Saving]:
    """Limits that are never full, in the plan as it is or with any one of the suggestions applied.

    Those that the tasks in `leave_alone` use are not shrunk, nor are those of work that was not simulated in full.
    """
    tables = forecast.totals.tables
    all_peaks = [peaks_of(forecast), *peaks_if_applied]
    changed_parts = {(change.kind, change.name) for suggestion in suggestions for change in suggestion.changes}
    kept_lanes = [task.lane for task in (*leave_alone, *_not_simulated_in_full(forecast)) if task.lane]
    kept_pools = {lane.pool for lane in kept_lanes}
    kept_groups = {group for lane in kept_lanes for group in lane.route.groups}
    heaviest_task: dict[Limit, int] = defaultdict(int)
    for lane in tables.deployment.lanes:
        heaviest_task[lane.pool] = max(heaviest_task[lane.pool], lane.weight)

    savings = []
    for pool in tables.pools:
        if pool in kept_pools or ("pool", pool.resource) in changed_parts:
            continue
        peak = max(peaks.pools.get(pool.resource, 0) for peaks in all_peaks)
        slots = max(peak, heaviest_task[pool])
        if peak and slots < pool.capacity < inf:
            savings.append(_smaller_pool(pool, slots))
    for group in tables.deployment.groups:
        if group in kept_groups or ("worker", group.name) in changed_parts:
            continue
        peak = max(peaks.groups.get(group.name, 0) for peaks in all_peaks)
        replicas = ceil(peak / group.concurrency)
        if 0 < replicas < group.max_replicas:
            savings.append(_smaller_group(group, replicas))
    return savings


def _smaller_pool(pool: Limit, slots: int) -> Saving:
    return Saving(
        change=f"Shrink {pool} from {pool.capacity:,} to {slots:,}",
        changes=[FieldChange("pool", pool.resource, "slots", slots)],
    )


def _smaller_group(group: Group, replicas: int) -> Saving:
    still_autoscales = replicas > group.min_replicas
    return Saving(
        change=f"Shrink workers {shown(group.name)} from {count(group.max_replicas, 'replica')} to {replicas:,}",
        changes=[
            FieldChange("worker", group.name, "replicas", min(replicas, group.min_replicas)),
            FieldChange("worker", group.name, "max_replicas", replicas if still_autoscales else None),
        ],
    )


def _not_simulated_in_full(forecast: Forecast) -> Iterator[TaskNode]:
    review = forecast.review
    rows = {row.dag_id: row for row in forecast.result.dags}
    blocked = {task.dag for task, finding in review.deciding.items() if finding.verdict == "blocked"}
    for dag in review.deployment.dags:
        row = rows.get(dag.dag_id)
        if row is None or dag in blocked or not _ran_in_full(dag, row, forecast.totals.replications):
            yield from dag.tasks


def _ran_in_full(dag: DagNode, row: DagResult, replications: int) -> bool:
    if row.incomplete_runs or row.failed >= row.runs / 2:
        return False
    # The widest run of a mapped task may be too rare to be sure of having been drawn.
    draws = row.runs * replications
    return all(task.widths[-1].share * draws >= 2 for task in dag.tasks if task.widths)
