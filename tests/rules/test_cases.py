import json

import pytest

from planner.plan.read import read_plan
from planner.rules.review import review
from tests.helpers import DATA, ceiling, flagged, verdicts

EXPECTED = json.loads((DATA / "cases" / "expected.json").read_text())


@pytest.mark.parametrize("case", sorted((DATA / "cases").glob("*.yaml")), ids=lambda path: path.stem)
def test_case(case):
    result, expected = review(read_plan(case.read_bytes())), EXPECTED[case.stem]
    for rule, tasks in expected["fires"].items():
        assert rule in {finding.rule for finding in result.findings}
        assert set(tasks) <= set(flagged(result, rule))
    loud = {finding.rule for finding in result.findings if finding.severity != "info"}
    assert not (loud if expected["silent"] == "*" else loud & set(expected["silent"]))
    if "blocked" in expected:
        assert sorted(name for name, verdict in verdicts(result).items() if verdict == "blocked") == expected["blocked"]


def recorded(major):
    observed = json.loads((DATA / "recorded" / f"airflow{major}-observed.json").read_text())
    plan = read_plan((DATA / "recorded" / "faults.yaml").read_bytes())
    plan.airflow.version = observed["airflow_version"]
    return review(plan), observed["outcomes"]


@pytest.mark.parametrize("major", [2, 3])
def test_exactly_the_tasks_that_never_ran_on_real_airflow_are_blocked(major):
    result, outcomes = recorded(major)
    assert {name: verdict == "blocked" for name, verdict in verdicts(result).items()} == {
        name: outcome != "ran" for name, outcome in outcomes.items()
    }
    assert flagged(result, "held-by-stuck-task") == ["shared_pool/ping", "shared_pool_urgent/ping"]


@pytest.mark.parametrize(("major", "runs_at_once"), [(2, 1), (3, 4)])
def test_a_backfill_adds_runs_only_in_airflow_3(major, runs_at_once):
    assert ceiling(recorded(major)[0], "daily_history/load")[0] == runs_at_once


@pytest.mark.parametrize(("version", "hidden"), [("3.0", True), ("3.3", True), ("3.4", False)])
def test_only_some_versions_examine_backfills_last(version, hidden):
    plan = read_plan((DATA / "cases" / "backfill-never-examined.yaml").read_bytes())
    plan.airflow.version = version
    assert bool(flagged(review(plan), "scheduler-crowding")) == hidden
