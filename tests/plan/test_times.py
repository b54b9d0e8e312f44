"""Schedules, zones and dates in a plan, and the runs that they make."""

from datetime import UTC, date, datetime, timedelta

import pytest

from planner.limits.build import build
from planner.limits.timetable import next_run, runs_between
from planner.plan.problems import BadInput
from planner.plan.read import validate
from planner.plan.schedule import cadence, most_ticks_within
from planner.plan.write import to_document
from tests.helpers import dag, document, task

HOUR, DAY = 3600, 86400


def plan_of(version="3.4", **fields):
    return validate(document(dag("d", task("t"), **fields), version=version))


def arrivals_of(**fields):
    return build(plan_of(**fields)).dags[0].arrivals


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def shown(times):
    return [f"{datetime.fromtimestamp(time, UTC):%m-%d %H:%M}" for time in times]


@pytest.mark.parametrize(
    ("field", "written", "stored"),
    [
        ("schedule", "0 6 * * *;@Daily ; 0 6 * * *", "0 6 * * *; @daily"),
        ("schedule", "@midnight", "@midnight"),
        ("schedule", "@annually", "@annually"),
        ("schedule", "1 month", "1mo"),
        ("schedule", "P1Y2M3D", "1y2mo3d"),
        ("schedule", "14mo 90m", "1y2mo1h30m"),
        ("schedule", "PT5M", "5m"),
        ("schedule", "5m", "5m"),
        ("timezone", "japan", "Japan"),
        ("timezone", "Timezone('CET')", "CET"),
        ("timezone", 'FixedTimezone(-8100, name="-02:15")', "-02:15"),
        ("timezone", "UTC+9", "+09:00"),
        ("timezone", 19800, "+05:30"),
        ("timezone", "+00:00", "UTC"),
        ("start_date", date(2027, 3, 1), "2027-03-01"),
        ("end_date", "2027-03-01", "2027-03-01"),
        ("end_date", "2027-03-01T09:00+09:00", "2027-03-01T00:00:00Z"),
    ],
)
def test_spellings(field, written, stored):
    for value in (written, stored):
        assert to_document(plan_of(**{field: value}))["dags"][0].get(field, "UTC") == stored


@pytest.mark.parametrize(
    ("field", "written", "message"),
    [
        ("schedule", "0 6 * * *; 30m", "'30m' is not a schedule"),
        ("schedule", "0 6 * * *;", "is not a schedule"),
        ("schedule", "R 6 * * *", "random times"),
        ("schedule", "11y", "10 years"),
        ("schedule", "1mo -3d", "10 years"),
        ("schedule", "nan", "10 years"),
        ("timezone", 600, "is not a time zone"),
        ("timezone", "+25:00", "is not a time zone"),
        ("start_date", "2027-02-30", "is not a date"),
        ("end_date", "9999-01-01", "between 1970 and 2200"),
        ("logical_date_lag", "@daily", "is not an interval"),
    ],
)
def test_bad_values(field, written, message):
    with pytest.raises(BadInput, match=message):
        plan_of(**{field: written})


@pytest.mark.parametrize(
    ("schedule", "seconds", "runs", "mean_gap"),
    [
        ("0 6 * * *; 10 6,18 * * *", HOUR, 2, DAY / 3),
        ("0 6 * * 1-5; 5 6 * * 6", HOUR, 1, 7 * DAY / 6),
        ("0 23 * * 0; 0 1 * * 1", 3 * HOUR, 2, 3.5 * DAY),
        ("0 6 1 * *; 0 7 * * *", 2 * HOUR, 2, 0.968 * DAY),
        ("* 6 1-15 * *; 0 12 * * *", 600, 10, DAY / 30.6),
        ("1mo", 28 * DAY, 1, 30.44 * DAY),
        ("1mo", 29 * DAY, 2, 30.44 * DAY),
    ],
)
def test_overlap_and_mean_gap(schedule, seconds, runs, mean_gap):
    assert most_ticks_within(schedule, seconds) == runs
    assert cadence(schedule).mean_gap == pytest.approx(mean_gap, rel=0.01)


@pytest.mark.parametrize(
    ("fields", "due", "logical_dates"),
    [
        ({"schedule": "0 6 2 * *; 0 7 1 * *", "timezone": "+05:30"}, ["03-01 01:30", "03-02 00:30"], None),
        ({"schedule": "36h", "phase": "2020-01-02T05:00Z"}, ["03-02 05:00", "03-03 17:00"], None),
        ({"schedule": "1mo", "phase": "2026-11-03T08:00Z", "version": "2.11"}, ["03-03 08:00"], ["02-03 08:00"]),
        ({"schedule": "0 6 * * 1", "data_intervals": True}, ["03-01 06:00"], ["02-22 06:00"]),
        ({"schedule": "@monthly", "logical_date_lag": "1mo", "version": "2.11"}, ["03-01 00:00"], ["02-01 00:00"]),
        ({"schedule": "@daily", "timezone": "Japan", "start_date": "2027-03-04"}, ["03-03 15:00"], None),
        ({"schedule": "0 6 * * *", "end_date": "2027-03-01"}, ["03-01 06:00"], None),
        ({"schedule": "@daily", "end_date": "2027-02-28", "version": "2.11"}, ["03-01 00:00"], ["02-28 00:00"]),
        ({"schedule": "2d", "start_date": "2027-03-01T07:00Z", "version": "2.11"}, ["03-03 07:00"], ["03-01 07:00"]),
        ({"schedule": "@once", "start_date": "2027-03-02"}, ["03-02 00:00"], None),
        ({"schedule": "@once", "start_date": "2027-01-02"}, ["03-01 00:00"], ["01-02 00:00"]),
        ({"schedule": "@once", "has_run": True}, [], None),
        ({"schedule": "* * * * *", "end_date": "2027-01-01"}, [], None),
    ],
)
def test_runs_in_the_first_days_of_march(fields, due, logical_dates):
    arrivals = arrivals_of(**fields)
    runs = runs_between(arrivals, at("2027-03-01"), at("2027-03-04"))
    assert shown(runs.due) == due
    assert shown(runs.logical_dates) == (logical_dates or due)
    assert next_run(arrivals, at("2027-03-01")) == (runs.due[0] if due else None)


def test_a_monthly_run_on_the_31st_moves_to_the_28th_for_good():
    runs = runs_between(arrivals_of(schedule="1mo", phase="2026-12-31T00:00Z"), at("2027-01-01"), at("2027-04-01"))
    assert shown(runs.due) == ["01-31 00:00", "02-28 00:00", "03-28 00:00"]


def test_a_tick_that_the_clocks_skip_moves_forward_past_the_next():
    arrivals = arrivals_of(schedule="15,45 2 * * *", timezone="Europe/Berlin")
    assert shown(runs_between(arrivals, at("2027-03-28"), at("2027-03-29")).due) == ["03-28 01:15"]


@pytest.mark.parametrize(
    ("fields", "has_ended"),
    [({}, True), ({"version": "2.11"}, False), ({"triggered_at": ["2199-01-01T00:00Z"]}, False)],
)
def test_a_dag_has_ended_once_its_last_run_was_due(fields, has_ended):
    yesterday = datetime.now(UTC) - timedelta(days=1)
    assert arrivals_of(schedule="@monthly", end_date=yesterday, **fields).has_ended is has_ended
