"""A run that does not succeed in time has missed, and a deadline with no run is not judged."""

import pytest

from planner.forecast.options import PlanChange
from planner.forecast.replications import silent
from planner.forecast.scenario import compare
from planner.plan.problems import BadInput
from tests.forecast.test_questions import SIMULATOR, advice
from tests.forecast.test_simulation import ONCE, forecast, minutes, plan_of
from tests.helpers import dag

ALWAYS_FAILS = [{"error": "KeyError", "rate": 1}]
MONTHLY = dag("closing", minutes("t", 5, pool="p"), schedule="0 4 20 * *", deadline="1h")
DAILY = dag("daily", minutes("t", 5), deadline="1h", **ONCE)


@pytest.mark.parametrize(
    ("outcome", "task_fields", "dag_fields"),
    [
        ("failed", {"failures": ALWAYS_FAILS}, {}),
        ("failed", {"queue": "nobody"}, {}),
        ("timed_out", {}, {"dagrun_timeout": "2m"}),
        ("unfinished", {"pool_slots": 9}, {}),
        ("never_started", {}, {"max_active_runs": 0, "catchup": True}),
    ],
)
def test_a_run_that_does_not_succeed_has_missed(outcome, task_fields, dag_fields):
    doomed = dag("d", minutes("t", 5, pool="p", **task_fields), deadline="6h", **ONCE, **dag_fields)
    result = forecast(doomed, pools={"p": 8})
    assert (getattr(result.dags[0], outcome), result.dags[0].miss_chance, result.ok) == (1, 1, False)
    assert "1 deadline is missed every time" in result.summary
    answer = advice(plan_of(doomed, pools={"p": 8}))
    assert (answer.goal_met, answer.could_shrink) == (False, [])
    assert answer.now == "a 100% chance of missing a deadline"


def test_a_skipped_run_has_missed():
    slow = dag("d", minutes("t", 130), schedule="@hourly", max_active_runs=1, catchup=False, deadline="1d")
    (row,) = forecast(slow).dags
    assert row.skipped > 10
    assert row.miss_chance == pytest.approx(row.skipped / row.runs, abs=0.001)


def test_a_deadline_with_no_run_has_no_chance_and_says_when_to_look():
    result = forecast(MONTHLY, DAILY, pools={"p": 8})
    assert {row.dag_id: row.miss_chance for row in result.dags} == {"closing": None, "daily": 0}
    assert "the deadline of closing is not checked" in result.summary.lower()
    assert result.deadlines_without_runs[0].next_run == "2027-01-20T04:00:00+00:00"
    assert not forecast(MONTHLY, pools={"p": 8}).ok


def test_advice_does_not_pass_a_deadline_with_no_run():
    answer = advice(plan_of(MONTHLY, DAILY, pools={"p": 8}))
    assert not answer.goal_met
    assert answer.summary.endswith("The deadline of closing is not checked, because it has no run in this period")
    with pytest.raises(BadInput, match=r"No run of closing is due.*2027-01-20"):
        advice(plan_of(MONTHLY, DAILY, pools={"p": 8}), dag_id="closing")
    assert advice(plan_of(MONTHLY | {"paused": True}, DAILY, pools={"p": 8})).goal_met


def test_a_scenario_that_changes_no_wait_still_names_the_deadline_that_it_breaks():
    change = PlanChange(kind="task", name="daily/t", field="failures", value=ALWAYS_FAILS)
    result = compare(plan_of(DAILY), [change], SIMULATOR, silent)
    assert "The chance that daily misses its deadline goes from 0% to 100%" in result.summary
    assert not result.ok


@pytest.mark.parametrize(("version", "retries", "failed"), [("3.1", 0, 1), ("3.1", 1, 0), ("2.11", 0, 0)])
def test_a_task_that_is_queued_past_its_token_fails(version, retries, failed):
    pair = dag("d", minutes("t", 8, map_count=2, retries=retries), deadline="1h", **ONCE)
    settings = {"version": version, "task_token_lifetime": "5m", "task_queued_timeout": "1h"}
    result = forecast(pair, workers=[{"name": "w", "concurrency": 1}], **settings)
    assert (result.dags[0].failed, result.dags[0].miss_chance) == (failed, failed)
    assert ("task_token_lifetime" in result.summary) == (version == "3.1")


@pytest.mark.parametrize(
    ("task_fields", "dag_fields", "settings", "blamed"),
    [
        ({"max_active_tis_per_dagrun": 3}, {}, {}, "max_active_tis_per_dagrun of d/t"),
        ({"max_active_tis_per_dag": 3}, {}, {}, "max_active_tis_per_dag of d/t"),
        ({"max_active_tis_per_dag": 9, "max_active_tis_per_dagrun": 3}, {}, {}, "max_active_tis_per_dagrun of d/t"),
        ({}, {"max_active_tasks": 3}, {}, "max_active_tasks of d"),
        ({}, {"max_active_tasks": 3}, {"version": "2.11"}, "max_active_tasks of d"),
        ({"pool": "p"}, {}, {}, "pool p"),
        ({}, {}, {"parallelism": 3}, "parallelism"),
    ],
)
def test_a_wait_is_blamed_on_its_cap_even_when_tasks_are_shorter_than_a_loop(task_fields, dag_fields, settings, blamed):
    fan = dag("d", minutes("t", 0.05, map_count=90, **task_fields), **ONCE, **dag_fields)
    first = forecast(fan, pools={"p": 3}, scheduler_delay=10, **settings).waits[0].owed_to[0]
    assert (first.limit, first.share > 0.9) == (blamed, True)


@pytest.mark.parametrize(
    "backfill", [{"max_active_runs": 2_000_000_000}, {"runs": 2_000_000_000}, {"runs": 10**9, "max_active_runs": 0}]
)
def test_a_backfill_of_too_many_runs_is_refused(backfill):
    with pytest.raises(BadInput, match=r"The backfill of daily makes .* runs; the limit is 3,000,000"):
        forecast(DAILY, backfills=[{"dag_id": "daily", **backfill}])


def test_the_largest_caps_cost_nothing_if_the_work_is_small():
    most = 2**31 - 1
    roomy = DAILY | {"max_active_runs": most, "max_active_tasks": most}
    result = forecast(
        roomy,
        backfills=[{"dag_id": "daily", "runs": 3, "max_active_runs": most}],
        workers=[{"name": "w", "concurrency": most, "replicas": most}],
        parallelism=most,
    )
    assert (result.dags[0].runs, result.ok) == (4, True)
