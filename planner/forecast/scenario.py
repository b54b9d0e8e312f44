"""What if: a few changes laid over a plan, and compared with it on the same random draws."""

from collections.abc import Iterable
from typing import Any

from planner.forecast.changes import changed
from planner.forecast.headlines import is_late, lost_runs, not_judged, percent, sentence, troubles
from planner.forecast.replications import Progress
from planner.forecast.simulation import Simulator, part_of
from planner.plan import schema
from planner.plan.parts import Data, change_json, diff, split
from planner.rules.report import finding_json
from planner.rules.review import Review
from planner.wording import count, resource_name, shown, span

Json = dict[str, Any]
MOST_ROWS = 200


def compare(plan: schema.Plan, changes: list[Data], simulator: Simulator, progress: Progress) -> Json:
    other = changed(plan, changes)
    before = simulator.forecast(plan, part_of(progress, 0, 0.5, "Forecasting the plan"))
    after = simulator.forecast(other, part_of(progress, 0.5, 0.5, "Forecasting the scenario"))
    old, new = ({f.identity: f for f in side.totals.tables.review.findings} for side in (before, after))
    waits = _paired(before.result["waits"], after.result["waits"], ("state", "resource"), "p95_s")
    unknown = [side.totals.tables.review.tally()["unknown"] for side in (before, after)]
    dags = _paired(before.result["dags"], after.result["dags"], ("dag_id",), "mean_s")
    dags.sort(key=lambda row: -abs(_change_in_misses(row)) - abs(_change_in_lost_runs(row)))
    differences = diff(split(plan), split(other))
    return {
        "summary": _headline(waits, dags, unknown[1] - unknown[0], after.result),
        "ok": after.result["ok"],
        "deadlines_without_runs": after.result["deadlines_without_runs"],
        **{key: after.result[key] for key in ("start", "days", "replications", "seed", "deadlocks", "assumptions")},
        "plan": before.result["summary"],
        "scenario": after.result["summary"],
        "change_count": len(differences),
        "changes": [change_json(change) for change in differences[:MOST_ROWS]],
        "waits": waits[:MOST_ROWS],
        "dags": dags[:MOST_ROWS],
        "findings_added": _brief(finding for key, finding in new.items() if key not in old),
        "findings_cleared": _brief(finding for key, finding in old.items() if key not in new),
    }


def _brief(findings: Iterable[Any]) -> list[Json]:
    listed = [finding_json(finding) for finding in findings][:MOST_ROWS]
    return [finding | {"tasks": finding["tasks"][:MOST_ROWS]} for finding in listed]


def _paired(before: list[Json], after: list[Json], keys: tuple[str, ...], measure: str) -> list[Json]:
    """The rows of both sides, the largest difference first."""
    old, new = ({tuple(row[key] for key in keys): row for row in side} for side in (before, after))
    rows = []
    for key in old | new:
        sizes: list[Any] = [side.get(key, {}).get(measure) for side in (old, new)]
        difference = None if None in sizes else round(sizes[1] - sizes[0], 2)
        rows.append(
            dict(zip(keys, key, strict=True))
            | {"plan": old.get(key), "scenario": new.get(key), "difference_s": difference}
        )
    return sorted(
        rows,
        key=lambda row: (
            -abs(row["difference_s"])
            if row["difference_s"] is not None
            else -1e18 * any(row[side] and row[side][measure] for side in ("plan", "scenario"))
        ),
    )


def _change_in_misses(row: Json) -> float:
    """Nothing, unless the deadline is at risk on one side and the chance moves by enough to show."""
    old, new = row["plan"], row["scenario"]
    if not old or not new or old["miss_chance"] is None or new["miss_chance"] is None:
        return 0
    change = new["miss_chance"] - old["miss_chance"]
    return change if (is_late(old) or is_late(new)) and abs(change) >= 0.01 else 0


def _change_in_lost_runs(row: Json) -> float:
    old, new = (lost_runs(dag) / dag["runs"] if dag and dag["runs"] else 0 for dag in (row["plan"], row["scenario"]))
    return new - old if abs(new - old) >= 0.01 else 0


def _headline(waits: list[Json], dags: list[Json], newly_unknown: int, after: Json) -> str:
    sentences = [_change_in_waits(waits, newly_unknown)]
    if moved := [row for row in dags if _change_in_misses(row)]:
        top = max(moved, key=lambda row: (_change_in_misses(row) > 0, abs(_change_in_misses(row))))
        sentences.append(
            f"The chance that {shown(top['dag_id'])} misses its deadline goes from "
            f"{percent(top['plan']['miss_chance'])} to {percent(top['scenario']['miss_chance'])}"
        )
    if left := troubles(after):
        sentences.append(f"Afterwards, {'; '.join(left)}")
    if not any(dag["runs"] for dag in after["dags"]):
        sentences.append("No run is due in this time")
    if without_runs := after["deadlines_without_runs"]:
        sentences.append(sentence([not_judged([entry["dag_id"] for entry in without_runs])]))
    return ". ".join(sentences)


def _change_in_waits(waits: list[Json], newly_unknown: int) -> str:
    compared = [row for row in waits if row["difference_s"] is not None]
    stranded = sum(
        (row["scenario"] or {}).get("never_started", 0) > (row["plan"] or {}).get("never_started", 0) for row in waits
    )
    if stranded:
        return f"With these changes, more tasks never start in {count(stranded, 'pool or queue', 'pools and queues')}"
    if newly_unknown > 0:
        return f"With these changes, it is not known whether {count(newly_unknown, 'more task')} can run"
    if not compared or abs((top := compared[0])["difference_s"]) < 2:
        return "These changes leave the waits as they are"
    return (
        f"The p95 wait for {resource_name(top['state'], top['resource'])} goes from {span(top['plan']['p95_s'])} "
        f"to {span(top['scenario']['p95_s'])}"
    )


def broken_budget(before: Review, after: Review) -> str:
    """Why the second review takes a dependency past its budget, or further past it than the first did."""
    for old, new in zip(before.dependencies, after.dependencies, strict=True):
        name = shown(new.budget.resource)
        if new.is_overloaded and new.connections > old.connections:
            return (
                f"{name} could get {count(new.connections, 'connection')}, against a budget of "
                f"{new.budget.max_connections}"
            )
        if new.budget.rate_limit and new.outruns_bucket and new.rate > old.rate:
            return (
                f"{name} could be asked for {new.rate:,.4g} tokens a second, against a refill of "
                f"{new.budget.rate_limit.per_second:g}"
            )
    return ""
