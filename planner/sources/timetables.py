"""When a DAG runs, from its serialized row, and the spellings that rows share with the REST API."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from planner.layers.layer import Layer, Place, Question
from planner.plan.intervals import Interval
from planner.plan.parts import Data, checked
from planner.plan.problems import BadInput
from planner.plan.schedule import ASSETS, CONTINUOUS, ONCE, UNKNOWN, cadence, crons_of
from planner.sources.dag_facts import seconds
from planner.sources.loose import mapping, mappings, sequence

# The timetables whose class alone gives the schedule.
WITHOUT_ARGUMENTS = {
    "NullTimetable": None,
    "PartitionedAtRuntime": None,
    "OnceTimetable": ONCE,
    "ContinuousTimetable": CONTINUOUS,
    "AssetTriggeredTimetable": ASSETS,
    "DatasetTriggeredTimetable": ASSETS,
    "PartitionedAssetTimetable": ASSETS,
}
# For those that tick, whether a run is due one tick after its logical date.
HAS_DATA_INTERVALS = {
    "CronDataIntervalTimetable": True,
    "DeltaDataIntervalTimetable": True,
    "CronTriggerTimetable": False,
    "CronPartitionTimetable": False,
    "MultipleCronTriggerTimetable": False,
    "DeltaTriggerTimetable": False,
}
WITH_ASSETS = ("AssetOrTimeSchedule", "DatasetOrTimeSchedule", "AssetAndTimeSchedule")
# The summaries of Airflow's own timetables that are not schedules as people write them.
OTHER_SUMMARIES = {
    "Partitioned Asset": ASSETS,
    "DatasetAlias": ASSETS,
    "Unresolved DatasetAlias": ASSETS,
    "PartitionedAtRuntime": None,
}
# The parts of a relativedelta that are lengths of time. The others, such as `day` and `weekday`, set a date's fields.
MONTHS_IN = {"years": 12, "months": 1}
SECONDS_IN = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1, "microseconds": 1e-6}
EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)
LATEST = datetime(2200, 1, 1, tzinfo=UTC)


def fields_of_row(data: Data) -> Data:
    """The DAG's schedule, zone and dates. One that also runs on assets gives its time part."""
    dag, is_airflow_2 = mapping(data, "dag"), data.get("__version") == 1
    tasks = []
    for wrapped in mappings(dag.get("tasks")):
        task = mapping(wrapped, "__var") or wrapped
        tasks.append(task | mapping(task, "partial_kwargs"))
    timetable = mapping(dag, "timetable")
    if _class_name(timetable) in WITH_ASSETS:
        timetable = mapping(timetable, "__var", "timetable")
    name, arguments = _class_name(timetable), mapping(timetable, "__var")
    fields = dates_of(dag, tasks)
    if zone := zone_of(arguments.get("timezone", dag.get("timezone"))):
        fields["timezone"] = zone
    if dag.get("schedule_interval") or not timetable:  # Airflow 2 writes one or the other.
        fields["schedule"] = schedule_of(dag.get("schedule_interval"))
    elif name in WITHOUT_ARGUMENTS:
        fields["schedule"] = WITHOUT_ARGUMENTS[name]
    elif name in HAS_DATA_INTERVALS:
        fields |= _ticking(arguments)
        fields["data_intervals"] = unless_usual(HAS_DATA_INTERVALS[name], is_airflow_2)
    elif name == "EventsTimetable":
        fields |= events(sequence(arguments.get("event_dates")), fields)
    else:
        fields["schedule"] = UNKNOWN
    return fields


def unless_usual(has_data_intervals: bool, is_airflow_2: bool) -> bool | None:
    """The version's default stays unstated, so that it follows the version in an upgrade, as a plain schedule does."""
    return None if has_data_intervals == is_airflow_2 else has_data_intervals


def _class_name(timetable: Data) -> str:
    """Nothing for a team's own class, which may do anything with the arguments of the one that it extends."""
    module, _, name = str(timetable.get("__type")).rpartition(".")
    return name if module.startswith(("airflow.timetables.", "airflow.sdk.")) else ""


def _ticking(arguments: Data) -> Data:
    if "delta" in arguments:
        schedule = interval_text(arguments["delta"])
    else:
        crons = sequence(arguments.get("expressions")) or [arguments.get("expression")]
        schedule = _fitting("; ".join(str(cron) for cron in crons)) or UNKNOWN
    stated = arguments.get("interval")
    lag = interval_text(stated) if stated and number_of(stated) != 0 else None
    if lag == UNKNOWN:
        return {"schedule": UNKNOWN}
    return {"schedule": schedule, "logical_date_lag": lag}


def events(stated: list[Any], dates: Data) -> Data:
    """Runs at the given times, as far as those lie within the DAG's dates."""
    first, last = dates.get("start_date") or EARLIEST, dates.get("end_date") or LATEST
    moments = set()
    for value in stated:
        moment = moment_of(value)
        if moment is None:
            return {"schedule": UNKNOWN}
        if first <= moment <= last:
            moments.add(moment)
    return {"schedule": None, "triggered_at": sorted(moments)}


