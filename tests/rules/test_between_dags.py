"""Waits, triggers and assets: what is blocked, what is only at risk, and what stays quiet."""

from datetime import UTC, datetime, timedelta

import pytest

from planner.plan.read import validate
from planner.plan.write import to_document
from planner.rules.context import Context
from planner.rules.review import review
from planner.store import plans
from planner.store.edits import import_plan
from tests.helpers import dag, document, flagged, only, reviewed, task, verdicts

SIX = {"schedule": "0 6 * * *"}
BROKEN = [{"file": "broken.py"}]


def in_days(days):
    return (datetime.now(UTC) + timedelta(days=days)).isoformat()


def waiting(theirs, ours=SIX, version="3.1", **wait):
    sensor = task("wait", **{"waits_for": "up/t", "sensor": "reschedule", "execution_delta": 0} | wait)
    down = dag("down", sensor, task("use", "wait"), task("tidy", "wait", trigger_rule="all_done"), **ours)
    return reviewed(dag("up", task("t"), **theirs), down, version=version)


@pytest.mark.parametrize(
    ("theirs", "ours", "delta", "verdict"),
    [
        (SIX, SIX, 0, "ok"),
        (SIX, {"schedule": "30 6 * * *"}, 0, "blocked"),
        (SIX, {"schedule": "30 6 * * *"}, "30m", "ok"),
        (SIX, {"schedule": "30 6 * * *"}, None, "ok"),
        (SIX, {"schedule": "0 5 * * *"}, "-1h", "ok"),
        ({"schedule": "@hourly"}, SIX, 0, "ok"),
        (SIX, {"schedule": "@hourly"}, 0, "at-risk"),
        ({"schedule": "0 6 * * 1-5"}, SIX, 0, "at-risk"),
        ({"schedule": "0 6 1 1 *"}, SIX, 0, "at-risk"),
        (SIX | {"timezone": "Europe/London"}, SIX, 0, "at-risk"),
        (SIX | {"timezone": "Asia/Tokyo"}, SIX, 0, "blocked"),
        (SIX | {"timezone": "Asia/Tokyo"}, SIX, "9h", "ok"),
        (SIX | {"end_date": in_days(-9)}, SIX, 0, "blocked"),
        (SIX | {"end_date": in_days(90)}, SIX, 0, "at-risk"),
        (SIX | {"start_date": in_days(900)}, SIX, 0, "at-risk"),
        (SIX | {"start_date": in_days(-900)}, SIX | {"start_date": in_days(-9)}, "1d", "ok"),
        (SIX | {"paused": True}, SIX, 0, "at-risk"),
        ({"schedule": "1d", "phase": "2026-01-01T06:00:00Z"}, SIX, 0, "ok"),
        ({"schedule": "1d", "phase": "2026-01-01T05:00:00Z"}, SIX, 0, "blocked"),
        ({"schedule": "7h", "phase": "2026-01-01T06:00:00Z"}, SIX, 0, "at-risk"),
        ({"schedule": "0 6 * * 1-5; 0 6 * * 0,6"}, SIX, 0, "ok"),
        (SIX | {"logical_date_lag": "3d"}, SIX, "3d", "ok"),
        ({"schedule": "1d"}, SIX, 0, "unknown"),
        ({"schedule": "unknown"}, SIX, 0, "unknown"),
        ({}, SIX, 0, "unknown"),
        (SIX, {"assets": "a"}, 0, "unknown"),
    ],
)
def test_a_wait_needs_a_run_at_its_logical_date(theirs, ours, delta, verdict):
    found = verdicts(waiting(theirs, ours, execution_delta=delta))
    assert (found["down/wait"], found["down/use"]) == (verdict, verdict)


def test_with_data_intervals_a_logical_date_is_the_tick_before():
    monday, tuesday = {"schedule": "0 6 * * 1"}, {"schedule": "0 6 * * 2"}
    result = waiting(monday, tuesday, version="2.11")
    assert only(result, "hopeless-wait").fixes[0].text == "Set execution_delta to 1d."
    assert verdicts(waiting(monday, tuesday, version="2.11", execution_delta="1d"))["down/wait"] == "ok"


