"""When a DAG runs, as far as the REST API tells: by its timetable's summary, its dates and its next run."""

import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache

from planner.layers.layer import Layer, Place, Question
from planner.limits.ticks import ticks_between
from planner.plan.intervals import Interval, interval_of, months_later
from planner.plan.parts import Data, Ref
from planner.plan.schedule import ONCE, UNKNOWN, cadence, crons_of
from planner.sources import timetables
from planner.sources.airflow import zones
from planner.sources.airflow.address import segment
from planner.sources.airflow.client import AirflowError, Client, is_withheld
from planner.sources.loose import mapping, mappings
from planner.sources.timetables import EARLIEST, LATEST

IMPORT_ROWS = "Import the serialized_dag rows."
EVENTS = re.compile(r"(\d{1,9}) events between (.+) and (.+)")
SHORTEST_MONTH = 28
FIRST_WITH_ALERT_IDS = (3, 2)


@dataclass
class ZoneDoubts:
    unknown: list[Place] = field(default_factory=list)
    only_offsets: list[Place] = field(default_factory=list)

    def ask(self, layer: Layer) -> None:
        if self.unknown:
            how = f"Its next run time is missing or fits several zones, so the likeliest is used. {IMPORT_ROWS}"
            layer.questions.append(Question("The time zone of {}", how, self.unknown, names_its_parts=True))
        if self.only_offsets:
            how = f"The next run time gives only today's offset from UTC. {IMPORT_ROWS}"
            what = "When daylight saving moves {}"
            layer.questions.append(Question(what, how, self.only_offsets, names_its_parts=True))


@dataclass(frozen=True)
class NextRun:
    due: datetime
    logical_date: datetime


def fetch_deadline_alerts(client: Client, dag_id: str) -> list[Data]:
    """From 3.2 the rows hold only their ids, and only the endpoint that Airflow's own pages use gives the rest."""
    if tuple(int(number) for number in re.findall(r"\d{1,9}", client.version)[:2]) < FIRST_WITH_ALERT_IDS:
        return []
    try:
        reply = client.request("GET", f"/ui/dags/{segment(dag_id)}/deadlineAlerts")
    except AirflowError as error:
        if is_withheld(error):
            return []
        raise
    return mappings(mapping(reply).get("deadline_alerts"))


def _is_airflow_2(dag: Data) -> bool:
    return "schedule_interval" in dag


def _next_run(dag: Data) -> NextRun | None:
    # Airflow 2 clears the first of these while a DAG is at its max_active_runs.
    stated = dag.get("next_dagrun_create_after") or dag.get("next_dagrun_run_after")
    due = timetables.moment_of(stated or dag.get("next_dagrun_data_interval_end"))
    if due is None:
        return None
    logical_date = timetables.moment_of(dag.get("next_dagrun_data_interval_start")) or due
    return NextRun(due, logical_date) if EARLIEST <= logical_date <= due <= LATEST else None


def stated_fields(dag: Data, tasks: list[Data], has_details: bool) -> Data:
    """What the API is sure of. `dag` is its entry in the list, with its details if those could be read."""
    schedule = timetables.schedule_of(dag.get("schedule_interval") or dag.get("timetable_summary"))
    fields: Data = {"schedule": schedule}
    if has_details:
        fields |= timetables.dates_of(dag, tasks)
    if "catchup" in dag:
        # The API cannot tell catchup=True from Airflow 2's default, which an upgrade takes away.
        fields["catchup"] = None if _is_airflow_2(dag) and dag["catchup"] is True else dag["catchup"]
    next_run = _next_run(dag)
    if schedule == ONCE and ("next_dagrun" in dag or "next_dagrun_run_after" in dag):
        fields["has_run"] = next_run is None
    elif schedule == UNKNOWN:
        fields |= _events(dag, fields)
    elif schedule and next_run and cadence(schedule) and not crons_of(schedule):
        fields |= _placed(dag, interval_of(schedule), next_run, fields.get("start_date"))
    return fields


def _events(dag: Data, dates: Data) -> Data:
    """The description names the first and the last event, which is all of them only if there are no more than two."""
    described = EVENTS.search(str(dag.get("timetable_description")))
    if described and int(described[1]) <= 2:
        return timetables.events([described[2], described[3]], dates)
    return {}


