"""Tiny scenarios whose timelines can be worked out by hand."""

import os
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from planner.forecast.observed import observe
from planner.forecast.simulation import Simulator
from planner.forecast.traces import first_replication
from planner.limits.ticks import ticks_between
from planner.plan.problems import BadInput
from planner.plan.read import validate
from tests.helpers import DATA, dag, document, task

START = datetime(2027, 1, 4, tzinfo=UTC).timestamp()
ONCE = {"schedule": "@daily"}


def plan_of(*dags, **fields):
    return validate(document(*dags, **{"scheduler_delay": 0.01, "start_delay": 0} | fields))


def forecast(*dags, days=1, **fields):
    return Simulator(START, days, 3, 1).forecast(plan_of(*dags, **fields)).result


def starts(*dags, days=1, column="started_at", **fields):
    """For each task, the minutes at which its attempts start."""
    found = {}
    for row in first_replication(Simulator(START, days, 1, 1).tables(plan_of(*dags, **fields)), 1).to_dicts():
        found.setdefault(row["task_id"], []).append(row[column] and round((row[column] - START) / 60))
    return {name: sorted(minutes, key=lambda minute: minute or 0) for name, minutes in found.items()}


def minutes(name, length, *upstream, **fields):
    return task(name, *upstream, duration=60 * length, **fields)


def test_task_order_priority_and_weights():
    tasks = (
        minutes("low", 10, pool="p"),
        minutes("first", 10, pool="p"),
        minutes("then", 5, "first", pool="p", priority_weight=5),
    )
    assert starts(dag("d", *tasks, **ONCE), pools={"p": 1}) == {"first": [0], "then": [10], "low": [15]}


def test_light_tasks_overtake_a_heavy_one():
    tasks = minutes("long", 3, pool="p"), minutes("light", 2, pool="p", map_count=4), minutes("wait", 1)
    heavy = minutes("heavy", 1, "wait", pool="p", pool_slots=2, priority_weight=99)
    assert starts(dag("d", *tasks, heavy, **ONCE), pools={"p": 2})["heavy"] == [6]


@pytest.mark.parametrize(("version", "expected"), [("2.11", [0, 0, 10, 10]), ("3.1", [0, 0, 0, 0])])
def test_max_active_tasks_by_version(version, expected):
    two_runs = dag("d", minutes("t", 10, map_count=2), max_active_tasks=2, triggered_at=["2027-01-04T00:00:00Z"] * 2)
    assert starts(two_runs, version=version)["t"] == expected


@pytest.mark.parametrize(("catchup", "expected"), [(True, [0, 130, 260, 390]), (False, [0, 130, 260])])
def test_missed_ticks(catchup, expected):
    slow = dag("d", minutes("t", 130), schedule="@hourly", max_active_runs=1, catchup=catchup)
    assert starts(slow, days=4 / 24)["t"] == expected


@pytest.mark.parametrize(("version", "expected"), [("2.11", [0, 10, 20, 30]), ("3.1", [0, 0, 0, 10])])
def test_a_backfills_cap(version, expected):
    backfills = [{"dag_id": "d", "runs": 3, "max_active_runs": 2}]
    assert (
        starts(dag("d", minutes("t", 10), max_active_runs=1, **ONCE), version=version, backfills=backfills)["t"]
        == expected
    )


def test_trigger_rules():
    failing = minutes("bad", 1, failures=[{"error": "E", "rate": 1}])
    children = [
        minutes(rule, 1, "bad", "good", trigger_rule=rule)
        for rule in ("all_success", "all_done", "one_failed", "one_success")
    ]
    found = starts(dag("d", failing, minutes("good", 5), *children, **ONCE))
    assert found == {"bad": [0], "good": [0], "all_done": [5], "one_failed": [1], "one_success": [5]}