def schedule_of(stated: Any) -> str | None:
    """The schedule for a timetable's summary, or for Airflow 2's schedule_interval. None is a manual DAG."""
    encoding = str(mapping(stated).get("__type")).lower()
    if encoding == "relativedelta":
        return interval_text(stated.get("__var", stated))
    if encoding == "cronexpression":
        stated = stated.get("value")
    stated = seconds(stated)
    if not stated:
        return None
    summary = re.sub(r"^(Asset|Dataset) (or|and) ", "", str(stated))
    if summary in OTHER_SUMMARIES:
        return OTHER_SUMMARIES[summary]
    if printed := re.fullmatch(r"relativedelta\((.*)\)", summary):
        return interval_text(dict(re.findall(r"(\w+)=([^,]*)", printed[1])))
    for text in (summary, summary.replace(", ", "; ")):  # Commas part several crons, but "1 day, 6:00:00" has one too.
        with suppress(BadInput):
            return checked("dag", {"schedule": text})["schedule"]
    return UNKNOWN


def interval_text(stated: Any) -> str:
    """A number of seconds, or the parts of a relativedelta, as a plan writes it. Otherwise `unknown`."""
    parts = stated if isinstance(stated, dict) else {"seconds": stated}
    months = length = 0.0
    for name, amount in parts.items():
        if name == "__type" or amount is None or (name == "leapdays" and amount == 0):
            continue
        try:
            if name in MONTHS_IN:
                months += float(amount) * MONTHS_IN[name]
            else:
                length += float(amount) * SECONDS_IN[name]
        except (KeyError, TypeError, ValueError, OverflowError):
            return UNKNOWN
    if not (0 <= months < 1e4 and 0 <= length < 1e9):
        return UNKNOWN
    return _fitting(str(Interval(int(months), length))) or UNKNOWN


def _fitting(schedule: str) -> str | None:
    try:
        return checked("dag", {"schedule": schedule})["schedule"]
    except BadInput:
        return None


def zone_of(stated: Any) -> str | None:
    """Airflow gives a name, a fixed offset in seconds, or either inside Pendulum's `Timezone(...)`."""
    if type(stated) is int:
        hours, rest = divmod(stated, 3600)
        if rest == 0 and hours != 0 and -12 <= hours <= 14:
            return f"Etc/GMT{-hours:+}"  # These names have the opposite sign.
        stated = f"FixedTimezone({stated})"
    try:
        return checked("dag", {"timezone": str(stated)})["timezone"]
    except BadInput:
        return None


def number_of(stated: Any) -> float | None:
    """Uploaded files are loaded with their decimals as text."""
    try:
        return float(stated)
    except (TypeError, ValueError, OverflowError):
        return None


def moment_of(stated: Any) -> datetime | None:
    """Seconds since the epoch, or ISO 8601 text."""
    if isinstance(stated, dict):
        stated = stated.get("__var")
    timestamp = number_of(stated)
    try:
        if timestamp is not None:
            return datetime.fromtimestamp(min(max(timestamp, -1), LATEST.timestamp() + 1), UTC)
        moment = datetime.fromisoformat(stated)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (TypeError, ValueError, OverflowError):
        return None


def dates_of(dag: Data, tasks: list[Data]) -> Data:
    """As Airflow works them out: a DAG runs from the first start among its tasks to the last end."""
    starts = _moments("start_date", [dag, *tasks])
    ends = _moments("end_date", [dag])
    ends_of_tasks = _moments("end_date", tasks)
    if ends or len(ends_of_tasks) == len(tasks):
        ends += ends_of_tasks
    start, end = min(starts, default=None), max(ends, default=None)
    # People write year 1 or 9999 for no limit.
    return {
        "start_date": min(start, LATEST) if start and start >= EARLIEST else None,
        "end_date": max(end, EARLIEST) if end and end <= LATEST else None,
    }


def _moments(name: str, parts: list[Data]) -> list[datetime]:
    found = []
    for part in parts:
        if part.get(name) is not None and (moment := moment_of(part[name])):
            found.append(moment)
    return found


def ask_about_schedules(layer: Layer) -> None:
    unknown, unplaced = [], []
    for ref, data in layer.parts.items():
        if data.get("schedule") == UNKNOWN:
            unknown.append(Place(*ref, "schedule"))
        elif ref[0] == "dag" and _counts_from_its_first_run(data) and not data.get("phase"):
            unplaced.append(Place(*ref, "phase"))
    if unknown:
        how = "A plan cannot express its timetable. The forecast learns it from history, or type in a schedule."
        layer.questions.append(Question("When {} runs", how, unknown, names_its_parts=True))
    if unplaced:
        how = "Without catchup, an interval counts from its first run. Sync while the DAG is running, or type in phase."
        layer.questions.append(Question("Where the interval of {} falls", how, unplaced, names_its_parts=True))


def _counts_from_its_first_run(dag: Data) -> bool:
    schedule = dag.get("schedule")
    if not schedule or cadence(schedule) is None or crons_of(schedule):
        return False
    start = moment_of(dag.get("start_date"))
    return dag.get("catchup") is False and (start is None or start < datetime.now(UTC))
