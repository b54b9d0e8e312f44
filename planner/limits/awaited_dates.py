"""Whether the DAG that a task waits for has a run at the logical date that the task asks for."""

from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime, time, timedelta
from enum import Enum

from planner.limits.arrivals import Arrivals, Origin
from planner.limits.model import DagNode, Deployment, TaskNode, Wait

# These have no bearing on a timetable's dates, or follow from other fields.
NOT_ABOUT_DATES = ("cadence", "extra_runs", "assets", "waits_for_assets", "batches_asset_events", "catchup")
ABOUT_DATES = [each.name for each in fields(Arrivals) if each.name not in NOT_ABOUT_DATES]
# A cron DAG that began this long before any date in question may as well have no start date.
LONG_AGO = timedelta(days=40)
A_YEAR = 366 * 86400


class Found(Enum):
    """How many of the waiting task's runs find the run that they ask for."""

    ALWAYS = 1
    SOMETIMES = 2
    NEVER = 3
    NO_DATE = 4  # It asks for none, or has no run to come.
    BY_A_FUNCTION = 5
    NO_TIMETABLE = 6
    NO_PHASE = 7


@dataclass(frozen=True)
class DateMatch:
    found: Found
    missed_date: float | None = None  # The first logical date that is asked for in vain.
    better_delta: float | None = None  # With this execution_delta, every run would find one.
    lead: float | None = None  # Each awaited run is due at least this long after the waiting one. Can be negative.
    awaits_every_run: bool = False  # The other DAG has no scheduled run that is not waited for.


IN_STEP = DateMatch(Found.ALWAYS, lead=0, awaits_every_run=True)


@dataclass(frozen=True)
class Timetable:
    """Equal for DAGs whose scheduled runs have the same times and dates."""

    key: tuple[object, ...]
    arrivals: Arrivals = field(compare=False)


def is_in_same_run(task: TaskNode, wait: Wait) -> bool:
    return wait.dag is task.dag and not (wait.delta or wait.date_is_unknown or wait.starts_the_run)


def has_known_ticks(arrivals: Arrivals) -> bool:
    """An interval's ticks can fall anywhere until its phase is known."""
    return arrivals.origin is Origin.TIMETABLE and (bool(arrivals.crons) or arrivals.phase is not None)


class AwaitedDates:
    """Judges the runs from today on. Each pair of timetables is compared once for each delta."""

    def __init__(self, deployment: Deployment) -> None:
        self._today = datetime.combine(datetime.now(UTC), time.min, UTC)
        self._triggered = set(deployment.triggered.values())
        self._timetables: dict[tuple[DagNode, float], Timetable] = {}
        self._compared: dict[tuple[Timetable, Timetable, float, tuple[datetime, ...]], DateMatch] = {}

    def timetable(self, dag: DagNode, looks_back: float = 0) -> Timetable:
        if (dag, looks_back) not in self._timetables:
            arrivals = dag.arrivals
            if arrivals.cron and arrivals.start_date and arrivals.cadence:
                age = (self._today - LONG_AGO - arrivals.start_date).total_seconds()
                if age > looks_back + arrivals.cadence.mean_gap:
                    arrivals = replace(arrivals, start_date=None)
            if arrivals.cron:
                arrivals = replace(arrivals, schedule=arrivals.cron)  # A preset is the same as its expression.
            key = tuple(getattr(arrivals, name) for name in ABOUT_DATES)
            self._timetables[dag, looks_back] = Timetable(key, arrivals)
        return self._timetables[dag, looks_back]

    def of(self, task: TaskNode) -> DateMatch:
        wait = task.wait
        if wait is None or wait.dag is None or wait.starts_the_run:
            return DateMatch(Found.NO_DATE)
        if wait.date_is_unknown:
            return DateMatch(Found.BY_A_FUNCTION)
        if is_in_same_run(task, wait):
            return IN_STEP
        if not wait.delta and self._are_in_step(task.dag, wait.dag):
            return IN_STEP
        if wait.delta is None:
            return DateMatch(Found.NO_DATE)
        return self._for_delta(task.dag, wait.dag, wait.delta)

    def has_outlived(self, task: TaskNode) -> bool:
        """The DAG that it waits for has ended, and its own has not."""
        wait = task.wait
        if wait is None or wait.dag is None or wait.starts_the_run:
            return False
        return self._has_ended(wait.dag) and not self._has_ended(task.dag)

    def _has_ended(self, dag: DagNode) -> bool:
        return dag.arrivals.end_date is not None and dag.arrivals.end_date < self._today

    def _are_in_step(self, waiting: DagNode, awaited: DagNode) -> bool:
        return has_known_ticks(waiting.arrivals) and self.timetable(waiting) == self.timetable(awaited)

    def _for_delta(self, waiting: DagNode, awaited: DagNode, delta: float) -> DateMatch:
        if waiting.arrivals.origin is not Origin.TIMETABLE or awaited.arrivals.origin is not Origin.TIMETABLE:
            return DateMatch(Found.NO_TIMETABLE)
        if waiting is not awaited and not (has_known_ticks(waiting.arrivals) and has_known_ticks(awaited.arrivals)):
            return DateMatch(Found.NO_PHASE)
        assert waiting.arrivals.cadence
        # With data intervals, the next run's own date is already a tick ago.
        looks_back = max(delta, 0) + min(waiting.arrivals.cadence.mean_gap, A_YEAR)
        extra_runs = tuple(awaited.arrivals.extra_runs)
        key = self.timetable(waiting), self.timetable(awaited, looks_back), delta, extra_runs
        if key not in self._compared:
            from planner.limits.date_matching import compare  # NumPy is slow to import, and few plans need it.

            self._compared[key] = compare(key[0].arrivals, key[1].arrivals, delta, extra_runs, self._today.timestamp())
        match = self._compared[key]
        if match.missed_date is not None and awaited in self._triggered:
            return DateMatch(Found.NO_TIMETABLE)  # A trigger can give its run any date.
        return match
