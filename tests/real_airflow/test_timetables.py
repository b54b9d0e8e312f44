"""Each DAG's run times and logical dates, as Slotwise reads them, against its own timetable's."""

import json
import shutil
import subprocess
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pytest

from planner.limits.arrivals import Origin
from planner.limits.build import build
from planner.limits.timetable import next_run, runs_between
from planner.plan.zones import zone_named
from planner.sources.airflow.client import Credentials, connect
from planner.sources.airflow.deployment import read_deployment
from tests.real_airflow.cluster import PASSWORD, USER, Cluster
from tests.real_airflow.environments import NEWEST
from tests.sources.reading import imported

pytestmark = pytest.mark.airflow

FILES = Path(__file__).parent / "timetables"
DAY = 86400
NOT_UNDERSTOOD = {"example_workday_timetable", "tt_fridays"}
# The API does not list more than two events.
NOT_UNDERSTOOD_LIVE = NOT_UNDERSTOOD | {"tt_events"}
# Airflow 2 loses or misdates runs of these when the clocks change. Slotwise gives them as Airflow 3.4 does.
MISTAKES_OF_AIRFLOW_2 = {"tt_every_hour_on_monday", "tt_around_the_change", "tt_in_the_change"}


@dataclass
class Readings:
    is_3: bool
    after: float
    expected: dict
    windows: dict
    from_rows: dict
    from_live: dict
    live: object


def dags_in(merged):
    return {dag.dag_id: dag for dag in build(merged.plan).dags}


def offset(timezone, time):
    return datetime.fromtimestamp(time, zone_named(timezone)).utcoffset()


def around_clock_changes(timezone):
    start = datetime(datetime.now(UTC).year + 1, 1, 1, tzinfo=UTC).timestamp()
    days = [start + day * DAY for day in range(365)]
    return [(day - 3 * DAY, day + 4 * DAY) for day in days if offset(timezone, day) != offset(timezone, day + DAY)]


@pytest.fixture(scope="module", params=["2.11.2", NEWEST])
def readings(request, tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    airflow = Cluster(request.param, home)
    airflow.env["AIRFLOW__CORE__LOAD_EXAMPLES"] = "True"
    shutil.copy(FILES / "dags.py", airflow.dags)
    airflow.parse()
    from_rows = dags_in(imported(airflow.serialized_rows()))
    windows = {
        name: around_clock_changes(dag.arrivals.timezone) for name, dag in from_rows.items() if dag.arrivals.crons
    }
    command = [airflow.python, FILES / "next_runs.py", home / "runs.json", json.dumps(windows)]
    subprocess.run(command, env=airflow.env, check=True)
    answer = json.loads((home / "runs.json").read_text())
    with airflow.serving(), connect(airflow.url, Credentials(username=USER, password=PASSWORD)) as client:
        live = read_deployment(client, None, lambda *_: None)
    from_live = dags_in(imported(live=live))
    return Readings(airflow.is_3, answer["after"], answer["dags"], windows, from_rows, from_live, live)


def next_ten(arrivals, after):
    found = []
    while len(found) < 10 and (due := next_run(arrivals, after)) is not None:
        dates = runs_between(arrivals, due, due + 1).logical_dates.tolist()
        found.append([due, dates[0] if dates else due])  # An event is its own logical date.
        after = due + 1
    return found


def agree(ours, theirs):
    if len(ours) != len(theirs):
        return False
    for (due, logical_date), (their_due, their_date) in zip(ours, theirs, strict=True):
        # A partitioned run has no logical date.
        if abs(due - their_due) >= 1 or (their_date is not None and abs(logical_date - their_date) >= 1):
            return False
    return True


def compare(dags, readings, unsure=()):
    """The names of the DAGs by what became of them."""
    found = {"right": set(), "wrong": set(), "unknown": set(), "unplaced": set()}
    for name, expected in readings.expected.items():
        arrivals = dags[name].arrivals
        if arrivals.origin is Origin.UNKNOWN:
            outcome = "unknown"
        elif name in unsure or (arrivals.cadence and not arrivals.crons and arrivals.phase is None):
            outcome = "unplaced"
        elif expected["timetable"] == "ContinuousTimetable":
            outcome = "right" if arrivals.origin is Origin.CONTINUOUS else "wrong"
        else:
            ours = next_ten(arrivals, readings.after)
            if arrivals.origin is Origin.ONCE:  # One that is overdue is due at once, which Airflow dates in the past.
                ours = [run for run in ours[:1] if run[0] > readings.after]
            outcome = "right" if agree(ours, expected["next"]) else "wrong"
        found[outcome].add(name)
    print({outcome: len(names) for outcome, names in found.items()}, sorted(found["unplaced"]))
    return found


def counts_from_its_first_run(name, readings):
    """Its times depend on when it is switched on, and this Airflow has no scheduler."""
    arrivals = readings.from_rows[name].arrivals
    is_by_months = "mo" in arrivals.schedule
    return not arrivals.catchup and (readings.expected[name]["timetable"] == "DeltaTriggerTimetable" or is_by_months)


def test_the_next_ten_runs_from_rows(readings):
    found = compare(readings.from_rows, readings)
    assert found["wrong"] == set()
    assert found["unknown"] == NOT_UNDERSTOOD
    assert [name for name in found["unplaced"] if not counts_from_its_first_run(name, readings)] == []
    assert len(found["right"]) > 90


def test_the_next_ten_runs_from_the_api(readings):
    doubts = readings.live.zone_doubts
    unsure = {place.key for place in doubts.unknown if readings.expected[place.key]["next"]}
    for place in doubts.only_offsets:
        timezone = readings.from_rows[place.key].arrivals.timezone
        times = [readings.after - 8 * DAY, *(due for due, _ in readings.expected[place.key]["next"])]
        if len({offset(timezone, time) for time in times}) > 1:
            unsure.add(place.key)
    found = compare(readings.from_live, readings, unsure)
    assert found["wrong"] == set()
    assert found["unknown"] == NOT_UNDERSTOOD_LIVE
    assert [name for name in found["unplaced"] - unsure if not counts_from_its_first_run(name, readings)] == []
    assert len(found["right"]) > 85


def test_runs_around_each_change_of_the_clocks(readings):
    wrong, compared = set(), 0
    for name, windows in readings.windows.items():
        for (start, end), expected in zip(windows, readings.expected[name]["windows"], strict=True):
            runs = runs_between(readings.from_rows[name].arrivals, start, end)
            compared += 1
            if not agree(list(zip(runs.due, runs.logical_dates, strict=True)), expected):
                wrong.add(name)
    assert wrong == (set() if readings.is_3 else MISTAKES_OF_AIRFLOW_2)
    assert compared > 20


def test_a_deadline_is_read(readings):
    source = readings.from_live if readings.is_3 else readings.from_rows
    assert source["tt_deadline"].deadline == 45 * 60
