"""What if: a plan with a few changes, compared with the plan itself on the same random draws."""

from math import inf

from planner.forecast.changes import changed
from planner.forecast.headlines import percent, troubles, unchecked_deadlines, upper_first
from planner.forecast.options import PlanChange
from planner.forecast.replications import Progress
from planner.forecast.results.forecast import DagResult, ForecastResult, WaitResult, split_wait_key
from planner.forecast.results.scenario import DagComparison, ScenarioResult, WaitComparison
from planner.forecast.simulation import Simulator, part_of
from planner.plan import schema
from planner.plan.parts import ChangeReport, diff, split
from planner.rules.report import FindingReport
from planner.rules.review import Review
from planner.wording import count, resource_name, shown, span

MOST_ROWS = 200
NOTICEABLE_SHARE = 0.01
NOTICEABLE_SECONDS = 2


def compare(plan: schema.Plan, changes: list[PlanChange], simulator: Simulator, progress: Progress) -> ScenarioResult:
    changed_plan = changed(plan, changes)
    before = simulator.forecast(plan, part_of(progress, 0, 0.5, "Forecasting the plan"))
    after = simulator.forecast(changed_plan, part_of(progress, 0.5, 0.5, "Forecasting the scenario"))
    waits = _compare_waits(before.result.waits, after.result.waits)
    dags = _compare_dags(before.result.dags, after.result.dags)
    newly_unknown = after.review.tally()["unknown"] - before.review.tally()["unknown"]
    differences = diff(split(plan), split(changed_plan))
    return ScenarioResult(
        summary=_headline(waits, dags, newly_unknown, after.result),
        ok=after.result.ok,
        deadlines_without_runs=after.result.deadlines_without_runs,
        start=after.result.start,
        days=after.result.days,
        replications=after.result.replications,
        seed=after.result.seed,
        deadlocks=after.result.deadlocks,
        assumptions=after.result.assumptions,
        plan=before.result.summary,
        scenario=after.result.summary,
        change_count=len(differences),
        changes=[ChangeReport.of(change) for change in differences[:MOST_ROWS]],
        waits=waits[:MOST_ROWS],
        dags=dags[:MOST_ROWS],
        findings_added=_findings_only_in(after.review, before.review),
        findings_cleared=_findings_only_in(before.review, after.review),
    )


def _findings_only_in(review: Review, other: Review) -> list[FindingReport]:
    in_other = {finding.identity for finding in other.findings}
    findings = [finding for finding in review.findings if finding.identity not in in_other]
    listed = [FindingReport.of(finding) for finding in findings[:MOST_ROWS]]
    for entry in listed:
        del entry.tasks[MOST_ROWS:]
    return listed


def _compare_waits(before: list[WaitResult], after: list[WaitResult]) -> list[WaitComparison]:
    """The largest difference first."""
    old = {wait.key: wait for wait in before}
    new = {wait.key: wait for wait in after}
    old_p95 = {wait.key: wait.p95_s for wait in before}
    new_p95 = {wait.key: wait.p95_s for wait in after}
    rows = []
    for key in sorted(old | new, key=lambda key: -_size_of_change(old_p95.get(key), new_p95.get(key))):
        state, resource = split_wait_key(key)
        difference = _difference(old_p95.get(key), new_p95.get(key))
        row = WaitComparison(
            state=state, resource=resource, plan=old.get(key), scenario=new.get(key), difference_s=difference
        )
        rows.append(row)
    return rows


def _compare_dags(before: list[DagResult], after: list[DagResult]) -> list[DagComparison]:
    """The largest change in missed deadlines and unsuccessful runs first, and then the largest in length."""
    old = {dag.dag_id: dag for dag in before}
    new = {dag.dag_id: dag for dag in after}
    old_mean = {dag.dag_id: dag.mean_s for dag in before}
    new_mean = {dag.dag_id: dag.mean_s for dag in after}
    rows = []
    for dag_id in sorted(old | new, key=lambda dag_id: -_size_of_change(old_mean.get(dag_id), new_mean.get(dag_id))):
        difference = _difference(old_mean.get(dag_id), new_mean.get(dag_id))
        row = DagComparison(dag_id=dag_id, plan=old.get(dag_id), scenario=new.get(dag_id), difference_s=difference)
        rows.append(row)
    return sorted(rows, key=lambda row: -abs(_change_in_misses(row)) - abs(_change_in_unsuccessful_runs(row)))


def _difference(old: float | None, new: float | None) -> float | None:
    if old is None or new is None:
        return None
    return round(new - old, 2)


def _size_of_change(old: float | None, new: float | None) -> float:
    difference = _difference(old, new)
    if difference is not None:
        return abs(difference)
    if old or new:  # It appears or disappears, which matters more than any difference.
        return inf
    return 0


def _change_in_misses(row: DagComparison) -> float:
    """Nothing, unless the deadline is at risk on one side and the chance moves by enough to show."""
    old = row.plan
    new = row.scenario
    if old is None or new is None or old.miss_chance is None or new.miss_chance is None:
        return 0
    change = new.miss_chance - old.miss_chance
    if (old.is_late or new.is_late) and abs(change) >= NOTICEABLE_SHARE:
        return change
    return 0


def _change_in_unsuccessful_runs(row: DagComparison) -> float:
    change = _unsuccessful_share(row.scenario) - _unsuccessful_share(row.plan)
    return change if abs(change) >= NOTICEABLE_SHARE else 0


def _unsuccessful_share(dag: DagResult | None) -> float:
    if dag is None or not dag.runs:
        return 0
    return dag.unsuccessful_runs / dag.runs


def _headline(waits: list[WaitComparison], dags: list[DagComparison], newly_unknown: int, after: ForecastResult) -> str:
    sentences = [_change_in_waits(waits, newly_unknown)]
    moved = [row for row in dags if _change_in_misses(row)]
    if moved:
        sentences.append(_change_in_deadlines(moved))
    remaining = troubles(after)
    if remaining:
        sentences.append(f"Afterwards, {'; '.join(remaining)}")
    if not after.has_runs:
        sentences.append("No run is due in this period")
    if after.deadlines_without_runs:
        sentences.append(upper_first(unchecked_deadlines(after.deadlines_without_runs)))
    return ". ".join(sentences)


def _change_in_deadlines(moved: list[DagComparison]) -> str:
    """Names the DAG that gets worst, or if none gets worse, the one that gains most."""
    worse = [row for row in moved if _change_in_misses(row) > 0]
    row = max(worse or moved, key=lambda row: abs(_change_in_misses(row)))
    assert row.plan
    assert row.scenario
    old = percent(row.plan.miss_chance or 0)
    new = percent(row.scenario.miss_chance or 0)
    return f"The chance that {shown(row.dag_id)} misses its deadline goes from {old} to {new}"


def _change_in_waits(waits: list[WaitComparison], newly_unknown: int) -> str:
    more_stuck = sum(_never_started(row.scenario) > _never_started(row.plan) for row in waits)
    if more_stuck:
        return f"With these changes, more tasks never start in {count(more_stuck, 'pool or queue', 'pools and queues')}"
    if newly_unknown > 0:
        return f"With these changes, it is not known whether {count(newly_unknown, 'more task')} can run"
    for row in waits:
        if row.plan and row.scenario and abs(row.difference_s or 0) >= NOTICEABLE_SECONDS:
            name = resource_name(row.state, row.resource)
            return f"The p95 wait for {name} goes from {span(row.plan.p95_s)} to {span(row.scenario.p95_s)}"
    return "These changes leave the waits as they are"


def _never_started(wait: WaitResult | None) -> int:
    return wait.never_started if wait else 0
