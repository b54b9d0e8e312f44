"""Every headline and exit status agrees with the details beneath it, on seeded random plans."""

import json
import random
from functools import partial

import pytest
from click.testing import CliRunner

from planner.cli.main import slotwise
from planner.forecast.changes import changed
from planner.forecast.options import PlanChange
from planner.forecast.simulation import Simulator
from planner.plan.read import validate
from planner.serializing import as_json
from tests.forecast.test_simulation import START
from tests.helpers import dag, document, task

SEEDS = range(30)
WINDOW = "--start 2027-01-04 --days 1 --replications 2 --format json"
TASK_FAULTS = [
    {"pool_slots": 5},
    {"pool": "gone"},
    {"queue": "nobody"},
    {"max_active_tis_per_dag": 0},
    {"max_active_tis_per_dagrun": 1},
    {"failures": [{"error": "E", "rate": 0.5}]},
    {"map_count": 12, "map_spread": [{"count": 1, "share": 0.7}, {"count": 12, "share": 0.3}]},
]
DAG_FAULTS = [
    {"dagrun_timeout": "10m"},
    {"max_active_runs": 0},
    {"max_active_tasks": 1},
    {"paused": True},
    {"schedule": "0 0 20 * *"},
    {"schedule": "*/20 * * * *", "max_active_runs": 1, "catchup": False},
]


def random_plan(seed):
    rng = random.Random(seed)

    def sometimes(faults, chance):
        return rng.choice(faults) if rng.random() < chance else {}

    dags = []
    for number in range(rng.randint(1, 2)):
        tasks = []
        for index in range(rng.randint(1, 2)):
            usual = {"pool": rng.choice("ab"), "map_count": rng.randint(1, 6), "duration": {"median": 400, "p95": 700}}
            upstream = ["t0"] if index and rng.random() < 0.5 else []
            tasks.append(task(f"t{index}", *upstream, **usual | sometimes(TASK_FAULTS, 0.25)))
        usual = {
            "schedule": "0 */6 * * *",
            "deadline": rng.choice(["20m", "1h", "3h", None] if number else ["20m", "2h"]),
        }
        dags.append(dag(f"d{number}", *tasks, **usual | sometimes(DAG_FAULTS, 0.35)))
    return document(
        *dags,
        pools={"a": rng.randint(1, 4), "b": 9},
        workers=[{"name": "w", "concurrency": 2, "replicas": rng.randint(1, 6)}],
        task_queued_timeout="2h",
        **sometimes([{"task_token_lifetime": "3m"}], 0.2),
    )


@pytest.fixture
def command(tmp_path, seed):
    (path := tmp_path / "plan.json").write_text(json.dumps(random_plan(seed)))

    def run(name, *options):
        done = CliRunner().invoke(slotwise, [name, str(path), "--exit-code", *WINDOW.split(), *options])
        return (done.exit_code, json.loads(done.stdout)) if done.stdout else (2, str(done.exception))

    return run


def forecast_with(seed, changes=()):
    plan = changed(validate(random_plan(seed)), [PlanChange(**change) for change in changes])
    return as_json(Simulator(START, 1, 2, 1).forecast(plan).result)


def lost(row):
    return sum(row[name] for name in ("failed", "timed_out", "skipped", "never_started", "unfinished"))


def is_late(row):
    return (row["miss_chance"] or 0) > 0.05


def assert_names_every_trouble(summary, result):
    rows, summary = result["dags"], summary.lower()
    assert ("missed every time" in summary or "can be missed" in summary) == any(map(is_late, rows))
    assert ("missed every time" in summary) == any(row["miss_chance"] == 1 for row in rows)
    assert ("runs that fail" in summary) == any(row["failed"] for row in rows)
    assert ("cannot finish" in summary) == any(r["unfinished"] + r["never_started"] + r["timed_out"] for r in rows)
    assert ("skip" in summary) == any(row["skipped"] for row in rows)
    assert ("can never run" in summary) == bool(result["blocked_tasks"])
    assert ("task_token_lifetime" in summary) == any(wait["expired_tokens"] for wait in result["waits"])


def expected_status(result):
    rows = result["dags"]
    is_bad = any(is_late(row) or lost(row) > 0.05 * row["runs"] for row in rows)
    return int(is_bad or bool(result["blocked_tasks"] or result["expired_tokens"]) or not any(r["runs"] for r in rows))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_forecast(seed, command):
    status, result = command("forecast")
    assert_names_every_trouble(result["summary"], result)
    assert status == expected_status(result)
    deadlines = [row for row in result["dags"] if row["deadline_s"]]
    assert len(deadlines) == sum(bool(stated["deadline"]) for stated in random_plan(seed)["dags"])
    assert ("not checked" in result["summary"]) == any(not row["runs"] for row in deadlines)
    for row in deadlines:
        assert (row["miss_chance"] is None) == (not row["runs"])
        if row["runs"]:
            assert row["miss_chance"] >= lost(row) / row["runs"] - 0.001
            assert (row["miss_chance"] == 0) == (not lost(row) and row["max_s"] <= row["deadline_s"])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_scenario(seed, command):
    status, result = command("what-if", "--set", "pool:b", "slots", "2")
    after = forecast_with(seed, [{"kind": "pool", "name": "b", "field": "slots", "value": 2}])
    assert_names_every_trouble(result["summary"], after)
    assert status == expected_status(after)
    for row in result["dags"]:
        if is_late(row["scenario"]) != is_late(row["plan"]):
            assert "misses its deadline goes from" in result["summary"]


def keeps_deadlines(result):
    return not any(map(is_late, result["dags"]))


def keeps_waits(result, but=()):
    waits = [wait for wait in result["waits"] if f"{wait['state']}/{wait['resource']}" not in but]
    return all(wait["p95_s"] <= 300 and not wait["never_started"] for wait in waits)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("goal", ["deadlines", "waits"])
def test_advice(seed, command, goal):
    status, advice = command("advise", *(["--wait-goal", "5m"] if goal == "waits" else []))
    now = forecast_with(seed)
    if status == 2:
        assert advice.startswith("No run")
        assert not any(row["runs"] for row in now["dags"] if row["deadline_s"] or goal == "waits")
        return
    if goal == "waits":
        is_met = keeps_waits(now) and not now["blocked_tasks"]
    else:
        is_met = keeps_deadlines(now) and all(entry["paused"] for entry in now["deadlines_without_runs"])
    assert (status, advice["goal_met"], "already met" in advice["summary"]) == (int(not is_met), is_met, is_met)
    if is_met:
        assert_names_every_trouble(advice["summary"], now)
    if now["blocked_tasks"]:
        assert any(forecast_with(seed, step["changes"])["blocked_tasks"] == 0 for step in advice["suggestions"])
    assert not (advice["summary"].startswith("No single change helps") and advice["suggestions"])
    smaller = [change for saving in advice["could_shrink"] for change in saving["changes"]]
    for step in advice["suggestions"]:
        assert not {(c["kind"], c["name"]) for c in smaller} & {(c["kind"], c["name"]) for c in step["changes"]}
        if step["meets_goal"]:
            assert "No single change" not in advice["summary"]
            keeps = partial(keeps_waits, but=step["stuck"]) if goal == "waits" else keeps_deadlines
            assert keeps(forecast_with(seed, step["changes"] + smaller))
