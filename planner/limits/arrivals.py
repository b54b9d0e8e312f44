"""What makes the runs of a DAG."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from enum import Enum
from math import gcd
from typing import NamedTuple

from planner.limits.limit import Limit
from planner.limits.versions import Behaviour
from planner.plan import schedule, schema
from planner.plan.assets import Condition, Joined, read_condition
from planner.plan.intervals import Interval, interval_of
from planner.plan.schedule import DAY, Cadence
from planner.plan.zones import zone_named

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Origin(Enum):
    TIMETABLE = "a timetable"
    ONCE = "one run"
    CONTINUOUS = "a new run as each ends"
    ASSETS = "assets"
    ANOTHER_TASK = "another DAG's task"
    MANUAL = "people or outside systems"
    UNKNOWN = "a timetable that Slotwise does not understand"


NAMED_ORIGINS = {
    None: Origin.MANUAL,
    schedule.ONCE: Origin.ONCE,
    schedule.CONTINUOUS: Origin.CONTINUOUS,
    schedule.ASSETS: Origin.ASSETS,
    schedule.UNKNOWN: Origin.UNKNOWN,
}


class TimesOfDay(NamedTuple):
    seconds: tuple[float, ...]  # After midnight.
    timezone: str


@dataclass(slots=True)
class Arrivals:
    origin: Origin
    schedule: str | None  # As the plan spells it.
    timezone: str
    cadence: Cadence | None  # Set if the origin is a timetable.
    catchup: bool
    extra_runs: list[datetime]  # Triggered at these times, besides.
    triggered_runs_have_dates: bool  # Without a logical date, a run's tasks come after others of their priority.
    start_date: datetime | None
    end_date: datetime | None
    phase: datetime | None  # One tick of its interval. None if that is not known, or it has no interval.
    has_data_intervals: bool  # A run is due one tick after its logical date.
    logical_date_lag: Interval | None  # Without data intervals, a run's logical date is this long before it is due.
    has_run: bool  # Its one run has been made, if it is @once.
    has_ended: bool  # Its end date has passed, and no run is still to come.
    assets: Condition | None  # None if there are none, or they are not named.
    waits_for_assets: bool  # They hold back its scheduled runs, and start none.
    batches_asset_events: bool

    @property
    def crons(self) -> tuple[str, ...]:
        return schedule.crons_of(self.schedule) if self.schedule else ()

    @property
    def has_logical_dates(self) -> bool:
        """A run without one has no run before it, so depends_on_past does not hold it back."""
        return self.origin is not Origin.ASSETS or self.triggered_runs_have_dates

    @property
    def cron(self) -> str | None:
        """Its cron expression, if it has just one."""
        return schedule.cron_of(self.schedule) if self.schedule else None

    @property
    def times_of_day(self) -> TimesOfDay | None:
        """When its runs can start. None if that can be any time, or is not known."""
        if self.extra_runs or self.assets:
            return None
        if self.crons:
            return TimesOfDay(schedule.times_of_day(*self.crons), self.timezone)
        if self.phase is None or self.schedule is None:
            return None
        seconds = interval_of(self.schedule).seconds
        step = gcd(int(seconds), DAY)
        if seconds % 1 or step < 60:
            return None
        return TimesOfDay(tuple(range(int(self.phase.timestamp()) % step, DAY, step)), "UTC")

    @property
    def is_by_the_clock(self) -> bool:
        """Whether the plan itself says when runs come, with nothing needed from outside."""
        return self.origin in (Origin.TIMETABLE, Origin.ONCE, Origin.CONTINUOUS)


@dataclass(slots=True)
class Backfill:
    runs: int | None  # Logical dates to run. None if there are just enough to fill its cap.
    max_active_runs: int  # As it was asked for.
    start: datetime | None
    limit: Limit  # On its open runs: one of its own, or the DAG's.
    has_own_cap: bool
    shares_parallelism: bool  # Airflow 2 runs a backfill in a process with a parallelism of its own.

    @property
    def open_runs(self) -> int:
        """The most that it has at once."""
        return int(min(self.limit.capacity, self.runs or self.limit.capacity))

    @property
    def total_runs(self) -> int:
        return self.runs or self.max_active_runs


def _stated_or(stated: bool | None, default: bool) -> bool:
    return default if stated is None else stated


def _needs_several(condition: Condition) -> bool:
    return isinstance(condition, Joined) and (condition.needs_all or any(map(_needs_several, condition.parts)))


def _moment(stated: date | None, time_of_a_bare_date: time, timezone: str) -> datetime | None:
    if stated is None or isinstance(stated, datetime):
        return stated
    return datetime.combine(stated, time_of_a_bare_date, zone_named(timezone)).astimezone(UTC)


def _phase(arrivals: Arrivals, stated: datetime | None) -> datetime | None:
    if arrivals.origin is not Origin.TIMETABLE or arrivals.schedule is None or arrivals.crons:
        return None
    if stated or arrivals.start_date is None:
        return stated
    if arrivals.catchup or arrivals.start_date > datetime.now(UTC):
        return arrivals.start_date
    if arrivals.has_data_intervals and not interval_of(arrivals.schedule).months:
        return EPOCH  # Airflow rounds the first data interval down to a multiple of its length.
    return None  # It counts from the moment at which the DAG was switched on.


def _has_ended(arrivals: Arrivals) -> bool:
    if arrivals.end_date is None:
        return False
    last_due = arrivals.end_date
    if arrivals.cadence and arrivals.has_data_intervals:
        last_due += timedelta(seconds=arrivals.cadence.longest_gap)
    return max([last_due, *arrivals.extra_runs]) < datetime.now(UTC)


def arrivals_of(dag: schema.Dag, behaviour: Behaviour) -> Arrivals:
    origin = NAMED_ORIGINS.get(dag.schedule, Origin.TIMETABLE)
    if dag.assets and origin is Origin.MANUAL:
        origin = Origin.ASSETS
    catchup = _stated_or(dag.catchup, behaviour.catches_up_by_default)
    assets = read_condition(dag.assets) if dag.assets else None
    needs_several = assets is not None and _needs_several(assets)  # Airflow then batches events, in any version.
    lag = interval_of(dag.logical_date_lag) if dag.logical_date_lag else None
    arrivals = Arrivals(
        origin=origin,
        schedule=dag.schedule,
        timezone=dag.timezone,
        cadence=schedule.cadence(dag.schedule),
        catchup=catchup and origin is not Origin.CONTINUOUS,
        extra_runs=dag.triggered_at or [],
        triggered_runs_have_dates=behaviour.triggered_runs_have_dates,
        start_date=_moment(dag.start_date, time.min, dag.timezone),
        end_date=_moment(dag.end_date, time.max, dag.timezone),
        phase=None,
        has_data_intervals=lag is None and _stated_or(dag.data_intervals, behaviour.has_data_intervals_by_default),
        logical_date_lag=lag,
        has_run=dag.has_run,
        has_ended=False,
        assets=assets,
        waits_for_assets=dag.waits_for_assets and origin is Origin.TIMETABLE,
        batches_asset_events=needs_several
        or _stated_or(dag.batch_asset_events, behaviour.batches_asset_events_by_default),
    )
    arrivals.phase = _phase(arrivals, dag.phase)
    arrivals.has_ended = _has_ended(arrivals)
    return arrivals
