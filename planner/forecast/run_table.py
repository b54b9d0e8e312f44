"""The runs of a forecast. In the table, times are seconds from its start."""

import zlib
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from planner.forecast.asset_tables import made_here, most_asset_runs
from planner.forecast.kernel.records import Table, joined, table
from planner.forecast.kernel.states import RunKind
from planner.forecast.kernel.world import Run
from planner.forecast.window import OpenRun, Window
from planner.limits.arrivals import Origin
from planner.limits.awaited_dates import IN_STEP, AwaitedDates, Found
from planner.limits.load import Load
from planner.limits.model import DagNode, Deployment
from planner.limits.scheduler import NO_LOGICAL_DATE
from planner.limits.ticks import Times
from planner.limits.timetable import ScheduledRuns, runs_between
from planner.plan.assets import Condition
from planner.plan.problems import BadInput
from planner.plan.schedule import DAY
from planner.wording import shown

MOST_RUNS = 3_000_000
FARTHEST_AWAITED = 400 * DAY
NO_TIMES: Times = np.empty(0)


def seed_of(name: str) -> int:
    return zlib.crc32(name.encode()) >> 1


@dataclass
class Series:
    """Runs of one kind in one DAG."""

    dag: int
    kind: RunKind
    due: Times
    logical_dates: Times


@dataclass
class RunTable:
    """First come the runs that are already open and those that the clock brings, in order. Then those for assets."""

    rows: Table[Run]
    already_open: list[OpenRun]
    on_time: int = 0  # The rows that are not for assets.
    conditions: dict[DagNode, Condition] = field(default_factory=dict)  # Those that are simulated.
    asset_runs: dict[DagNode, tuple[int, int]] = field(default_factory=dict)  # Slices of the rows.
    learnt: list[DagNode] = field(default_factory=list)  # Their runs repeat those in their history.
    idle: list[DagNode] = field(default_factory=list)  # Nothing that the forecast knows of starts them.


def run_table(load: Load, window: Window) -> RunTable:
    dags = load.deployment.dags
    _refuse_if_too_many(dags, window)
    already_open = sorted(window.present.runs, key=lambda run: run.logical_date) if window.present else []
    found = RunTable(table(Run, 0), already_open)
    dag_ids = {dag.dag_id: index for index, dag in enumerate(dags)}
    awaited_later = _dates_awaited_past_the_end(load, window)
    every_series = _open_series(already_open, dag_ids, window)
    counts = dict.fromkeys(dags, 0)
    made = 0
    for index, dag in enumerate(dags):
        if dag.paused or not dag.tasks:
            continue
        condition = made_here(dag.arrivals.assets, load.deployment)
        follows_history = _follows_history(dag, window, condition)
        if follows_history:
            found.learnt.append(dag)
        elif condition:
            found.conditions[dag] = condition
        scheduled = _scheduled_runs(dag, load, window)
        if dag in awaited_later:
            scheduled = _with_later_runs(scheduled, dag, awaited_later[dag], window)
        own = [series for series in _series_of(index, dag, scheduled, window, follows_history) if len(series.due)]
        every_series += own
        counts[dag] = sum(len(series.due) for series in own)
        # A continuous DAG, or a schedule that comes in bursts, makes more runs than its mean gap says.
        made += counts[dag]
        _refuse_if_past_the_limit(made)
        if not own and not condition and _starts_from_outside(dag):
            found.idle.append(dag)
    rows = _rows(every_series, dags)
    found.rows, found.on_time = rows[np.argsort(rows["due"], kind="stable")], len(rows)
    for run in already_open:
        counts[dags[dag_ids[run.dag_id]]] += 1
    _add_asset_runs(found, load.deployment, counts)
    return found


def _add_asset_runs(found: RunTable, deployment: Deployment, by_the_clock: dict[DagNode, int]) -> None:
    counts = most_asset_runs(deployment, found.conditions, by_the_clock, MOST_RUNS + 1)
    _refuse_if_past_the_limit(found.on_time + sum(counts.values()))
    every_series, first = [], found.on_time
    for index, dag in enumerate(deployment.dags):
        if count := counts.get(dag, 0):
            dates = np.full(count, 0 if dag.arrivals.triggered_runs_have_dates else NO_LOGICAL_DATE)
            every_series.append(Series(index, RunKind.ASSET_TRIGGERED, np.zeros(count), dates))
            found.asset_runs[dag] = first, first + count
            first += count
    found.rows = joined(Run, [found.rows, _rows(every_series, deployment.dags)])