@pytest.mark.parametrize(("ours", "delta"), [("30 6 * * *", "30m"), ("30 5 * * *", "-30m")])
def test_the_delta_that_works_is_suggested(ours, delta):
    assert only(waiting(SIX, {"schedule": ours}), "hopeless-wait").fixes[0].text == f"Set execution_delta to {delta}."


def test_a_date_function_is_unknown():
    assert verdicts(waiting(SIX, execution_delta=None, execution_date_fn=True))["down/use"] == "unknown"


@pytest.mark.parametrize(("timeout", "after_it"), [(None, "blocked"), ("1h", "ok")])
def test_a_timeout_ends_a_hopeless_wait(timeout, after_it):
    result = waiting(SIX, waits_for="up/typo", timeout=timeout)
    assert verdicts(result) == {"up/t": "ok", "down/wait": "blocked", "down/use": "blocked", "down/tidy": after_it}


@pytest.mark.parametrize(
    ("name", "fields", "verdict"),
    [
        ("other", {}, "blocked"),
        ("other", {"partial": ["dags"]}, "unknown"),
        ("other", {"import_errors": BROKEN}, "unknown"),
        ("salez", {"import_errors": BROKEN}, "blocked"),
    ],
)
@pytest.mark.parametrize("key", ["waits_for", "triggers"])
def test_a_dag_is_missing_only_if_the_plan_has_them_all(key, name, fields, verdict):
    plan = validate(document(dag("sales", task("t")), dag("d", task("t", **{key: name})), **fields))
    assert verdicts(review(validate(to_document(plan))))["d/t"] == verdict


@pytest.mark.parametrize(
    ("fault", "if_it_fails", "verdict"),
    [({"queue": "x"}, "proceed", "ok"), ({"queue": "x"}, "fail", "blocked"), ({"pool": "x"}, "proceed", "blocked")],
)
def test_a_wait_that_proceeds_is_blocked_only_by_work_that_never_ends(fault, if_it_fails, verdict):
    down = dag("down", task("t", waits_for="up/t", if_awaited_fails=if_it_fails), **SIX)
    assert verdicts(reviewed(dag("up", task("t", **fault), **SIX), down))["down/t"] == verdict


def starts(name, **fields):
    return task("start", **{"triggers": name, "waits_for": name, "pool": "gate"} | fields)


def gated(*dags, slots=1, include_deferred=False, **fields):
    pools = [{"name": "gate", "slots": slots, "include_deferred": include_deferred}]
    return review(validate(document(*dags, **fields) | {"pools": pools}))


def blocked(result):
    return sorted(name for name, verdict in verdicts(result).items() if verdict == "blocked")


CHILD = dag("child", task("work", pool="gate"), task("after", "work"))
PARENT_AND_CHILD = ["child/after", "child/work", "parent/start"]


@pytest.mark.parametrize(
    ("trigger", "fields", "stuck"),
    [
        ({}, {}, PARENT_AND_CHILD),
        ({}, {"slots": 2}, []),
        ({"map_count": 2}, {"slots": 2}, PARENT_AND_CHILD),
        ({"waits_for": None}, {}, []),
        ({"sensor": "deferred"}, {}, []),
        ({"sensor": "deferred"}, {"include_deferred": True}, PARENT_AND_CHILD),
        ({"pool": "default_pool"}, {"parallelism": 1}, PARENT_AND_CHILD),
        ({"pool": "default_pool"}, {"workers": [{"name": "w", "concurrency": 1}]}, PARENT_AND_CHILD),
        ({"timeout": "10m"}, {}, ["parent/start"]),
    ],
)
def test_a_trigger_that_waits_while_it_holds_the_last_slot(trigger, fields, stuck):
    assert blocked(gated(dag("parent", starts("child", **trigger)), CHILD, **fields)) == stuck


def test_a_child_with_runs_of_its_own_is_only_at_risk():
    found = verdicts(gated(dag("parent", starts("child")), CHILD | SIX))
    assert (found["parent/start"], found["child/work"]) == ("blocked", "at-risk")


