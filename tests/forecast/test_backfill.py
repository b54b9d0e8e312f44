"""The backfill planner: what it may approve, which dates it counts, and what it tells you to run."""

import shlex
from datetime import date

import pytest

from planner.forecast.backfill import plan_backfill
from planner.forecast.observed import Observed
from planner.forecast.options import BackfillOptions
from planner.forecast.replications import silent
from planner.plan.problems import BadInput
from planner.plan.read import fill_defaults, validate
from planner.serializing import from_json
from tests.helpers import dag, document, task

VERSIONS = pytest.mark.parametrize("version", ["2.10", "3.1"])


def sales(schedule="0 2 * * *", load=None, **fields):
    return dag("sales", task("load", **{"pool": "wh", "duration": "30m"} | (load or {})), schedule=schedule, **fields)


def hourly(duration="10m", **fields):
    return dag("hourly", task("tick", pool="wh", duration=duration), schedule="0 * * * *", **fields)


def planned(*dags, version="3.1", **options):
    stated = {"dag_id": "sales", "from_date": "2026-10-01", "to_date": "2026-12-29", "start": "2027-01-03T08:10"}
    plan = validate(document(*dags, pools={"wh": 4}, version=version, parallelism=64))
    return plan_backfill(
        plan,
        from_json(BackfillOptions, fill_defaults(BackfillOptions, stated | {"replications": 3} | options)),
        Observed(),
        silent,
    )


def refusal(result, cap):
    return next(trial.refusal for trial in result.tried if trial.max_active_runs == cap)


@VERSIONS
def test_a_slot_is_left_for_an_hourly_deadline(version):
    result = planned(sales(), hourly(deadline="15m"), version=version)
    assert (result.runs, result.max_active_runs) == (90, 3)
    assert refusal(result, 4) == "hourly can miss a deadline"
    assert ("from 16 to 3" in result.summary) == (version == "2.10")


def test_airflow_2_keeps_a_cap_that_works():
    result = planned(sales(max_active_runs=2), hourly(deadline="15m"), version="2.10")
    assert (result.max_active_runs, result.first_step) == (2, None)


@VERSIONS
def test_a_run_that_is_late_already_is_not_made_later(version):
    result = planned(sales("0 5 * * *"), hourly("11m", deadline="10m"), version=version)
    assert result.max_active_runs == 3
    assert "hourly, which is late already, can end" in refusal(result, 4)
    assert "hourly" not in [delay.dag_id for delay in result.delays]


@VERSIONS
def test_its_own_runs_keep_within_dagrun_timeout(version):
    result = planned(sales(dagrun_timeout="45m"), hourly(), version=version)
    assert result.max_active_runs == 4
    assert "of its 90 runs can pass dagrun_timeout" in refusal(result, 5)


def test_another_dag_keeps_within_its_dagrun_timeout():
    result = planned(sales(), hourly(dagrun_timeout="15m"))
    assert result.max_active_runs == 3
    assert "hourly has runs that can fail" in refusal(result, 4)


@pytest.mark.parametrize(("deadline", "cap"), [("3h", 12), ("15m", 3)])
def test_a_continuous_dag_is_judged_by_its_real_runs_as_in_a_forecast(deadline, cap):
    stream = dag("stream", task("t", pool="wh", duration="10m"), schedule="@continuous", deadline=deadline)
    result = planned(sales(), stream, to_date="2026-10-12")
    assert result.max_active_runs == cap
    assert "skipped" not in result.summary


def test_a_dag_that_another_starts_keeps_its_deadline():
    parent = dag("parent", task("start", duration=1, waits_for="child"), schedule="0 * * * *")
    child = dag("child", task("t", pool="wh", duration="10m"), deadline="15m")
    assert planned(sales(), parent, child).max_active_runs == 3


@pytest.mark.parametrize(
    ("broken", "why"),
    [
        (sales(dagrun_timeout="20m"), "3 of its 3 runs can pass dagrun_timeout"),
        (sales(load={"failures": [{"error": "*", "rate": 1}]}), "3 of its 3 runs can fail"),
    ],
)
def test_a_backfill_that_cannot_succeed_is_not_approved(broken, why):
    result = planned(broken, to_date="2026-10-03")
    assert (result.summary, result.command) == (f"No setting can work: at max_active_runs 1, {why}", None)