def _refuse_if_past_the_limit(runs: int) -> None:
    if runs > MOST_RUNS:
        raise BadInput.because(f"This makes more than the limit of {MOST_RUNS:,} runs. Forecast fewer days.")


def _refuse_if_too_many(dags: list[DagNode], window: Window) -> None:
    runs = 0.0
    for dag in dags:
        if dag.paused:
            continue
        if dag.arrivals.cadence:
            runs += _seconds_in_dates(dag, window) / dag.arrivals.cadence.mean_gap
        size = _backfill_size(dag, window)
        if dag.backfill and size > MOST_RUNS:
            remedy = "Lower its runs." if dag.backfill.runs else "State its runs, or lower its max_active_runs."
            raise BadInput.because(
                f"The backfill of {shown(dag.dag_id)} makes {size:,} runs; the limit is {MOST_RUNS:,}. {remedy}"
            )
        runs += size
    if runs > MOST_RUNS:
        raise BadInput.because(f"This makes about {runs:,.0f} runs; the limit is {MOST_RUNS:,}. Forecast fewer days.")


def _open_series(runs: list[OpenRun], dag_ids: dict[str, int], window: Window) -> list[Series]:
    found = []
    for run in runs:
        kind = RunKind.BACKFILL if run.is_backfill else RunKind.MANUAL
        logical_date = run.logical_date - window.start
        found.append(Series(dag_ids[run.dag_id], kind, np.array([min(logical_date, -1)]), np.array([logical_date])))
    return found


def _seconds_in_dates(dag: DagNode, window: Window) -> float:
    first, last = dag.arrivals.start_date, dag.arrivals.end_date
    start = max(first.timestamp(), window.start) if first else window.start
    end = min(last.timestamp(), window.end) if last else window.end
    return max(end - start, 0)


def _dates_awaited_past_the_end(load: Load, window: Window) -> dict[DagNode, list[Times]]:
    """For each DAG, logical dates that a run in the window waits for, where they may be due only after it."""
    dates: dict[DagNode, list[Times]] = defaultdict(list)
    awaited_dates = AwaitedDates(load.deployment)
    for task in load.deployment.awaited:
        wait = task.wait
        assert wait
        if task.dag.paused or wait.delta is None or wait.dag is None:
            continue
        match = awaited_dates.of(task)
        if match is not IN_STEP and match.found in (Found.ALWAYS, Found.SOMETIMES):
            dates[wait.dag].append(_scheduled_runs(task.dag, load, window).logical_dates - wait.delta)
    return dates


def _with_later_runs(scheduled: ScheduledRuns, dag: DagNode, awaited: list[Times], window: Window) -> ScheduledRuns:
    wanted = np.concatenate(awaited)
    if not len(wanted) or not dag.arrivals.cadence:
        return scheduled
    # With a data interval, a run is due a tick after its date.
    until = wanted.max() + 1 + (4 * dag.arrivals.cadence.mean_gap + 4 * DAY) * dag.arrivals.has_data_intervals
    if until <= window.end:
        return scheduled
    later = runs_between(dag.arrivals, window.end, min(until, window.end + FARTHEST_AWAITED))
    is_wanted = np.isin(later.logical_dates.round(), wanted.round())
    return ScheduledRuns(
        np.concatenate([scheduled.due, later.due[is_wanted]]),
        np.concatenate([scheduled.logical_dates, later.logical_dates[is_wanted]]),
    )


