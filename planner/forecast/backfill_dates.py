"""Which logical dates a backfill runs, and the command that makes Airflow run just those."""

import shlex
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from planner.forecast.options import BackfillOptions, Reprocess
from planner.forecast.run_table import MOST_RUNS
from planner.limits.arrivals import Arrivals
from planner.limits.model import DagNode
from planner.limits.timetable import backfill_ticks
from planner.plan.problems import BadInput
from planner.plan.schedule import DAY
from planner.plan.zones import zone_named
from planner.wording import shown

# What Airflow 2 has in place of --reprocess-behavior.
AIRFLOW_2_REPROCESSING = {"completed": ["--reset-dagruns", "--yes"], "failed": ["--rerun-failed-tasks"], "none": []}


@dataclass(frozen=True)
class Dates:
    """Both ends are included."""

    first: datetime
    last: datetime
    runs: int
    not_due: int  # Dates that were asked for, and lie after `last` because they are not due yet.


def dates_to_run(dag: DagNode, options: BackfillOptions, start: datetime) -> Dates:
    arrivals = dag.arrivals
    ticks_apart = arrivals.cadence
    if not ticks_apart or dag.paused or not dag.tasks:
        raise BadInput.because(
            "Only a DAG that has a schedule and tasks, and is not paused, can be backfilled.", ("dag_id",)
        )
    zone = zone_named(arrivals.timezone)
    first = _first_moment(options.from_date, zone)
    last = _last_moment(options.to_date, zone)
    if last < first:
        raise BadInput.because("This is before the first date.", ("to_date",))
    if (last.timestamp() - first.timestamp()) / ticks_apart.mean_gap > MOST_RUNS:
        raise BadInput.because(f"That is more than the limit of {MOST_RUNS:,} runs.", ("to_date",))
    asked, due_times = backfill_ticks(arrivals, first.timestamp(), last.timestamp())
    if not len(asked):
        raise BadInput.because(_why_no_runs(arrivals, first, last), ("to_date",))
    # Airflow counts an interval from the first date that it is given, and does not keep to the DAG's dates.
    if not arrivals.crons or (arrivals.start_date and first < arrivals.start_date):
        first = datetime.fromtimestamp(asked[0], zone)

    # A run with a data interval is due when that ends. Run sooner, it would get only part of its data.
    due = asked[due_times < start.timestamp()]
    if not len(due):
        raise BadInput.because(
            f"No run of these dates is due yet when the backfill starts, at {start:%Y-%m-%d %H:%M} UTC.", ("from_date",)
        )
    if len(due) < len(asked) or (arrivals.end_date and last > arrivals.end_date):
        last = datetime.fromtimestamp(due[-1], zone)
    return Dates(first, last, len(due), len(asked) - len(due))


def wait_in_vain(dag: DagNode, dates: Dates) -> str:
    """Says so if a run of these dates waits for one that lies outside the other DAG's start and end dates."""
    ticks, _ = backfill_ticks(dag.arrivals, dates.first.timestamp(), dates.last.timestamp())
    for task in dag.tasks:
        wait = task.wait
        if wait is None or wait.dag is None or wait.starts_the_run or wait.date_is_unknown:
            continue
        wanted = ticks - (wait.delta or 0)
        start_date, end_date = wait.dag.arrivals.start_date, wait.dag.arrivals.end_date
        leeway = DAY if wait.delta is None else 0  # It waits for the nearest run.
        waits = f"{shown(task.name)} waits for runs of {shown(wait.dag_id)}"
        if start_date and wanted[0] + leeway < start_date.timestamp():
            return f"{waits} from before its start date, {start_date:%Y-%m-%d %H:%M} UTC"
        if end_date and wanted[-1] - leeway > end_date.timestamp():
            return f"{waits} from after its end date, {end_date:%Y-%m-%d %H:%M} UTC"
    return ""


def _why_no_runs(arrivals: Arrivals, first: datetime, last: datetime) -> str:
    if arrivals.start_date and last < arrivals.start_date:
        return f"These dates are before the DAG's start date, {arrivals.start_date:%Y-%m-%d %H:%M} UTC."
    if arrivals.end_date and first > arrivals.end_date:
        return f"These dates are after the DAG's end date, {arrivals.end_date:%Y-%m-%d %H:%M} UTC."
    return "The DAG's schedule has no run between these dates."


def _first_moment(stated: date | datetime, zone: tzinfo) -> datetime:
    if isinstance(stated, datetime):
        return stated
    return _midnight(stated, zone).astimezone(zone)


def _last_moment(stated: date | datetime, zone: tzinfo) -> datetime:
    if isinstance(stated, datetime):
        return stated
    next_midnight = _midnight(stated + timedelta(days=1), zone)
    return (next_midnight - timedelta(seconds=1)).astimezone(zone)


def _midnight(day: date, zone: tzinfo) -> datetime:
    """In UTC, where arithmetic is not upset by a change of the clocks."""
    return datetime.combine(day, time(), zone).astimezone(UTC)


def command(dag_id: str, dates: Dates, cap: int, reprocess: Reprocess, has_own_cap: bool) -> str:
    first = dates.first.isoformat()
    last = dates.last.isoformat()
    if has_own_cap:
        words = ["airflow", "backfill", "create", f"--dag-id={dag_id}", "--from-date", first, "--to-date", last]
        words += ["--reprocess-behavior", reprocess, "--max-active-runs", str(cap)]
    else:
        words = ["airflow", "dags", "backfill", "--start-date", first, "--end-date", last]
        words += [*AIRFLOW_2_REPROCESSING[reprocess], "--", dag_id]
    return shlex.join(words)