def _placed(dag: Data, interval: Interval, next_run: NextRun, start: datetime | None) -> Data:
    is_one_step = interval.after(next_run.logical_date) == next_run.due
    if mapping(dag, "schedule_interval").get("__type") == "RelativeDelta" and not is_one_step:
        return {"schedule": UNKNOWN}  # Airflow 2 leaves a relativedelta's weekday out of its answer.
    parsed = timetables.moment_of(dag.get("last_parsed_time"))
    if parsed and timedelta() <= next_run.due - parsed < timedelta(seconds=1):
        return {}  # It is paused or overdue, so each parse moves its next run to that moment.
    tick = next_run.logical_date if is_one_step else next_run.due
    return {"phase": _steady_phase(interval, tick, start)}


def _steady_phase(interval: Interval, tick: datetime, start: datetime | None) -> datetime:
    """The same for every tick of a timetable, wherever that can be, so that a sync does not change it."""
    if not interval.months:
        phase = EARLIEST + (tick - EARLIEST) % timedelta(seconds=interval.seconds)
        return phase.replace(microsecond=0)
    if start and _leads_to(interval, start, tick):
        return start
    if not interval.seconds and tick.day <= SHORTEST_MONTH:
        months_since = (tick.year - EARLIEST.year) * 12 + tick.month - 1
        tick = months_later(tick, months_since % interval.months - months_since)
    return tick.replace(microsecond=0)


def _leads_to(interval: Interval, moment: datetime, tick: datetime) -> bool:
    while moment < tick:
        moment = interval.after(moment)
    return moment == tick


def add_guesses(dag: Data, layer: Layer, doubts: ZoneDoubts) -> None:
    """What the next run suggests, and serialized rows know better. The DAG must already be in the layer."""
    ref = "dag", dag["dag_id"]
    schedule, next_run = layer.parts[ref]["schedule"], _next_run(dag)
    zone = timetables.zone_of(dag.get("timezone")) or "UTC"
    if schedule and crons_of(schedule):
        zone = _likely_zone(ref, next_run, zone, layer, doubts)
    layer.guess(ref, timezone=zone)
    if next_run is None or cadence(schedule) is None:
        return
    has_data_intervals = _is_one_tick(schedule, zone, next_run)
    if timetables.unless_usual(has_data_intervals, _is_airflow_2(dag)) is not None:
        layer.guess(ref, data_intervals=has_data_intervals)
    if not has_data_intervals and next_run.logical_date < next_run.due:
        lag = timetables.interval_text((next_run.due - next_run.logical_date).total_seconds())
        if lag != UNKNOWN:
            layer.guess(ref, logical_date_lag=lag)


def _likely_zone(ref: Ref, next_run: NextRun | None, server_zone: str, layer: Layer, doubts: ZoneDoubts) -> str:
    schedule = layer.parts[ref]["schedule"]
    likely = None
    if next_run:
        start = timetables.moment_of(layer.parts[ref].get("start_date"))
        likely = zones.zone_by_next_run(schedule, next_run.due, start, server_zone)
    if zones.depends_on_zone(schedule):
        if likely is None or likely.is_one_of_several:
            doubts.unknown.append(Place(*ref, "timezone"))
        elif likely.name != server_zone:
            doubts.only_offsets.append(Place(*ref, "timezone"))
    return likely.name if likely else server_zone


@lru_cache(maxsize=4096)
def _is_one_tick(schedule: str, zone: str, next_run: NextRun) -> bool:
    """Whether the run's logical date is the tick before it is due."""
    if next_run.logical_date == next_run.due:
        return False
    if not crons_of(schedule):
        return interval_of(schedule).after(next_run.logical_date) == next_run.due
    # An hour either way, because the zone may be only today's offset.
    logical_date, due = next_run.logical_date.timestamp(), next_run.due.timestamp()
    ticks = cadence(schedule)
    assert ticks
    if due - logical_date > ticks.longest_gap + zones.HOUR:
        return False
    earlier = ticks_between(schedule, zone, logical_date - zones.HOUR, due)
    if not len(earlier):
        return False
    shift = abs(earlier[-1] - logical_date)
    return bool(shift == 0 or (shift == zones.HOUR and zone.startswith("Etc/")))