def _series_of(
    index: int, dag: DagNode, scheduled: ScheduledRuns, window: Window, follows_history: bool
) -> list[Series]:
    extra = _extra_runs(dag, window, follows_history) - window.start
    extra_dates = extra if dag.arrivals.triggered_runs_have_dates else np.full(len(extra), NO_LOGICAL_DATE)
    found = [
        Series(index, RunKind.SCHEDULED, scheduled.due - window.start, scheduled.logical_dates - window.start),
        Series(index, RunKind.MANUAL, extra, extra_dates),
    ]
    if dag.backfill:
        begins = max(dag.backfill.start.timestamp() - window.start, 0) if dag.backfill.start else 0
        dates = _backfill_dates(dag, window)
        found.append(Series(index, RunKind.BACKFILL, np.full(len(dates), float(begins)), dates))
    return found


def _scheduled_runs(dag: DagNode, load: Load, window: Window) -> ScheduledRuns:
    arrivals, due = dag.arrivals, NO_TIMES
    if arrivals.origin is Origin.TIMETABLE:
        # From the present, a run that is due at this very moment is among the open ones.
        start = window.start + 0.001 if window.present else window.start
        return runs_between(arrivals, start, window.end)
    if arrivals.origin is Origin.ONCE and window.present is None:
        return runs_between(arrivals, window.start, window.end)
    first = max(arrivals.start_date.timestamp(), window.start) if arrivals.start_date else window.start
    seconds = _seconds_in_dates(dag, window)
    if arrivals.origin is Origin.CONTINUOUS:
        # These only keep a run ready to start.
        due = np.arange(first, first + seconds, max(load.run_length(dag) / 2, 10))
    return ScheduledRuns(due, due)


def _starts_from_outside(dag: DagNode) -> bool:
    return dag.arrivals.origin in (Origin.MANUAL, Origin.ASSETS, Origin.UNKNOWN)


def _follows_history(dag: DagNode, window: Window, condition: Condition | None) -> bool:
    """`condition` is what the forecast can simulate of its assets. If that is all of them, history is not needed."""
    if condition is not None and condition == dag.arrivals.assets:
        return False
    return _starts_from_outside(dag) and not dag.arrivals.extra_runs and dag.dag_id in window.observed.run_starts


def _extra_runs(dag: DagNode, window: Window, follows_history: bool) -> Times:
    if follows_history:
        return window.observed.arrivals(dag.dag_id, window.start, window.end)
    times = [moment.timestamp() for moment in dag.arrivals.extra_runs]
    return np.array([time for time in times if window.start <= time < window.end])


def _backfill_size(dag: DagNode, window: Window) -> int:
    if dag.backfill is None:
        return 0
    start = dag.backfill.start.timestamp() if dag.backfill.start else window.start
    if window.present and (start <= window.start or dag.dag_id in window.present.backfill_dates):
        return len(window.present.backfill_dates.get(dag.dag_id, ()))
    if start >= window.end:
        return 0
    return dag.backfill.total_runs


def _backfill_dates(dag: DagNode, window: Window) -> Times:
    if window.present and dag.dag_id in window.present.backfill_dates:
        return np.array(window.present.backfill_dates[dag.dag_id]) - window.start
    gap = dag.arrivals.cadence.mean_gap if dag.arrivals.cadence else DAY
    latest = -2 if dag.arrivals.has_data_intervals else -1  # In ticks. It is older than any scheduled run.
    return (np.arange(-_backfill_size(dag, window), 0, dtype=np.float64) + 1 + latest) * gap


def _rows(every_series: list[Series], dags: list[DagNode]) -> Table[Run]:
    sizes = [len(series.due) for series in every_series]
    seeds = [seed_of(f"{dags[series.dag].dag_id}/{series.kind.value}") for series in every_series]
    # A run keeps its draws when its schedule moves, because they follow its number and not its time.
    numbers = np.arange(sum(sizes)) - np.repeat(np.cumsum([0, *sizes])[:-1], sizes)
    return table(
        Run,
        sum(sizes),
        dag=np.repeat([series.dag for series in every_series], sizes),
        kind=np.repeat([series.kind for series in every_series], sizes),
        due=np.concatenate([NO_TIMES, *(series.due for series in every_series)]),
        logical_date=np.concatenate([NO_TIMES, *(series.logical_dates for series in every_series)]),
        seed=(np.repeat(seeds, sizes).astype(np.int64) + numbers.astype(np.int64) * 7919) % 2**31,
    )
