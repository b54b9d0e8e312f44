"""What makes the runs of a DAG."""

from dataclasses import dataclass
from datetime import datetime
from enum import Enum

from planner.limits.limit import Limit
from planner.limits.versions import Behaviour
from planner.plan import schedule, schema
from planner.plan.assets import Condition, Joined, read_condition
from planner.plan.schedule import Cadence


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
    phase: datetime | None
    has_data_intervals: bool  # A run is due one tick after its logical date.
    assets: Condition | None  # None if there are none, or they are not named.
    waits_for_assets: bool  # They hold back its scheduled runs, and start none.
    batches_asset_events: bool

    @property
    def cron(self) -> str | None:
        if self.origin is Origin.TIMETABLE and self.schedule:
            return schedule.cron_of(self.schedule)
        return None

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


def arrivals_of(dag: schema.Dag, behaviour: Behaviour) -> Arrivals:
    origin = NAMED_ORIGINS.get(dag.schedule, Origin.TIMETABLE)
    if dag.assets and origin is Origin.MANUAL:
        origin = Origin.ASSETS
    catchup = _stated_or(dag.catchup, behaviour.catches_up_by_default)
    assets = read_condition(dag.assets) if dag.assets else None
    needs_several = assets is not None and _needs_several(assets)  # Airflow then batches events, in any version.
    return Arrivals(
        origin=origin,
        schedule=dag.schedule,
        timezone=dag.timezone,
        cadence=schedule.cadence(dag.schedule),
        catchup=catchup and origin is not Origin.CONTINUOUS,
        extra_runs=dag.triggered_at or [],
        triggered_runs_have_dates=behaviour.triggered_runs_have_dates,
        start_date=dag.start_date,
        end_date=dag.end_date,
        phase=dag.phase,
        has_data_intervals=_stated_or(dag.data_intervals, behaviour.has_data_intervals_by_default),
        assets=assets,
        waits_for_assets=dag.waits_for_assets and origin is Origin.TIMETABLE,
        batches_asset_events=needs_several
        or _stated_or(dag.batch_asset_events, behaviour.batches_asset_events_by_default),
    )