def test_a_queue_is_first_in_first_out_whatever_the_priority():
    tasks = (
        minutes("a", 5, priority_weight=9),
        minutes("b", 3),
        minutes("pod", 1, executor="LocalExecutor"),
        minutes("urgent", 1, "pod", priority_weight=5),
    )
    found = starts(
        dag("d", *tasks, **ONCE),
        workers=[{"name": "w", "concurrency": 1}],
        executors=["CeleryExecutor", "LocalExecutor"],
    )
    assert (found["b"], found["urgent"]) == ([5], [8])


def test_a_group_takes_its_queues_in_turn():
    tasks = minutes("a", 1, queue="a", map_count=3, priority_weight=2), minutes("b", 1, queue="b", map_count=2)
    found = starts(dag("d", *tasks, **ONCE), workers=[{"name": "w", "queues": ["a", "b"], "concurrency": 1}])
    assert found == {"a": [0, 2, 4], "b": [1, 3]}


def test_a_group_scales_up_after_its_start_up_time_and_down_again():
    workers = [{"name": "w", "concurrency": 1, "replicas": 0, "max_replicas": 2, "startup": "2m"}]
    assert starts(dag("d", minutes("t", 3, map_count=3), schedule="0 0,12 * * *"), workers=workers)["t"] == [
        2,
        2,
        5,
        722,
        722,
        725,
    ]


@pytest.mark.parametrize(
    ("mode", "counts_deferred", "other_starts"),
    [("poke", False, 30), ("reschedule", False, 0), ("deferred", False, 0), ("deferred", True, 30)],
)
def test_what_each_sensor_mode_holds(mode, counts_deferred, other_starts):
    plan = document(
        dag("d", minutes("wait", 30, pool="p", sensor=mode, priority_weight=9), minutes("other", 1, pool="p"), **ONCE)
    )
    plan["pools"] = [{"name": "p", "slots": 1, "include_deferred": counts_deferred}]
    rows = first_replication(Simulator(START, 1, 1, 1).tables(validate(plan)), 1).sort("started_at").to_dicts()
    assert (rows[1]["started_at"] - START) / 60 == pytest.approx(other_starts, abs=0.2)
    assert (rows[0]["ended_at"] - START) / 60 == pytest.approx(30.6, abs=0.7)


def test_waiting_for_another_dag_or_starting_it():
    waiter = dag(
        "d",
        task("wait", waits_for="e/t"),
        task("start", "wait", waits_for="child"),
        minutes("after", 1, "start"),
        **ONCE,
    )
    found = starts(waiter, dag("e", minutes("t", 4.5), schedule="20 0 * * *"), dag("child", minutes("work", 2.5)))
    assert (found["work"], found["after"]) == ([25], [28])


@pytest.mark.parametrize(("style", "retries_at", "other_at"), [("airflow", [0, 6, 12], 1), ("in-task", [0], 13)])
def test_only_an_airflow_retry_frees_its_slots(style, retries_at, other_at):
    failing = {
        "failures": [{"status": 503, "rate": 1}],
        "retries": 9,
        "retry_on": [{"status": "5xx", "max_attempts": 3}],
    }
    tasks = minutes("t", 1, pool="p", priority_weight=9, retry_style=style, **failing), minutes("other", 1, pool="p")
    assert starts(dag("d", *tasks, **ONCE), pools={"p": 1}) == {"t": retries_at, "other": [other_at]}


@pytest.mark.parametrize(("scope", "ends"), [("global", [9, 19]), ("process", [9, 9])])
def test_a_token_bucket_slows_its_users(scope, ends):
    api = {"name": "api", "rate_limit": {"burst": 60, "per_second": 1, "scope": scope}}
    user = minutes("t", 1, map_count=2, uses=[{"name": "api", "requests": 600}])
    assert starts(dag("d", user, **ONCE), column="ended_at", dependencies=[api])["t"] == ends


def test_a_task_with_no_worker_is_requeued_twice_and_fails():
    unserved = dag("d", minutes("t", 1, queue="nobody"), minutes("tidy", 1, "t", trigger_rule="all_done"), **ONCE)
    assert 30 <= starts(unserved)["tidy"][0] <= 36
    result = forecast(unserved)
    assert (result.requeues, result.never_started) == (9, 3)


