"""Schedules, dates and deadlines from serialized rows and from the API."""

import json

import pytest

from planner.limits.build import build
from planner.plan.write import to_document
from tests.sources.reading import imported, unknowns
from tests.sources.test_live import read
from tests.stand_in import StandIn, serving

JANUARY = 1767225600.0  # The start of 2026.


def timetable(name, **arguments):
    return {"__type": f"airflow.timetables.any.{name}", "__var": arguments}


def row(version=3, task=None, **fields):
    tasks = [{"__var": {"task_id": "train", **(task or {})}}]
    return json.dumps(
        [{"dag_id": "healthy", "data": {"__version": version, "dag": {"dag_id": "healthy", "tasks": tasks, **fields}}}]
    )


def only_dag(merged):
    return to_document(merged.plan)["dags"][0]


@pytest.fixture(scope="module")
def sync():
    with serving(StandIn()) as airflow:
        airflow.body("/dags")["dags"] = [{"dag_id": "healthy"}]
        airflow.instances[:] = []
        details = airflow.body("/dags/healthy/details")
        recorded = {name: value for name, value in details.items() if not name.startswith("next_dagrun")}

        def read_with(summary, due, since=None, **changes):
            details.clear()
            details.update(recorded, timetable_summary=summary, next_dagrun_run_after=due)
            details.update(next_dagrun_data_interval_start=since or due, **changes)
            return read(airflow)

        yield read_with


TOKYO = timetable("CronTriggerTimetable", expression="0 6 * * *", timezone="Asia/Tokyo", interval=0.0)
EVENTS = timetable("EventsTimetable", event_dates=[f"202{year}-06-01 09:00:00+09:00" for year in (5, 6, 7)])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            row(timetable=timetable("AssetAndTimeSchedule", timetable=TOKYO)),
            {"schedule": "0 6 * * *", "timezone": "Asia/Tokyo"},
        ),
        (row(1, timetable=TOKYO), {"schedule": "0 6 * * *", "data_intervals": False}),
        (
            row(
                timetable=timetable(
                    "MultipleCronTriggerTimetable", expressions=["@midnight", "5 4 * * *"], timezone=20700
                )
            ),
            {"schedule": "@midnight; 5 4 * * *", "timezone": "+05:45"},
        ),
        (row(timetable=timetable("DeltaDataIntervalTimetable", delta={"months": 3})), {"data_intervals": True}),
        (row(1, schedule_interval={"__type": "relativedelta", "__var": {"years": 1}}), {"schedule": "1y"}),
        (row(timetable=timetable("DeltaTriggerTimetable", delta=60, interval=90)), {"logical_date_lag": "1m30s"}),
        (row(timetable=timetable("DeltaTriggerTimetable", delta={"months": 1, "day": 31})), {"schedule": "unknown"}),
        (row(timetable=TOKYO | {"__type": "acme.CronTriggerTimetable"}), {"schedule": "unknown"}),
        (row(timetable=EVENTS, start_date=JANUARY), {"triggered_at": ["2026-06-01T00:00:00Z", "2027-06-01T00:00:00Z"]}),
        (row(task={"start_date": JANUARY}, start_date=JANUARY + 60), {"start_date": "2026-01-01T00:00:00Z"}),
        (row(start_date=-6e10, end_date=2.5e11), {"start_date": None, "end_date": None}),
    ],
)
def test_rows(content, expected):
    dag = only_dag(imported(content))
    assert {name: dag.get(name) for name in expected} == expected


def alert(reference, seconds):
    return {"__type": "deadline_alert", "__var": {"reference": {"reference_type": reference}, "interval": seconds}}


def test_the_tightest_deadline_alert_counts_from_when_a_run_is_due_unless_one_is_typed():
    hourly = timetable("CronDataIntervalTimetable", expression="0 * * * *")
    content = row(
        timetable=hourly, deadline=[alert("DagRunLogicalDateDeadline", 4200.0), alert("DagRunQueuedAtDeadline", 900)]
    )
    assert only_dag(imported(content))["deadline"] == 600
    assert only_dag(imported(content, onto={"dags": [{"dag_id": "healthy", "deadline": 50}]}))["deadline"] == 50


@pytest.mark.parametrize("stated", ["01a2e160-9797-7f20-870b-f5da6faee62f", alert("AverageRuntimeDeadline", 60)])
def test_a_deadline_that_cannot_be_read_is_asked_for(stated):
    merged = imported(row(deadline=[stated]))
    assert "deadline" not in only_dag(merged)
    assert "The deadline of healthy" in unknowns(merged)


def test_an_sla_gives_a_deadline():
    assert build(imported(row(1, task={"sla": 1800.0})).plan).dags[0].deadline == 1800


@pytest.mark.parametrize(
    ("summary", "first", "later"),
    [
        ("1 day, 12:00:00", "2027-01-03T16:27:52.4Z", "2027-01-06T16:27:52.4Z"),
        ("relativedelta(months=+2)", "2027-01-03T16:27:52Z", "2027-07-03T16:27:52Z"),
    ],
)
def test_a_phase_stays_as_the_next_run_moves_on(sync, summary, first, later):
    before, after = (only_dag(imported(live=sync(summary, due))) for due in (first, later))
    assert before == after
    assert before["phase"].endswith("27:52Z")


def test_a_next_run_that_each_parse_moves_is_no_phase(sync):
    live = sync("6:00:00", "2027-01-03T16:27:52.004Z", last_parsed_time="2027-01-03T16:27:52Z", catchup=False)
    merged = imported(live=live)
    assert "phase" not in only_dag(merged)
    assert "Where the interval of healthy falls" in unknowns(merged)


@pytest.mark.parametrize(
    ("arguments", "details", "expected"),
    [
        (("@once", None), {}, {"has_run": True}),
        (("Asset and 0 6 * * 1,3, 5 7 * * *", "2027-01-04T06:00:00Z"), {}, {"schedule": "0 6 * * 1,3; 5 7 * * *"}),
        (("0 6 * * 1-5", "2027-01-04T06:00:00Z", "2027-01-01T06:00:00Z"), {}, {"data_intervals": True}),
        (("0 6 * * 1-5", "2027-01-04T06:00:00Z", "2027-01-04T03:00:00Z"), {}, {"logical_date_lag": "3h"}),
        (("0 9-17 * * *", "2027-01-04T15:00:00Z"), {"start_date": "2026-01-01T05:00:00Z"}, {"timezone": "Etc/GMT+5"}),
        (("0 * * * *", "2027-01-04T15:30:00Z"), {}, {"timezone": "Asia/Kolkata"}),
    ],
)
def test_the_api(sync, arguments, details, expected):
    dag = only_dag(imported(live=sync(*arguments, **details)))
    assert {name: dag.get(name) for name in expected} == expected


def test_a_sync_keeps_the_events_that_rows_gave(sync):
    dag = only_dag(imported(row(timetable=EVENTS), live=sync("3 events", "2027-06-01T00:00:00Z")))
    assert (dag.get("schedule"), len(dag["triggered_at"])) == (None, 3)
