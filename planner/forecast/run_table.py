"""The runs of a forecast. In the table, times are seconds from its start."""

import zlib
from dataclasses import dataclass, field

import numpy as np

from planner.forecast.kernel.records import Table, table
from planner.forecast.kernel.states import RunKind
from planner.forecast.kernel.world import Run
from planner.forecast.window import OpenRun, Window
from planner.limits.arrivals import Origin
from planner.limits.load import Load
from planner.limits.model import DagNode
from planner.limits.scheduler import NO_LOGICAL_DATE
from planner.limits.ticks import Times, ticks_between
from planner.plan.problems import BadInput
from planner.plan.schedule import DAY
from planner.wording import shown

MOST_RUNS = 3_000_000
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
    rows: Table[Run]  # In the order in which they are due, so those that are already open come first.
    already_open: list[OpenRun]
    learnt: list[DagNode] = field(default_factory=list)  # Their runs repeat those in their history.
    idle: list[DagNode] = field(default_factory=list)  # Nothing that the forecast knows of starts them.


def run_table(load: Load, window: Window) -> RunTable:
    dags = load.deployment.dags
    _refuse_if_too_many(dags, window)
    already_open = sorted(window.present.runs, key=lambda run: run.logical_date) if window.present else []
    found = RunTable(table(Run, 0), already_open)
    every_series = _open_series(already_open, dags, window)
    made = 0
    for index, dag in enumerate(dags):
        if dag.paused or not dag.tasks:
            continue
        own = [series for series in _series_of(index, dag, load, window) if len(series.due)]
        every_series += own
        # A continuous DAG, or a schedule that comes in bursts, makes more runs than its mean gap says.
        made += sum(len(series.due) for series in own)
        if made > MOST_RUNS:
            raise BadInput.because(f"This makes more than the limit of {MOST_RUNS:,} runs. Forecast fewer days.")
        if _follows_history(dag, window):
            found.learnt.append(dag)
        if not own and _starts_from_outside(dag):
            found.idle.append(dag)
    rows = _rows(every_series, dags)
    found.rows = rows[np.argsort(rows["due"], kind="stable")]
    return found


def _refuse_if_too_many(dags: list[DagNode], window: Window) -> None:
    runs = 0.0
    for dag in dags:
        if dag.paused:
            continue
        if dag.arrivals.cadence:
            runs += window.seconds / dag.arrivals.cadence.mean_gap
        size = _backfill_size(dag, window)
        if dag.backfill and size > MOST_RUNS:
            remedy = "Lower its runs." if dag.backfill.runs else "State its runs, or lower its max_active_runs."
            raise BadInput.because(
                f"The backfill of {shown(dag.dag_id)} makes {size:,} runs; the limit is {MOST_RUNS:,}. {remedy}"
            )
        runs += size
    if runs > MOST_RUNS:
        raise BadInput.because(f"This makes about {runs:,.0f} runs; the limit is {MOST_RUNS:,}. Forecast fewer days.")


def _open_series(runs: list[OpenRun], dags: list[DagNode], window: Window) -> list[Series]:
    dag_ids = {dag.dag_id: index for index, dag in enumerate(dags)} if runs else {}
    found = []
    for run in runs:
        kind = RunKind.BACKFILL if run.is_backfill else RunKind.MANUAL
        logical_date = run.logical_date - window.start
        found.append(Series(dag_ids[run.dag_id], kind, np.array([min(logical_date, -1)]), np.array([logical_date])))
    return found


def _series_of(index: int, dag: DagNode, load: Load, window: Window) -> list[Series]:
    ticks = _ticks(dag, load, window) - window.start
    extra = _extra_runs(dag, window) - window.start
    extra_dates = extra if dag.arrivals.triggered_runs_have_dates else np.full(len(extra), NO_LOGICAL_DATE)
    found = [Series(index, RunKind.SCHEDULED, ticks, ticks), Series(index, RunKind.MANUAL, extra, extra_dates)]
    if dag.backfill:
        begins = max(dag.backfill.start.timestamp() - window.start, 0) if dag.backfill.start else 0
        dates = _backfill_dates(dag, window)
        found.append(Series(index, RunKind.BACKFILL, np.full(len(dates), float(begins)), dates))
    return found


def _ticks(dag: DagNode, load: Load, window: Window) -> Times:
    arrivals = dag.arrivals
    if arrivals.origin is Origin.ONCE and window.present is None:
        return np.array([window.start])
    if arrivals.origin is Origin.CONTINUOUS:
        # These only keep a run ready to start.
        return np.arange(window.start, window.end, max(load.run_length(dag) / 2, 10))
    if arrivals.origin is not Origin.TIMETABLE:
        return NO_TIMES
    ticks = ticks_between(arrivals.schedule, arrivals.timezone, window.start, window.end)
    if window.present:
        return ticks[ticks > window.start]  # A run that is due at this very moment is among the open ones.
    return ticks


def _starts_from_outside(dag: DagNode) -> bool:
    return dag.arrivals.origin in (Origin.MANUAL, Origin.ASSETS, Origin.UNKNOWN)


def _follows_history(dag: DagNode, window: Window) -> bool:
    return _starts_from_outside(dag) and not dag.arrivals.extra_runs and dag.dag_id in window.observed.run_starts


def _extra_runs(dag: DagNode, window: Window) -> Times:
    if _follows_history(dag, window):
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
    return np.arange(-_backfill_size(dag, window), 0, dtype=np.float64) * gap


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