def test_work_that_never_starts_stays_in_the_statistics():
    result = forecast(dag("d", minutes("t", 1, pool="p", pool_slots=2, map_count=5), **ONCE), pools={"p": 1})
    (wait,) = result.waits
    assert (wait.never_started, round(wait.mean_s), result.dags[0].unfinished) == (15, 86400, 1)


@pytest.mark.parametrize("timeout", [None, "1h"])
def test_a_deadlock_is_reported_with_its_cause_unless_a_timeout_breaks_it(timeout):
    waiter = dag("d", task("wait", pool="p", waits_for="e/t"), dagrun_timeout=timeout, **ONCE)
    result = forecast(waiter, dag("e", minutes("t", 1, pool="p"), schedule="5 0 * * *"), pools={"p": 1})
    assert [own.cause for own in result.deadlocks] == (
        [] if timeout else ["d/wait holds pool p while it waits, so e/t can never start."]
    )


def test_each_wait_is_owed_to_the_limit_that_held_it():
    dags = (
        dag("a", minutes("t", 5, pool="p", map_count=4), **ONCE),
        dag("b", minutes("t", 5, map_count=4), max_active_tasks=1, deadline="10m", **ONCE),
    )
    result = forecast(*dags, pools={"p": 1})
    owed = {wait.resource: wait.owed_to[0].limit for wait in result.waits if wait.state == "scheduled"}
    assert owed == {"p": "pool p", "default_pool": "max_active_tasks of b"}
    assert result.dags[0].miss_chance == 1


@pytest.mark.parametrize(
    ("schedule", "day", "utc_times"),
    [
        ("30 2 * * *", (3, 28), ["01:30"]),
        ("30 2 * * *", (10, 31), ["01:30"]),
        ("30 * * * *", (10, 31), ["00:30", "01:30", "02:30"]),
        ("30 * * * *", (3, 28), ["00:30", "01:30", "02:30"]),
    ],
)
def test_ticks_across_a_change_of_the_clocks(schedule, day, utc_times):
    midnight = datetime(2027, *day, tzinfo=UTC).timestamp()
    ticks = ticks_between(schedule, "Europe/Berlin", midnight, midnight + 3 * 3600)
    assert [f"{datetime.fromtimestamp(tick, UTC):%H:%M}" for tick in ticks] == utc_times


def test_delays_and_arrivals_are_learnt_from_history():
    chain = [
        task("t0", duration={"median": 60, "p95": 90}),
        *(task(f"t{n}", f"t{n - 1}", duration={"median": 60, "p95": 90}) for n in range(1, 5)),
    ]
    past = plan_of(dag("d", *chain, schedule="0 3,4 * * *"), scheduler_delay=8, start_delay=4)
    observed = observe(first_replication(Simulator(START - 21 * 86400, 21, 1, 1).tables(past), 1))
    assert (observed.scheduler_delay, observed.start_delay) == pytest.approx((8, 3), rel=0.25)
    result = Simulator(START, 7, 1, 1, observed).forecast(validate(document(dag("d", *chain)))).result
    assert result.dags[0].runs == 14
    assert result.waits[0].observed


def test_a_forecast_that_is_too_large_is_refused_at_once():
    with pytest.raises(BadInput, match="limit"):
        forecast(dag("d", task("t"), schedule="1s"), days=90)


@pytest.mark.slow
def test_the_kernel_gives_the_same_result_as_plain_python():
    command = [
        sys.executable,
        "-m",
        "planner",
        "forecast",
        DATA / "recorded" / "contention" / "plan.yaml",
        "--format",
        "json",
    ]
    command += ["--start", "2027-01-02T12:36:22Z", "--days", "0.1", "--replications", "2"]
    compiled, plain = (subprocess.check_output(command, env=os.environ | {"NUMBA_DISABLE_JIT": flag}) for flag in "01")
    assert compiled == plain
