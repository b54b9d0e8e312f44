"""Waits, triggers, assets, branches and the run before, each as a timeline in minutes."""

from collections import defaultdict

import pytest

from planner.forecast.simulation import Simulator
from planner.forecast.traces import first_replication
from planner.plan.read import validate
from tests.helpers import dag, document, task

START = 1798761600  # Friday, 2027-01-01
FAST = {"scheduler_delay": 0.01, "start_delay": 0, "version": "3.1"}


def timeline(*dags, hours=24, **fields):
    """For each task, the minutes at which its attempts start, and their states."""
    plan = validate(document(*dags, **FAST | fields))
    starts, states = defaultdict(list), defaultdict(list)
    for row in first_replication(Simulator(START, hours / 24, 1, 1).tables(plan), 1).to_dicts():
        name = f"{row['dag_id']}/{row['task_id']}"
        states[name].append(row["state"])
        if row["started_at"] is not None:
            starts[name].append(round((row["started_at"] - START) / 60))
    return {name: sorted(own) for name, own in starts.items()}, dict(states)


def producer(name, schedule, minutes=10, **fields):
    return dag(name, task("make", duration=minutes * 60, outlets=[name], **fields), schedule=schedule)


@pytest.mark.parametrize(
    ("condition", "starts"), [("a & b", [190]), ("a | b", [70, 130, 190]), ("a & outside", [70, 130])]
)
def test_a_consumer_starts_when_its_producers_end(condition, starts):
    consumer = dag("c", task("use", duration=60), assets=condition)
    assert timeline(producer("a", "0 1,2 * * *"), producer("b", "0 3 * * *"), consumer)[0]["c/use"] == starts


@pytest.mark.parametrize(("version", "starts"), [("3.1", [1, 61]), ("3.4", [1, 61, 121, 181])])
def test_events_that_pile_up_are_batched_before_3_4(version, starts):
    consumer = dag("c", task("use", duration="1h"), assets="a", max_active_runs=1)
    assert timeline(producer("a", "0,10,20,30 0 * * *", 1), consumer, version=version)[0]["c/use"] == starts


@pytest.mark.parametrize(("waits_for_assets", "starts"), [(False, [60, 130, 300]), (True, [130])])
def test_assets_or_time_and_assets_and_time(waits_for_assets, starts):
    consumer = dag("c", task("use", duration=60), schedule="0 1,5 * * *", assets="a", waits_for_assets=waits_for_assets)
    assert timeline(producer("a", "0 2 * * *"), consumer)[0]["c/use"] == starts


def test_a_long_chain_of_assets_and_a_blocked_producer():
    chain = [dag(f"c{n}", task("t", duration=60, outlets=[f"c{n}"]), assets=f"c{n - 1}") for n in range(1, 30)]
    assert timeline(producer("c0", "@daily"), *chain)[0]["c29/t"] == [38]
    assert timeline(producer("c0", "@daily", pool="absent"), *chain)[0] == {}


def test_a_trigger_starts_a_run_for_each_instance_whether_or_not_it_waits():
    child = dag("child", task("work", duration="30m"))
    for waits_for, after in ((None, 1), ("child", 31)):
        start = task("start", triggers="child", waits_for=waits_for, map_count=3, duration=60)
        starts, _ = timeline(dag("parent", start, task("after", "start"), schedule="@daily"), child)
        assert (starts["child/work"], starts["parent/after"]) == ([0, 0, 0], [after])


@pytest.mark.parametrize(("delta", "state", "consumes_at"), [("30m", "success", [420]), (0, "failed", None)])
def test_a_sensor_waits_for_the_run_of_its_logical_date(delta, state, consumes_at):
    upstream = dag(
        "up", task("a", duration="50m"), task("g.b", duration="1h"), task("slow", duration="9h"), schedule="0 6 * * *"
    )
    sensor = task("wait", waits_for=["up/a", "up/g.*"], execution_delta=delta, timeout="5h", sensor="deferred")
    starts, states = timeline(upstream, dag("down", sensor, task("consume", "wait"), schedule="30 6 * * *"))
    assert (states["down/wait"], starts.get("down/consume")) == ([state], consumes_at)


def test_in_airflow_2_a_logical_date_is_the_start_of_the_interval():
    hourly = dag("up", task("t", duration="9m30s"), schedule="@hourly")
    # Its run at 06:00 has the date 06:00 of the day before, whose hourly run is long over.
    daily = dag("down", task("wait", waits_for="up", execution_delta=0), task("go", "wait"), schedule="0 6 * * *")
    assert timeline(hourly, daily, version="2.11")[0]["down/go"] == [360]
    assert timeline(hourly, daily, version="3.1")[0]["down/go"] == [370]


