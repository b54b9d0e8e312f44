"""What changes for a plan between two Airflow versions."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import inf
from typing import Annotated

from pydantic import Field

from planner.limits.dependencies import dependency_usage
from planner.limits.load import Load, grouped, lane_of, pool_slots
from planner.limits.version_changes import VersionChange, version_changes
from planner.limits.versions import NEWEST, differences
from planner.plan.schema import Plan
from planner.rules.headlines import of_reviews
from planner.rules.report import FindingReport
from planner.rules.review import Review, review
from planner.wording import count

Peaks = dict[str, float]


@dataclass
class PeakChange:
    """The peak of one DAG, pool or dependency under each version."""

    name: str
    before: int
    after: int
    limit: int | None  # None if it has none, or it is not known.
    over: bool  # Whether the peak rises, and passes the limit.


@dataclass
class UpgradeComparison:
    from_version: Annotated[str, Field(alias="from")]
    to_version: Annotated[str, Field(alias="to")]
    notes: list[str]
    behaviour: list[str]
    dags: list[PeakChange]
    pools: list[PeakChange]
    dependencies: list[PeakChange]
    findings_added: list[FindingReport]
    findings_cleared: list[FindingReport]
    summary: str = ""
    changes: list[VersionChange] = field(default_factory=list)  # Each line of `behaviour`, with the DAGs that it hits.


def compare_versions(plan: Plan, to: str | None, since: str | None = None, gap: str = "") -> UpgradeComparison:
    """Peaks assume that every run slot is in use, as during a catch-up.

    `gap` says what could not be read of the deployment, if anything.
    """
    since = since or plan.airflow.version
    old = _review_under(plan, since)
    new = _review_under(plan, to or NEWEST)
    pool_sizes = {name: pool.capacity for name, pool in new.deployment.pools.items()}
    budgets = {budget.resource: budget.capacity for budget in new.deployment.budgets}
    comparison = UpgradeComparison(
        from_version=old.deployment.version,
        to_version=new.deployment.version,
        notes=list(dict.fromkeys(old.deployment.notes + new.deployment.notes)),
        behaviour=list(differences(old.deployment.version, new.deployment.version).values()),
        dags=_changes(_tasks_at_once(old), _tasks_at_once(new), limits={}),
        pools=_changes(_pool_demand(old), _pool_demand(new), pool_sizes),
        dependencies=_changes(_connections(old), _connections(new), budgets),
        findings_added=_findings_only_in(new, old),
        findings_cleared=_findings_only_in(old, new),
    )
    changed_peaks = {change.name for change in comparison.dags}
    comparison.changes = version_changes(plan, old.deployment, new.deployment, changed_peaks)
    comparison.summary = _summary(comparison, is_version_assumed=since is None)
    afterwards = of_reviews([new]).given(gap)
    if afterwards.status != "ok":  # A fault that both versions have is no change, but the upgrade does not fix it.
        comparison.summary += f". On {comparison.to_version}: {afterwards.text[0].lower()}{afterwards.text[1:]}"
    return comparison


def _review_under(plan: Plan, version: str | None) -> Review:
    return review(replace(plan, airflow=replace(plan.airflow, version=version)))


def _findings_only_in(result: Review, other: Review) -> list[FindingReport]:
    shared = {finding.identity for finding in other.findings}
    return [FindingReport.of(finding) for finding in result.findings if finding.identity not in shared]


def _summary(comparison: UpgradeComparison, is_version_assumed: bool) -> str:
    since = comparison.from_version
    if is_version_assumed:
        since += " (assumed)"
    overfull = sum(change.over for change in comparison.pools + comparison.dependencies)
    peaks = "changes no DAG's peak of running tasks"
    if comparison.dags:
        peaks = f"changes the peak of running tasks in {count(len(comparison.dags), 'DAG')}"
    if overfull:
        peaks += f", takes {count(overfull, 'pool or dependency', 'pools or dependencies')} over the limit"
    added = count(len(comparison.findings_added), "finding")
    return f"Going from {since} to {comparison.to_version} {peaks} and adds {added}"


def _at_full_load(result: Review) -> Load:
    return Load(result.deployment, result.load.absent, runs=lambda dag: dag.run_cap)


def _tasks_at_once(result: Review) -> Peaks:
    load = _at_full_load(result)
    return {dag.dag_id: peak for dag, peak in load.peak_by_dag(load.tasks).items()}


def _pool_demand(result: Review) -> Peaks:
    load = _at_full_load(result)
    by_pool = grouped(load.tasks, lambda task: lane_of(task).pool)
    return {pool.resource: sum(load.peak_by_dag(tasks, pool_slots).values()) for pool, tasks in by_pool.items()}


def _connections(result: Review) -> Peaks:
    return {usage.budget.resource: usage.connections for usage in dependency_usage(result.load, every_run_slot=True)}


def _changes(old: Peaks, new: Peaks, limits: Mapping[str, float]) -> list[PeakChange]:
    """Those that go over their limit come first, then the largest rises."""
    changes = []
    for name in old | new:
        before = int(old.get(name, 0))
        after = int(new.get(name, 0))
        if before == after:
            continue
        limit = limits.get(name, inf)
        is_over = after > max(limit, before)
        changes.append(PeakChange(name, before, after, None if limit == inf else int(limit), is_over))
    return sorted(changes, key=lambda change: (not change.over, change.before - change.after, change.name))
