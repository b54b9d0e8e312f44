"""Which logical dates a backfill runs, and the command that makes Airflow run just those."""

import shlex
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from planner.forecast.options import BackfillOptions, Reprocess
from planner.forecast.run_table import MOST_RUNS
from planner.limits.ticks import ticks_between
from planner.plan import schema
from planner.plan.problems import BadInput
from planner.plan.schedule import DAY, cadence

# What Airflow 2 has in place of --reprocess-behavior.
AIRFLOW_2_REPROCESSING = {"completed": ["--reset-dagruns", "--yes"], "failed": ["--rerun-failed-tasks"], "none": []}


@dataclass(frozen=True)
class Dates:
    """Both ends are included."""

    first: datetime
    last: datetime
    runs: int
    not_due: int  # Dates that were asked for, and lie after `last` because they are not due yet.


def dates_to_run(dag: schema.Dag, options: BackfillOptions, start: datetime, has_own_cap: bool) -> Dates:
    ticks_apart = cadence(dag.schedule)
    if not dag.schedule or not ticks_apart or dag.paused or not dag.tasks:
        raise BadInput.because(
            "Only a DAG that has a schedule and tasks, and is not paused, can be backfilled.", ("dag_id",)
        )
    zone = ZoneInfo(dag.timezone)
    first = _first_moment(options.from_date, zone)
    last = _last_moment(options.to_date, zone)
    if last < first:
        raise BadInput.because("This is before the first date.", ("to_date",))
    if (last.timestamp() - first.timestamp()) / ticks_apart.mean_gap > MOST_RUNS:
        raise BadInput.because(f"That is more than the limit of {MOST_RUNS:,} runs.", ("to_date",))
    asked = ticks_between(dag.schedule, dag.timezone, first.timestamp(), last.timestamp() + 1)
    if not len(asked):
        raise BadInput.because("The DAG's schedule has no run between these dates.", ("to_date",))

    due = asked[asked < start.timestamp()]
    if len(due) and not has_own_cap and not _has_later_tick(dag, due[-1], start.timestamp()):
        # In Airflow 2 a run is due when its data interval ends. Run sooner, it would get only part of its data.
        due = due[:-1]
    if not len(due):
        raise BadInput.because(
            f"No run of these dates is due yet when the backfill starts, at {start:%Y-%m-%d %H:%M} UTC.", ("from_date",)
        )
    if len(due) < len(asked):
        last = datetime.fromtimestamp(due[-1], zone)
    return Dates(first, last, len(due), len(asked) - len(due))


def _first_moment(stated: date | datetime, zone: ZoneInfo) -> datetime:
    if isinstance(stated, datetime):
        return stated
    return _midnight(stated, zone).astimezone(zone)


def _last_moment(stated: date | datetime, zone: ZoneInfo) -> datetime:
    if isinstance(stated, datetime):
        return stated
    next_midnight = _midnight(stated + timedelta(days=1), zone)
    return (next_midnight - timedelta(seconds=1)).astimezone(zone)


def _midnight(day: date, zone: ZoneInfo) -> datetime:
    """In UTC, where arithmetic is not upset by a change of the clocks."""
    return datetime.combine(day, time(), zone).astimezone(UTC)


def _has_later_tick(dag: schema.Dag, tick: float, before: float) -> bool:
    assert dag.schedule
    reach = DAY
    while True:  # The search widens by steps, so that a frequent schedule need not list years of ticks.
        end = min(tick + reach, before)
        if len(ticks_between(dag.schedule, dag.timezone, tick, end)) > 1:
            return True
        if end == before:
            return False
        reach *= 32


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
