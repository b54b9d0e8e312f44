"""What changes for a plan between two Airflow versions."""

from dataclasses import replace
from math import inf
from typing import Any

from planner.limits.dependencies import dependency_usage
from planner.limits.load import Load, grouped, lane_of, pool_slots
from planner.limits.versions import NEWEST, differences
from planner.plan.schema import Plan
from planner.rules.headlines import of_reviews
from planner.rules.report import finding_json
from planner.rules.review import Review, review
from planner.wording import count

Sizes = dict[str, float]


def compare_versions(plan: Plan, to: str | None, since: str | None = None, gap: str = "") -> dict[str, Any]:
    """Ceilings and peaks assume that every run slot is in use, as during a catch-up.

    `gap` says what could not be read of the deployment, if anything.
    """
    to = to or NEWEST
    old, new = (
        review(replace(plan, airflow=replace(plan.airflow, version=v))) for v in (since or plan.airflow.version, to)
    )
    budgets = {spec.name: spec.max_concurrency for spec in plan.dependencies}
    slots = {name: pool.capacity for name, pool in new.deployment.pools.items()}
    before, after = ({finding.identity: finding for finding in side.findings} for side in (old, new))
    comparison: dict[str, Any] = {
        "from": old.deployment.version,
        "to": new.deployment.version,
        "notes": list(dict.fromkeys(old.deployment.notes + new.deployment.notes)),
        "behaviour": differences(old.deployment.version, new.deployment.version),
        "dags": _changed(_dag_ceilings(old), _dag_ceilings(new), {}),
        "pools": _changed(_pool_demand(old), _pool_demand(new), slots),
        "dependencies": _changed(_connections(old), _connections(new), budgets),
        "findings_added": [finding_json(finding) for key, finding in after.items() if key not in before],
        "findings_cleared": [finding_json(finding) for key, finding in before.items() if key not in after],
    }
    hit = sum(row["over"] for row in comparison["pools"] + comparison["dependencies"])
    assumed = "" if since or plan.airflow.version else " (assumed)"
    comparison["summary"] = (
        f"From {comparison['from']}{assumed} to {comparison['to']}, the ceiling of "
        f"{count(len(comparison['dags']), 'DAG')} changes, "
        f"which hits {count(hit, 'pool or budget', 'pools and budgets')} "
        f"and adds {count(len(comparison['findings_added']), 'finding')}"
    )
    afterwards = of_reviews([new]).given(gap)
    if afterwards.status != "ok":  # A fault that both versions have is no change, but the upgrade does not cure it.
        comparison["summary"] += f". On {comparison['to']}: {afterwards.text[0].lower()}{afterwards.text[1:]}"
    return comparison


def _at_full_load(result: Review) -> Load:
    return Load(result.deployment, result.load.absent, runs=lambda dag: dag.run_cap)


def _dag_ceilings(result: Review) -> Sizes:
    load = _at_full_load(result)
    return {dag.dag_id: peak for dag, peak in load.peak_by_dag(load.tasks).items()}


def _pool_demand(result: Review) -> Sizes:
    load = _at_full_load(result)
    by_pool = grouped(load.tasks, lambda task: lane_of(task).pool)
    return {pool.resource: sum(load.peak_by_dag(tasks, pool_slots).values()) for pool, tasks in by_pool.items()}


def _connections(result: Review) -> Sizes:
    return {usage.budget.resource: usage.connections for usage in dependency_usage(result.load, every_run_slot=True)}


def _changed(old: Sizes, new: Sizes, limits: dict[str, Any]) -> list[dict[str, Any]]:
    rows = []
    for name in old | new:
        before, after, limit = int(old.get(name, 0)), int(new.get(name, 0)), limits.get(name)
        if before != after:
            limit = None if limit == inf else limit
            over = limit is not None and after > max(limit, before)
            rows.append({"name": name, "before": before, "after": after, "limit": limit, "over": over})
    return sorted(rows, key=lambda row: (not row["over"], row["before"] - row["after"], row["name"]))