def test_failures_that_no_cap_causes_are_said_and_not_held_against_it():
    result = planned(sales(load={"failures": [{"error": "*", "rate": 0.2}]}), to_date="2026-10-20")
    assert result.max_active_runs == 20
    assert "of its runs to fail" in result.summary


@pytest.mark.parametrize(
    ("schedule", "zone", "first", "last", "runs"),
    [
        ("0 2 * * *", "UTC", "2026-10-01", "2026-10-01", 1),
        ("0 2 * * *", "UTC", date(2026, 10, 1), date(2026, 10, 3), 3),
        ("0 2 * * *", "UTC", "2026-10-01T00:00:00Z", "2026-10-03T00:00:00Z", 2),
        ("0 22 * * 4", "America/Los_Angeles", "2026-10-01", "2026-10-01", 1),
        ("0 2 * * 4", "Asia/Tokyo", "2026-10-01", "2026-10-01", 1),
        ("0 * * * *", "Europe/Berlin", "2026-10-25", "2026-10-25", 25),
        ("6h", "UTC", "2026-10-01", "2026-10-02", 8),
    ],
)
def test_a_date_is_a_whole_day_on_the_dags_clock(schedule, zone, first, last, runs):
    assert planned(sales(schedule, timezone=zone), from_date=first, to_date=last).runs == runs


@pytest.mark.parametrize(("version", "runs", "last"), [("3.1", 3, "2027-01-03"), ("2.10", 2, "2027-01-02")])
def test_dates_that_are_not_due_are_left_out_of_the_count_and_the_command(version, runs, last):
    result = planned(sales(), version=version, from_date="2027-01-01", to_date="2027-01-10")
    assert (result.runs, result.runs_not_due) == (runs, 10 - runs)
    assert f"{last}T02:00:00+00:00" in shlex.split(result.command)
    assert f"leaves out {10 - runs} runs" in result.summary


@pytest.mark.parametrize(
    ("first", "last", "message"),
    [
        ("2027-02-01", "2027-02-03", "is due yet"),
        ("2026-10-02", "2026-10-01", "before the first date"),
        ("2026-10-01", "2026-02-30", "to_date"),
        ("0001-01-01", "2026-10-01", "between 1970 and 2200"),
    ],
)
def test_dates_that_give_no_run_are_refused(first, last, message):
    with pytest.raises(BadInput, match=message):
        planned(sales(), from_date=first, to_date=last)


@pytest.mark.parametrize(
    ("version", "options", "words"),
    [
        ("3.1", {}, "--reprocess-behavior completed"),
        ("3.1", {"reprocess_behavior": "failed"}, "--reprocess-behavior failed"),
        ("2.10", {}, "--reset-dagruns --yes -- sales"),
        ("2.10", {"reprocess_behavior": "failed"}, "--rerun-failed-tasks -- sales"),
    ],
)
def test_the_command_runs_dates_that_have_run_before(version, options, words):
    assert words in planned(sales(), version=version, to_date="2026-10-02", **options).command


def test_a_backfill_keeps_to_the_dags_dates_and_to_the_phase_of_its_interval():
    result = planned(sales("36h", phase="2026-11-01T05:00Z", start_date="2026-11-01", end_date="2026-11-05"))
    assert result.runs == 4
    assert "--from-date 2026-11-01T05:00:00+00:00 --to-date 2026-11-05T17:00:00+00:00" in result.command
    with pytest.raises(BadInput, match="after the DAG's end date"):
        planned(sales(end_date="2026-09-01"))


def test_depends_on_past_gets_a_cap_of_one_and_a_command_that_airflow_accepts():
    result = planned(sales(load={"depends_on_past": True}), to_date="2026-10-10", reprocess_behavior="none")
    assert result.max_active_runs == 1
    assert "one at a time" in result.summary
    assert "--reprocess-behavior failed" in result.command


@pytest.mark.parametrize(
    ("dates", "problem"),
    [({"start_date": "2026-11-01"}, "before its start date"), ({"start_date": "2026-09-01"}, None)],
)
def test_runs_that_wait_for_dates_that_the_other_dag_lacks(dates, problem):
    up = dag("up", task("t", duration="1m"), schedule="0 2 * * *", **dates)
    result = planned(sales(load={"waits_for": "up", "sensor": "reschedule", "execution_delta": 0}), up)
    assert (result.max_active_runs is None) == bool(problem)
    assert (problem or "Backfill 90 runs") in result.summary