def test_nested_triggers_add_up():
    dags = dag("top", starts("parent")), dag("parent", starts("child")), CHILD
    assert flagged(gated(*dags, slots=2), "wait-deadlock") == ["child/work", "parent/start", "top/start"]
    assert blocked(gated(*dags, slots=3)) == []


def test_work_on_one_arm_of_a_branch_is_no_certain_deadlock():
    child = dag("child", task("pick", branch="choose"), task("a", "pick", pool="gate"), task("b", "pick"))
    assert blocked(gated(dag("parent", starts("child")), child)) == []


def sensor_and_producer(*others, prepare=("prepare",), **sensor):
    up = dag("up", task("prepare"), task("produce", *prepare, pool="gate"), **SIX)
    wait = task("wait", **{"waits_for": "up/produce", "execution_delta": 0, "pool": "gate"} | sensor)
    return gated(up, dag("down", wait, task("consume", "wait"), **SIX), *others)


def test_a_sensor_that_takes_the_slot_before_the_work_can():
    result = sensor_and_producer(timeout="7d")
    finding = only(result, "wait-deadlock")
    assert (finding.severity, flagged(result, "wait-deadlock")) == ("error", ["down/wait", "up/produce"])
    assert blocked(result) == ["down/consume", "down/wait", "up/produce"]


def test_a_race_is_only_a_warning():
    rival = dag("rival", task("t", pool="gate"), schedule="55 5 * * *")
    for result in (sensor_and_producer(prepare=()), sensor_and_producer(rival, priority_weight=-9)):
        assert (only(result, "wait-deadlock").severity, blocked(result)) == ("warning", [])
    assert set(verdicts(sensor_and_producer(sensor="reschedule")).values()) == {"ok"}


def test_a_sensor_that_fills_max_active_tasks():
    inside = dag("d", task("wait", waits_for="d/work", priority_weight=2), task("work"), max_active_tasks=1)
    assert blocked(reviewed(inside)) == ["d/wait", "d/work"]


@pytest.mark.parametrize(("runs", "verdict"), [(1, "blocked"), (2, "ok")])
def test_a_wait_for_a_run_that_max_active_runs_keeps_back(runs, verdict):
    wait = task("wait", "first", waits_for="d/other", execution_delta="-1d", sensor="reschedule")
    result = reviewed(dag("d", task("first"), task("other"), wait, max_active_runs=runs, **SIX))
    assert verdicts(result)["d/wait"] == verdict


@pytest.mark.parametrize(("there", "back", "verdict"), [(0, 0, "blocked"), ("1d", "-1d", "blocked"), (0, "1d", "ok")])
def test_a_circle_is_a_deadlock_if_it_comes_back_to_the_same_run(there, back, verdict):
    one = dag("a", task("t", waits_for="b", execution_delta=there), task("after", "t"), **SIX)
    other = dag("b", task("t", waits_for="a/t", execution_delta=back), **SIX)
    assert set(verdicts(reviewed(one, other)).values()) == {verdict}


def producer(name, *outlets, **fields):
    return dag(name, task("t", outlets=list(outlets), **fields), **SIX)


@pytest.mark.parametrize(
    ("consumer", "others", "verdict"),
    [
        ({"assets": "bad"}, [], "blocked"),
        ({"assets": "bad & good"}, [], "blocked"),
        ({"assets": "bad | good"}, [], "ok"),
        ({"assets": "bad | outside"}, [], "ok"),
        ({"assets": "bad"} | SIX, [], "ok"),
        ({"assets": "bad", "waits_for_assets": True} | SIX, [], "blocked"),
        ({"assets": "bad"}, [producer("spare", "bad")], "ok"),
        ({"assets": "bad"}, [producer("spare", "bad") | {"paused": True}], "at-risk"),
        ({"assets": "bad"}, [producer("any", "alias:all")], "at-risk"),
        ({"assets": "bad"}, [dag("starter", task("t", triggers="c"))], "ok"),
        ({}, [dag("starter", task("t", triggers="c", pool="x"))], "at-risk"),
    ],
)
def test_a_dag_that_needs_what_a_blocked_task_gives(consumer, others, verdict):
    dags = producer("a", "bad", pool="x"), producer("b", "good"), dag("c", task("t"), **consumer)
    assert verdicts(reviewed(*dags, *others))["c/t"] == verdict


