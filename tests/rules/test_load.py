"""Retries, dependencies, waivers, upgrades, and quiet on a healthy deployment."""

import random
from datetime import date, timedelta

import pytest

from planner.limits.priority import Priorities
from planner.limits.retries import Retries
from planner.limits.versions import Behaviour
from planner.plan.read import validate
from planner.rules.review import review
from planner.rules.upgrade import compare_versions
from tests.benchmarks.shapes import healthy
from tests.helpers import dag, document, only, reviewed, task, verdicts

NEWEST = Behaviour((3, 4))


def spec(**fields):
    return validate(document(dag("d", task("t", **fields)))).dags[0].tasks[0]


@pytest.mark.parametrize(
    ("fields", "ranges"),
    [
        ({}, [(300, 300)] * 3),
        ({"retry_delay": [1, 10], "max_retry_delay": 5}, [(1, 1), (10, 10), (10, 10)]),
        ({"retry_delay": 10, "retry_backoff": 3, "max_retry_delay": 100}, [(10, 19), (30, 59), (90, 100)]),
        ({"retry_delay": 0.5, "retry_backoff": 2, "retry_style": "prefect"}, [(0.5, 0.5), (1, 1), (2, 2)]),
        ({"retry_delay": 10, "retry_jitter": 0.5, "retry_style": "in-task"}, [(5, 15)] * 3),
    ],
)
def test_delay_series(fields, ranges):
    delays = [Retries(spec(**fields), NEWEST).delay_after(attempt) for attempt in (1, 2, 3)]
    assert [(delay.least, delay.most) for delay in delays] == ranges


def test_expected_attempts_match_a_simulation():
    failures = [
        {"error": "ConnectionResetError", "rate": 0.3},
        {"status": 400, "rate": 0.1},
        {"result": "empty", "rate": 0.2},
    ]
    retried = spec(
        retries=3, failures=failures, retry_on=[{"error": "ConnectionError", "max_attempts": 3}], retry_style="prefect"
    )
    rng, attempts, futile = random.Random(1), 0, 0
    for _ in range(50_000):
        attempt = 1
        while (draw := rng.random()) < 0.3 and attempt < 3:
            attempt += 1
        wasted = 4 - attempt if 0.3 <= draw < 0.4 else 0
        attempts, futile = attempts + attempt + wasted, futile + wasted
    retries = Retries(retried, NEWEST)
    load = retries.load()
    assert (load.attempts, load.futile_attempts) == pytest.approx((attempts / 50_000, futile / 50_000), rel=0.03)
    assert retries.slot_seconds(load.attempts - 1, load.sleep, 60) == pytest.approx((load.attempts - 1) * 360)


def test_only_some_workers_providing_is_a_warning():
    workers = [{"name": "a", "provides": ["pandas"]}, {"name": "b", "provides": []}]
    result = reviewed(dag("d", task("t", requires=["pandas"])), workers=workers)
    assert (only(result, "missing-requirement").severity, verdicts(result)["d/t"]) == ("warning", "at-risk")


@pytest.mark.parametrize(
    ("fields", "settings", "peak"),
    [
        ({}, {}, 32),
        ({"pool": "p"}, {}, 6),
        ({}, {"parallelism": 5}, 10),
        ({}, {"workers": [{"name": "w", "concurrency": 2}]}, 4),
        ({"pool": "p", "sensor": "deferred"}, {}, 200),
        ({"sensor": "deferred", "max_active_tis_per_dag": 2}, {"version": "3.1"}, 200),
        ({"sensor": "deferred", "max_active_tis_per_dag": 2}, {"version": "3.2"}, 4),
    ],
)
def test_a_dependencys_peak_follows_every_limit(fields, settings, peak):
    user = task("t", map_count=100, uses=[{"name": "db", "connections": 2}], **fields)
    assert (
        reviewed(dag("d", user), pools={"p": 3}, dependencies=[{"name": "db"}], **settings).dependencies[0].connections
        == peak
    )


def test_a_bucket_in_each_process_says_how_it_multiplies():
    user = task("t", map_count=8, duration=100, uses=[{"name": "api", "requests": 100}])
    api = {"name": "api", "rate_limit": {"burst": 10, "per_second": 3, "scope": "process"}}
    finding = only(reviewed(dag("d", user), dependencies=[api]), "rate-limit-overload")
    assert "8 tasks at 3 tokens a second each make 24" in finding.message
    assert "pool of 3 slots" in finding.fixes[0].text


def test_priorities_count_each_relative_once():
    diamond = task("a"), task("b", "a", priority_weight=10), task("c", "a", weight_rule="absolute")
    nodes = reviewed(
        dag("d", *diamond, task("e", "b", "c", priority_weight=100, weight_rule="upstream"))
    ).deployment.tasks
    assert [Priorities()[node] for node in nodes] == [112, 110, 1, 112]


@pytest.mark.parametrize(("days", "severity"), [(1, "info"), (-2, "error")])
def test_a_waiver_covers_what_follows_until_it_ends(days, severity):
    waiver = {"rule": "missing-pool", "resource": "x", "until": str(date.today() + timedelta(days))}  # noqa: DTZ011
    result = reviewed(dag("d", task("a", pool="x"), task("b", "a"), task("c")), waivers=[waiver], version="3.4")
    assert [finding.severity for finding in result.findings] == [severity] * 3
    assert verdicts(result)["d/a"] == "blocked"
    assert (result.tally()["waived"], bool(result.deployment.notes)) == ((3, False) if days > 0 else (0, True))


def test_the_upgrade_to_3_shows_what_the_new_ceiling_hits():
    wide = dag("d", task("t", map_count=50, pool="p", uses=["db"]))
    roomy = {"parallelism": 999, "workers": [{"name": "w", "concurrency": 999}], "pools": {"p": 100}}
    plan = validate(document(wide, version="2.11", dependencies=[{"name": "db", "max_concurrency": 20}], **roomy))
    comparison = compare_versions(plan, "3.1")
    rows = [(row.before, row.after, row.over) for row in comparison.dags + comparison.pools + comparison.dependencies]
    assert rows == [(16, 256, False), (16, 256, True), (16, 100, True)]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("version", ["2.11", "3.4"])
def test_a_healthy_deployment_of_500_dags_is_quiet(seed, version):
    findings = review(validate(healthy(500, seed, version))).findings
    assert [finding.message for finding in findings if finding.severity != "info"] == []
