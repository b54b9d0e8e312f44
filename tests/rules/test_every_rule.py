"""Each rule has a case that fires, a near case that stays quiet, and an entry in the manual."""

from copy import deepcopy
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest

from planner.plan.read import validate
from planner.rules.review import RULES, review
from tests.helpers import dag, document, task

MANUAL = (Path(__file__).parents[2] / "docs" / "rules.md").read_text()
P, DAILY = {"p": 4}, {"schedule": "@daily", "max_active_runs": 1}
API = {"name": "api", "max_concurrency": 4}
NIGHTS = [{"recurrence": "0 20 * * *", "slots": 4}, {"recurrence": "0 8 * * *", "slots": 0}]
FIRST, SECOND = ("dags", 0, "tasks", 0), ("dags", 1, "tasks", 0)


def alone(**fields):
    return dag("d", task("t", **fields))


def worker(**fields):
    return [{"name": "w", **fields}]


def bucket(scope):
    return [{"name": "api", "rate_limit": {"burst": 10, "per_second": 2, "scope": scope}}]


def sensors(count, mode="poke", schedule="@daily", **fields):
    return dag(
        "d", task("t", sensor=mode, waits_for="e/t", map_count=count, **fields), schedule=schedule, max_active_tasks=99
    )


def backlog(**fields):
    light = task("t", pool="p", map_count=60, duration="1m", priority_weight=2)
    return dag("d", light, **DAILY | fields)


