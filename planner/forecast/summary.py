"""From a forecast's totals to its result."""

from datetime import UTC, datetime

import numpy as np

from planner.forecast.assumptions import assumptions
from planner.forecast.causes import Causes
from planner.forecast.deadlines import deadlines_without_runs
from planner.forecast.headlines import forecast_headline, is_fine
from planner.forecast.kernel.records import NEVER, Column
from planner.forecast.kernel.states import RunKind
from planner.forecast.results.forecast import (
    BackfillEnd,
    CauseShare,
    DagResult,
    Deadlock,
    DependencyPeak,
    ForecastResult,
    HourlyUse,
    Range,
    RunResult,
    WaitResult,
    wait_key,
)
from planner.forecast.tables import Tables
from planner.forecast.totals import Totals, quantiles

RUN_ID_PREFIXES = {kind: kind.name.lower() for kind in RunKind}
LOW_QUANTILE = 0.05
HIGH_QUANTILE = 0.95
MOST_RUNS_LISTED = 2000
MOST_HOURLY_ROWS = 20


def iso_time(tables: Tables, seconds: float) -> str:
    """`seconds` counts from the start of the forecast."""
    return datetime.fromtimestamp(tables.window.start + seconds, UTC).isoformat()


def run_id(tables: Tables, index: int) -> str:
    run = tables.runs[index]
    seconds = run.due
    if run.kind == RunKind.BACKFILL and tables.window.start + run.logical_date > 0:
        seconds = run.logical_date
    return f"{RUN_ID_PREFIXES[run.kind]}__{_iso_time_or_none(tables, seconds)}__{index}"


def _iso_time_or_none(tables: Tables, seconds: float) -> str | None:
    if seconds == NEVER:
        return None
    return iso_time(tables, seconds)


def summarise(totals: Totals, causes: Causes, seed: int) -> ForecastResult:
    tables = totals.tables
    result = ForecastResult(
        start=iso_time(tables, 0),
        days=tables.window.seconds / 86400,
        replications=totals.replications,
        seed=seed,
        attempts=totals.attempts,
        never_started=int(totals.waits.never_started.sum()),
        requeues=totals.requeues,
        expired_tokens=int(totals.waits.expired_tokens.sum()),
        blocked_tasks=tables.review.tally()["blocked"],
        waits=_waits(totals, causes),
        dags=_dags(totals),
        deadlines_without_runs=deadlines_without_runs(totals),
        backfills=_backfills(totals),
        dependencies=_dependencies(totals),
        deadlocks=_deadlocks(totals),
        assumptions=assumptions(tables),
    )
    result.summary = forecast_headline(result)
    result.ok = is_fine(result)
    return result


def _waits(totals: Totals, causes: Causes) -> list[WaitResult]:
    waits = totals.waits
    medians = quantiles(waits.bins, 0.5)
    p95s = quantiles(waits.bins, 0.95)
    means_by_replication = np.array(waits.mean_by_replication)
    p95s_by_replication = np.array(waits.p95_by_replication)
    rows = []
    for index, (state, resource) in enumerate(totals.tables.resources):
        attempts = waits.attempts[index]
        if not attempts:
            continue
        key = wait_key(state, resource)
        row = WaitResult(
            state=state,
            resource=resource,
            attempts=int(attempts),
            never_started=int(waits.never_started[index]),
            expired_tokens=int(waits.expired_tokens[index]),
            mean_s=round(waits.seconds[index] / attempts, 3),
            p50_s=round(medians[index], 3),
            p95_s=round(p95s[index], 3),
            max_s=round(waits.longest[index], 3),
            mean_range_s=_range(means_by_replication[:, index]),
            p95_range_s=_range(p95s_by_replication[:, index]),
            owed_to=[CauseShare(limit=cause.title, share=share) for cause, share in causes[key].items()],
            observed=totals.tables.window.observed.waits.get(key),
        )
        rows.append(row)
    return sorted(rows, key=lambda row: -row.p95_s)


def _range(values: Column) -> Range:
    low, high = np.quantile(values, (LOW_QUANTILE, HIGH_QUANTILE)).round(2).tolist()
    return low, high