def test_an_asset_from_outside_is_information():
    finding = only(reviewed(producer("a", "orders"), dag("c", task("t"), assets="order")), "never-triggered")
    assert (finding.severity, finding.verdict) == ("info", "ok")
    assert "meant to be orders?" in finding.message


def test_a_fault_passes_down_a_long_chain_and_through_a_wait():
    chain = [dag(f"c{n}", task("t", outlets=[f"a{n}"]), assets=f"a{n - 1}") for n in range(1, 1200)]
    watcher = producer("watcher", "seen", waits_for="c1199")
    result = reviewed(producer("c0", "a0", pool="x"), *chain, watcher, dag("last", task("t"), assets="seen"))
    assert set(verdicts(result).values()) == {"blocked"}
    (finding,) = [finding for finding in result.findings if finding.resource == "a1198" and finding.fate]
    assert finding.fixes[0].text == "Fix c0/t first. Create pool x."


@pytest.mark.parametrize(("version", "runs", "is_overloaded"), [("3.1", 1, False), ("3.4", 4, True)])
def test_unbatched_events_each_open_a_run(version, runs, is_overloaded):
    source = dag("p", task("t", outlets=["a"], map_count=12, duration="1m"), schedule="@hourly")
    result = reviewed(source, dag("c", task("t", duration="30m"), assets="a", max_active_runs=4), version=version)
    assert result.load.runs(result.deployment.dags[1]) == runs
    assert bool(flagged(result, "overloaded")) == is_overloaded


def test_a_started_dag_is_busy_when_its_cause_is():
    parent = dag("p", task("t", triggers="c", duration="10m"), schedule="40 23 * * *")
    model = reviewed(parent, dag("c", task("t", duration="30m"))).deployment
    assert Context(model).busy_times.spans(model.dags[1]) == ((0, 20), (1420, 1440))


@pytest.mark.django_db
def test_a_stored_plan_remembers_that_it_has_only_some_dags():
    plan = validate(document(dag("d", task("t", waits_for="elsewhere")), partial=["dags"]))
    assert verdicts(review(plans.load(import_plan(plan, "colleague").plan))) == {"d/t": "unknown"}


@pytest.mark.parametrize(
    ("wait", "ours", "verdict"),
    [
        ({"timeout": "1h"}, {}, "at-risk"),
        ({"timeout": "5h"}, {}, "ok"),
        ({}, {"dagrun_timeout": "3h"}, "at-risk"),
        ({}, {}, "ok"),
    ],
)
def test_a_wait_for_a_run_that_is_due_only_after_its_timeout(wait, ours, verdict):
    result = waiting(SIX, {"schedule": "0 2 * * *"} | ours, execution_delta="-4h", **wait)
    assert verdicts(result)["down/wait"] == verdict


def test_a_timeout_counts_from_when_the_sensor_starts():
    sensor = task("wait", "first", waits_for="up", sensor="reschedule", execution_delta="-4h", timeout="1h")
    down = dag("down", task("first", duration="3h30m"), sensor, schedule="0 2 * * *")
    assert verdicts(reviewed(dag("up", task("t"), **SIX), down, version="3.1"))["down/wait"] == "ok"


def test_a_slow_arm_does_not_time_out_what_follows_the_branch():
    arms = task("slow", "pick", duration="2h"), task("quick", "pick", duration="1m")
    join = task("join", "slow", "quick", trigger_rule="none_failed")
    assert not flagged(reviewed(dag("d", task("pick", branch="choose"), *arms, join, dagrun_timeout="1h")), "times-out")


@pytest.mark.parametrize(("days", "verdict"), [(-30, "at-risk"), (30, "ok")])
def test_a_wait_for_the_nearest_run_of_a_dag_that_has_ended(days, verdict):
    assert verdicts(waiting(SIX | {"end_date": in_days(days)}, execution_delta=None))["down/wait"] == verdict