# The rule, a plan in which it fires, and one change that quiets it: a location and its new value.
CASES = [
    ("exceeds-pool", document(alone(pool="p", pool_slots=5), pools=P), (*FIRST, "pool_slots"), 4),
    ("missing-pool", document(alone(pool="P"), pools=P), (*FIRST, "pool"), "p"),
    (
        "wrong-team",
        document(dag("d", task("t", pool="p"), team_name="bi"))
        | {"pools": [{"name": "p", "slots": 4, "team_name": "ml"}]},
        ("dags", 0, "team_name"),
        "ml",
    ),
    (
        "blocked-arm",
        document(
            dag(
                "d",
                task("t", branch="choose"),
                task("new", "t"),
                task("old", "t", pool="x"),
                task("join", "new", "old", trigger_rule="none_failed"),
            )
        ),
        (*FIRST, "branch"),
        None,
    ),
    ("times-out", document(dag("d", task("t", duration="2h"), dagrun_timeout="1h")), (*FIRST, "duration"), "50m"),
    ("no-worker", document(alone(queue="Default")), (*FIRST, "empty"), True),
    (
        "exceeds-worker",
        document(alone(pool_slots=9), workers=worker(), executors=["EdgeExecutor"]),
        (*FIRST, "pool_slots"),
        8,
    ),
    ("unknown-executor", document(alone(executor="LocalExecutor")), (*FIRST, "executor"), "CeleryExecutor"),
    (
        "missing-requirement",
        document(alone(requires=["a"]), workers=worker(provides=[])),
        ("workers", 0, "provides"),
        None,
    ),
    ("no-triggerer", document(alone(sensor="deferred"), triggerers=0), (*FIRST, "sensor"), "reschedule"),
    (
        "exceeds-budget",
        document(alone(uses=[{"name": "api", "connections": 5}]), dependencies=[API]),
        (*FIRST, "uses", 0, "connections"),
        4,
    ),
    (
        "exceeds-budget",
        document(alone(uses=[{"name": "api", "cost": 11}]), dependencies=bucket("global")),
        (*FIRST, "uses", 0, "cost"),
        10,
    ),
    (
        "blocked-upstream",
        document(dag("d", task("t", "u"), task("u", queue="x"))),
        (*FIRST, "trigger_rule"),
        "all_done",
    ),
    (
        "blocked-upstream",
        document(alone(waits_for="e"), dag("e", task("a", queue="x"), task("b", "a"))),
        ("dags", 1, "tasks", 1, "trigger_rule"),
        "all_done",
    ),
    ("closed-limit", document(alone(max_active_tis_per_dag=0)), (*FIRST, "max_active_tis_per_dag"), 1),
    ("run-slots-exhausted", document(dag("d", task("t", pool="x"), task("u"))), ("dags", 0, "dagrun_timeout"), "1h"),
    (
        "held-by-stuck-task",
        document(alone(pool="p", pool_slots=4, queue="x"), dag("e", task("t", pool="p")), pools=P),
        (*FIRST, "pool_slots"),
        3,
    ),
    (
        "hidden-by-stuck-task",
        document(dag("d", task("t", pool="x", priority_weight=2), task("u"), max_active_tasks=1, **DAILY)),
        ("dags", 0, "max_active_tasks"),
        2,
    ),
    ("wait-deadlock", document(sensors(4, pool="p"), dag("e", task("t", pool="p")), pools=P), (*FIRST, "map_count"), 3),
    ("wait-deadlock", document(sensors(32), dag("e", task("t"))), (*FIRST, "sensor"), "reschedule"),
    (
        "wait-deadlock",
        document(sensors(4), dag("e", task("t")), workers=worker(concurrency=4)),
        (*FIRST, "sensor"),
        "deferred",
    ),
    (
        "wait-deadlock",
        document(sensors(16), sensors(16) | {"dag_id": "f"}, dag("e", task("t"))),
        ("dags", 1, "schedule"),
        "0 12 * * *",
    ),
    (
        "wait-deadlock",
        document(sensors(4, "deferred", pool="p"), dag("e", task("t", pool="p")))
        | {"pools": [{"name": "p", "slots": 4, "include_deferred": True}]},
        ("pools", 0, "include_deferred"),
        False,
    ),
    (
        "wait-deadlock",
        document(alone(waits_for="e/t"), dag("e", task("t", waits_for="d"))),
        (*SECOND, "waits_for"),
        None,
    ),
    (
        "wait-deadlock",
        document(alone(pool="p", triggers="e", waits_for="e"), dag("e", task("t", pool="p")), pools={"p": 1}),
        (*FIRST, "waits_for"),
        None,
    ),
    ("hopeless-wait", document(alone(waits_for="e/x"), dag("e", task("t"))), (*FIRST, "waits_for"), "e/t"),
    (
        "hopeless-wait",
        document(sensors(1, schedule="30 0 * * *", execution_delta=0), dag("e", task("t"), **DAILY)),
        (*FIRST, "execution_delta"),
        "30m",
    ),
    (
        "never-triggered",
        document(alone(pool="x", outlets=["a"]), dag("e", task("t"), assets="a")),
        ("dags", 1, "schedule"),
        "@daily",
    ),
    (
        "held-by-stuck-task",
        document(alone(pool="p", pool_slots=4, waits_for="x"), dag("e", task("t", pool="p")), pools=P),
        (*FIRST, "sensor"),
        "reschedule",
    ),
    (
        "heavy-task-starvation",
        document(backlog(), dag("e", task("t", pool="p", pool_slots=3), **DAILY), pools=P),
        ("dags", 1, "schedule"),
        "0 12 * * *",
    ),
    (
        "heavy-task-starvation",
        document(backlog(), dag("e", task("t", pool="p", pool_slots=3)), pools=P),
        (*FIRST, "max_active_tis_per_dag"),
        1,
    ),
    (
        "queued-timeout",
        document(alone(map_count=16, duration="5m"), workers=worker(concurrency=4)),
        (*FIRST, "map_count"),
        12,
    ),
    (
        "queued-timeout",
        document(
            alone(), workers=worker(replicas=0, max_replicas=1, startup="5m"), version="3.1", task_token_lifetime="4m"
        ),
        ("airflow", "version"),
        "3.2",
    ),
    (
        "visibility-timeout",
        document(alone(duration={"median": "1h", "p95": "7h"}), visibility_timeout="6h"),
        (*FIRST, "sensor"),
        "deferred",
    ),
    (
        "overloaded",
        document(
            dag(
                "d",
                task("t", pool="p", map_count=8, duration="30m", retries=1, failures=[{"error": "E", "rate": 0.1}]),
                schedule="@hourly",
            ),
            pools=P,
        ),
        (*FIRST, "retries"),
        0,
    ),
    (
        "overloaded",
        document(dag("d", task("t", duration="61m"), schedule="@hourly", max_active_runs=1)),
        (*FIRST, "duration"),
        "1h",
    ),
    (
        "overloaded",
        document(dag("d", task("t", map_count=9, duration="30m"), schedule="@hourly"), workers=worker(concurrency=4)),
        (*FIRST, "map_count"),
        8,
    ),
    (
        "dependency-overload",
        document(
            dag("d", task("t", map_count=3, uses=["api"]), task("u", map_count=3, uses=["api"])), dependencies=[API]
        ),
        (*FIRST, "upstream"),
        ["u"],
    ),
    (
        "dependency-overload",
        document(alone(uses=["api"]), dependencies=[API], backfills=[{"dag_id": "d"}]),
        ("backfills", 0, "max_active_runs"),
        3,
    ),
    (
        "rate-limit-overload",
        document(alone(map_count=4, uses=["api"]), dependencies=bucket("process")),
        ("dependencies", 0, "rate_limit", "scope"),
        "global",
    ),
    (
        "rate-limit-overload",
        document(
            alone(map_count=4, duration=100, uses=[{"name": "api", "requests": 100}]), dependencies=bucket("global")
        ),
        (*FIRST, "max_active_tis_per_dag"),
        2,
    ),
    (
        "backfill-crowding",
        document(alone(pool="p"), dag("e", task("t", pool="p"), **DAILY), pools=P, backfills=[{"dag_id": "d"}]),
        ("backfills", 0, "max_active_runs"),
        3,
    ),
    (
        "scheduler-crowding",
        document(
            dag("d", task("t", pool="p", map_count=999, duration=4, priority_weight=2), max_active_tasks=64),
            dag("e", task("t")),
            pools=P,
        ),
        (*FIRST, "duration"),
        60,
    ),
    (
        "futile-retry",
        document(alone(retries=2, failures=[{"status": 400, "rate": 0.1}])),
        (*FIRST, "retry_on"),
        "preset",
    ),
    (
        "retry-mismatch",
        document(alone(retries=1, retry_on=[{"error": "E", "max_attempts": 3}])),
        (*FIRST, "retries"),
        2,
    ),
    (
        "retry-mismatch",
        document(alone(retries=1, retry_on=[{"error": "OSError"}, {"error": "TimeoutError"}])),
        (*FIRST, "retry_on", 0, "error"),
        "KeyError",
    ),
    (
        "retry-mismatch",
        document(alone(retries=1, retry_on=[{"error": "*", "retry": False}], failures=[{"status": 503, "rate": 0.1}])),
        (*FIRST, "failures", 0, "status"),
        404,
    ),
    ("import-error", document(alone(), import_errors=[{"file": "a.py"}]), ("airflow", "import_errors"), []),
    ("drift", document(alone(ran_in_pool="p"), pools=P), (*FIRST, "pool"), "p"),
    ("drift", document(alone(queue="x", seen_running=True)), (*FIRST, "queue"), "default"),
    (
        "no-triggerer",
        document(alone(sensor="deferred"), triggerer_queues=["other"]),
        ("airflow", "triggerer_queues"),
        ["default"],
    ),
    ("triggerer-overload", document(alone(sensor="deferred", map_count=1001)), ("airflow", "triggerers"), 2),
    (
        "held-by-stuck-task",
        document(alone(pool="p", sensor="deferred"), dag("e", task("t", pool="p")), triggerers=0)
        | {"pools": [{"name": "p", "slots": 1, "include_deferred": True}]},
        ("pools", 0, "include_deferred"),
        False,
    ),
    (
        "held-by-stuck-task",
        document(sensors(4, pool="p"), dag("e", task("t", pool="x")), dag("f", task("t", pool="p")), pools=P),
        (*FIRST, "sensor"),
        "reschedule",
    ),
    (
        "queued-timeout",
        document(
            dag("d", task("t", map_count=120, duration="5m"), max_active_tasks=120),
            executors=["KubernetesExecutor"],
            parallelism=120,
            scheduler_delay=6,
        ),
        ("airflow", "worker_pods_creation_batch_size"),
        2,
    ),
    (
        "overloaded",
        document(dag("d", task("t", duration="61m", depends_on_past=True), schedule="@hourly")),
        (*FIRST, "depends_on_past"),
        False,
    ),
    (
        "overloaded",
        document(dag("d", task("t", pool="p", map_count=3, duration="50m"), schedule="@hourly"))
        | {"pools": [{"name": "p", "slots": 4, "policies": NIGHTS}]},
        ("pools", 0, "policies", 1, "slots"),
        2,
    ),
    (
        "backfill-crowding",
        document(alone(pool="p"), dag("e", task("t", pool="p"), **DAILY), pools=P, backfills=[{"dag_id": "d"}]),
        (*FIRST, "depends_on_past"),
        True,
    ),
    ("unknown-input", document(alone(not_modelled=["a {thing}"])), (*FIRST, "not_modelled"), None),
    ("unknown-input", document(dag("d", task("t"), schedule="unknown")), ("dags", 0, "schedule"), "@daily"),
    (
        "unknown-input",
        document(alone(pool="p")) | {"pools": [{"name": "p", "slots": 4, "team_name": "ml"}]},
        ("dags", 0, "team_name"),
        "ml",
    ),
    (
        "unknown-input",
        document(alone(), teams=[{"name": "ml", "executors": ["KubernetesExecutor"]}]),
        ("airflow", "teams", 0, "executors"),
        ["CeleryExecutor"],
    ),
    ("logs-lost", document(alone(), workers=worker(max_replicas=2), logs="worker"), ("airflow", "logs"), "remote"),
    ("stranded-capacity", document(alone(pool="p"), pools={"p": 33}), ("pools", 0, "slots"), 32),
    ("stranded-capacity", document(alone(), pools=P), ("pools",), []),
    ("unknown-input", document(alone(uses=["api"])), ("dependencies",), [API]),
    ("unknown-input", document(alone(requires=["a"]), workers=worker()), ("workers", 0, "provides"), ["a"]),
]


def fired(plan):
    return {finding.rule for finding in review(validate(plan)).findings}


@pytest.mark.parametrize(("rule", "plan", "location", "value"), CASES, ids=[case[0] for case in CASES])
def test_it_fires_and_its_near_case_is_quiet(rule, plan, location, value):
    near = deepcopy(plan)
    reduce(getitem, location[:-1], near)[location[-1]] = value
    assert rule in fired(deepcopy(plan))
    assert rule not in fired(near)


@pytest.mark.parametrize("rule", RULES)
def test_it_has_a_case_and_an_entry_in_the_manual(rule):
    assert rule in {case[0] for case in CASES}
    assert f"\n### {rule}\n" in MANUAL