def test_a_branch_takes_one_arm_as_often_as_its_rate_says():
    branching = dag(
        "d",
        task("choose", branch="choose", duration=1),
        task("quick", "choose", duration=1, branch_rate=0.9),
        task("slow", "choose", duration=1),
        task("join", "quick", "slow", trigger_rule="none_failed_min_one_success", duration=1),
        task("month_end", "join", branch="short_circuit", duration=1),
        task("close", "month_end", branch_rate=0, duration=1),
        task("always_after", "close", trigger_rule="all_done", duration=1),
        schedule="* * * * *",
    )
    runs = {name: len(own) for name, own in timeline(branching)[0].items()}
    assert runs["d/quick"] + runs["d/slow"] == runs["d/join"] == runs["d/month_end"] == 1440
    assert runs["d/slow"] == pytest.approx(144, abs=40)
    assert runs.keys().isdisjoint(["d/close", "d/always_after"])


@pytest.mark.parametrize(("key", "starts"), [("depends_on_past", [0, 10, 20]), ("wait_for_downstream", [0, 30, 60])])
def test_runs_go_one_at_a_time_whatever_a_backfills_cap(key, starts):
    ledger = dag(
        "d", task("carry", duration="10m", **{key: True}), task("post", "carry", duration="20m"), schedule="0 23 * * *"
    )
    backfills = [{"dag_id": "d", "runs": 3, "max_active_runs": 10}]
    assert timeline(ledger, hours=12, backfills=backfills)[0]["d/carry"] == starts


def test_dates_bound_a_schedule():
    dates = {"start_date": "2027-01-01T02:00:00Z", "end_date": "2027-01-01T04:00:00Z"}
    assert timeline(dag("d", task("t"), schedule="@hourly", **dates))[0] == {"d/t": [120, 180, 240]}


def test_pods_are_made_one_in_each_loop():
    tiles = dag("d", task("draw", map_count=600, duration="30m"), schedule="@daily", max_active_tasks=600)
    settings = {
        "executors": ["KubernetesExecutor"],
        "parallelism": 600,
        "scheduler_delay": 2,
        "pools": {"default_pool": 600},
    }
    assert timeline(tiles, **settings)[0]["d/draw"][-1] == 20
    assert timeline(tiles, worker_pods_creation_batch_size=10, **settings)[0]["d/draw"][-1] == 2


def test_a_pool_that_opens_at_night():
    plan = document(dag("d", task("t", pool="night"), schedule="0 5,12 * * *"), **FAST)
    policies = [{"recurrence": "0 20 * * *", "slots": 4}, {"recurrence": "0 6 * * *", "slots": 0}]
    plan["pools"] = [{"name": "night", "slots": 0, "policies": policies}]
    rows = first_replication(Simulator(START, 1, 1, 1).tables(validate(plan)), 1)
    assert [round((time - START) / 3600) for time in rows["started_at"]] == [5, 20]


def test_triggers_past_the_capacity_wait_and_input_needs_no_triggerer():
    long = dag("long", task("t", sensor="deferred", duration="1h"), schedule="@daily")
    short = dag("short", task("t", sensor="deferred", duration="1m"), task("after", "t"), schedule="5 0 * * *")
    assert timeline(long, short, triggerer_capacity=2)[0]["short/after"] == [6]
    assert timeline(long, short, triggerer_capacity=1)[0]["short/after"] == [60]
    asking = task("ask", sensor="awaiting_input", duration="1h", map_count=2, pool="one", max_active_tis_per_dag=1)
    people = dag("d", asking, task("other", pool="one", priority_weight=-5), schedule="@daily")
    starts, _ = timeline(people, triggerers=0, pools={"one": 1}, version="3.4")
    assert starts == {"d/ask": [0, 60], "d/other": [0]}


def test_a_wait_for_a_run_that_is_due_after_the_last_day():
    up = dag("up", task("t", duration="10m"), schedule="0 6 * * *")
    sensor = task("wait", waits_for="up", sensor="deferred", execution_delta="-8h")
    down = dag("down", sensor, task("use", "wait", duration=60), schedule="0 22 * * *")
    assert timeline(up, down)[0]["down/use"] == [30 * 60 + 10]


def test_waits_for_an_ended_dag_and_round_a_circle_of_triggers_never_end():
    ended = dag("up", task("t"), schedule="@daily", end_date="2026-01-01")
    down = dag("down", task("wait", waits_for="up", sensor="deferred"), task("use", "wait"), schedule="@daily")
    assert "down/use" not in timeline(ended, down)[0]
    again = task("again", triggers="d", waits_for="d", sensor="deferred", duration=1)
    assert "d/after" not in timeline(dag("d", again, task("after", "again"), schedule="@daily"))[0]


@pytest.mark.parametrize(("producer_teams", "starts"), [(["sales"], [70]), ([], None)])
def test_events_reach_another_team_only_if_it_lists_the_producers(producer_teams, starts):
    consumer = dag("c", task("use", duration=60), assets="a", team_name="ml", producer_teams=producer_teams)
    sales = producer("a", "0 1 * * *") | {"team_name": "sales"}
    teams = [{"name": "sales"}, {"name": "ml"}]
    assert timeline(sales, consumer, version="3.4", teams=teams)[0].get("c/use") == starts