def _dags(totals: Totals) -> list[DagResult]:
    tables = totals.tables
    runs = totals.runs
    came_due = totals.by_dag(runs.came_due)
    failed = totals.by_dag(runs.failed)
    skipped = totals.by_dag(runs.skipped)
    timed_out = totals.by_dag(runs.timed_out)
    never_started = totals.by_dag(runs.never_started)
    unfinished = totals.by_dag(runs.unfinished)
    with_deadline = totals.by_dag(runs.with_deadline)
    missed = totals.by_dag(runs.missed)

    # A backfill's runs are all due at once, so their lengths say little about the DAG.
    is_ordinary = tables.runs["kind"] != RunKind.BACKFILL
    ended = totals.by_dag(runs.ended * is_ordinary)
    seconds = totals.by_dag(runs.seconds * is_ordinary)
    longest = np.zeros(len(tables.deployment.dags))
    np.maximum.at(longest, tables.runs["dag"], runs.longest * is_ordinary)

    def mean(total: float) -> float:
        return _rounded(total / totals.replications, 2)

    rows = []
    for index, dag in enumerate(tables.deployment.dags):
        if not came_due[index] and not dag.deadline:
            continue
        row = DagResult(
            dag_id=dag.dag_id,
            runs=mean(came_due[index]),
            failed=mean(failed[index]),
            skipped=mean(skipped[index]),
            timed_out=mean(timed_out[index]),
            never_started=mean(never_started[index]),
            unfinished=mean(unfinished[index]),
            mean_s=None,
            max_s=None,
            deadline_s=dag.deadline,
            miss_chance=None,
        )
        if ended[index]:
            row.mean_s = round(seconds[index] / ended[index], 2)
            row.max_s = round(longest[index], 2)
        if with_deadline[index]:
            row.miss_chance = _rounded(missed[index] / with_deadline[index], 4)
        rows.append(row)
    return sorted(rows, key=_worst_first)


def _rounded(value: float, digits: int) -> float:
    """What happened at all is never rounded to nothing."""
    if not value:
        return 0.0
    return max(round(value, digits), 10**-digits)


def _worst_first(dag: DagResult) -> tuple[float, ...]:
    """Pages show only the first rows, and those must include the DAGs that the headline is about."""
    has_trouble = dag.is_late or dag.has_deadline_but_no_run or dag.unsuccessful_runs > 0
    return not has_trouble, not dag.deadline_s, -(dag.miss_chance or 0), -dag.unfinished, -(dag.mean_s or 0)


def _backfills(totals: Totals) -> list[BackfillEnd]:
    tables = totals.tables
    rows = []
    for index, ends in totals.backfill_ends.items():
        early, median, late = np.quantile(ends, (LOW_QUANTILE, 0.5, HIGH_QUANTILE), method="higher")
        row = BackfillEnd(
            dag_id=tables.deployment.dags[index].dag_id,
            ends=_iso_time_or_none(tables, median),
            ends_range=(_iso_time_or_none(tables, early), _iso_time_or_none(tables, late)),
        )
        rows.append(row)
    return rows


def _dependencies(totals: Totals) -> list[DependencyPeak]:
    return [
        DependencyPeak(name=budget.resource, peak_connections=int(peak), budget=budget.max_connections)
        for budget, peak in zip(totals.tables.deployment.budgets, totals.dependency_peaks, strict=True)
    ]


def _deadlocks(totals: Totals) -> list[Deadlock]:
    return [
        Deadlock(cause=cause, chance=replications / totals.replications)
        for cause, replications in sorted(totals.deadlocks.items())
    ]


def first_runs(totals: Totals, most: int = MOST_RUNS_LISTED) -> list[RunResult]:
    tables = totals.tables
    runs = totals.runs
    rows = []
    for index in np.flatnonzero(runs.came_due)[:most].tolist():
        run = tables.runs[index]
        row = RunResult(
            dag_id=tables.deployment.dags[run.dag].dag_id,
            run_id=run_id(tables, index),
            due=_iso_time_or_none(tables, run.due),
            ends=None,
            length_range_s=None,
        )
        if runs.ended[index]:
            row.ends = _iso_time_or_none(tables, run.due + runs.seconds[index] / runs.ended[index])
            row.length_range_s = (round(runs.shortest[index], 2), round(runs.longest[index], 2))
        rows.append(row)
    return rows


def use_by_hour(totals: Totals) -> list[HourlyUse]:
    """For the pools and queues that get fullest."""
    tables = totals.tables
    queue_slots = {route.queue: route.slots for route in tables.deployment.routes if route.groups}
    slots = [pool.capacity for pool in tables.pools] + [queue_slots.get(queue, 0) for queue in tables.queues]
    divisors = np.array([size or np.inf for size in slots])
    shares = totals.waits.slot_seconds_by_hour / totals.replications / 3600 / divisors[:, None]
    fullest_first = np.argsort(-shares.max(axis=1), kind="stable")
    resources = tables.resources
    rows = []
    for index in fullest_first[:MOST_HOURLY_ROWS]:
        if shares[index].any():
            state, resource = resources[index]
            rows.append(HourlyUse(state=state, resource=resource, shares=shares[index].round(2).tolist()))
    return rows
