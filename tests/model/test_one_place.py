"""What is added to the model in one place reaches the rules, the forecast and triage."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

import planner
from planner.forecast.simulation import Simulator
from planner.limits import build
from planner.limits.kinds import Claims
from planner.limits.limit import Claim, Kind, Limit, Setting, State
from planner.plan.read import validate
from planner.plan.trigger_rules import ANY_FAILURE, TRIGGER_RULES, TriggerRule
from planner.triage.diagnosis import diagnose
from planner.triage.evidence import identified
from tests.helpers import ceiling, dag, document, flagged, task, verdicts
from tests.model.deployments import START, Trace

OWNER = Kind("max_owner_tasks", "Owner", State.SCHEDULED)


class ClaimsWithOwners(Claims):
    """A limit that Airflow does not have: all the DAGs of one owner share so many slots, and a task takes two."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        setting = Setting("settings", "", OWNER.name)
        self.owners = {name: Limit(OWNER, name, size, setting) for name, size in (("ana", 4), ("closed", 0))}

    def of_dag(self, dag):
        return (*super().of_dag(dag), Claim(self.owners[dag.owner], 2))


@pytest.fixture
def plan_with_owners(monkeypatch):
    monkeypatch.setattr(build, "Claims", ClaimsWithOwners)
    work = task("t", map_count=3, duration="10m")
    owners = {"a": "ana", "b": "ana", "c": "closed"}
    return validate(document(*(dag(name, work, owner=owner, schedule="@daily") for name, owner in owners.items())))


def test_a_new_kind_of_limit_reaches_the_rules(plan_with_owners):
    review = Trace(plan_with_owners).review
    assert ceiling(review, "a/t") == (2, "max_owner_tasks")
    assert flagged(review, "closed-limit") == ["c/t"]


def test_a_new_kind_of_limit_reaches_the_forecast(plan_with_owners):
    trace = Trace(replace(plan_with_owners, dags=plan_with_owners.dags[:2]))
    starts = sorted(round((attempt["started_at"] - START) / 600) for attempt in trace.attempts)
    assert starts == [0, 0, 1, 1, 2, 2]
    waits = Simulator(START, 1, 1, 1).forecast(trace.plan).result.waits
    assert waits[0].owed_to[0].limit == "max_owner_tasks of ana"


def test_a_new_kind_of_limit_reaches_triage(plan_with_owners):
    trace = Trace(plan_with_owners)
    last = max(trace.of("a/t") + trace.of("b/t"), key=lambda attempt: attempt["started_at"])
    report = trace.triage(last, START + 60)
    assert report.summary == "It waits for max_owner_tasks of ana, which is full"
    assert report.starts_in_s == pytest.approx(1140, abs=10)


def test_a_new_trigger_rule_reaches_all_three(monkeypatch):
    plan = validate(
        document(
            dag(
                "d",
                task("fails", queue="nobody"),
                task("fine"),
                task("after_failure", "fails", "fine"),
                task("after_success", "fine"),
                schedule="@daily",
            )
        )
    )
    monkeypatch.setitem(TRIGGER_RULES, "all_success", TriggerRule("skip_on_failure", skips_on=ANY_FAILURE))
    trace = Trace(plan)
    (finding,) = [finding for finding in trace.review.findings if finding.rule == "blocked-upstream"]
    assert (verdicts(trace.review)["d/after_failure"], "skipped" in finding.consequence) == ("blocked", True)
    # Under all_success the last task would be upstream_failed, and the run would fail.
    (row,) = Simulator(START, 1, 1, 1).forecast(plan).result.dags
    assert (row.failed, trace.of("d/after_failure"), len(trace.of("d/after_success"))) == (0, [], 1)
    evidence = identified({"dag_id": "d", "task_id": "after_failure", "run_id": "r", "state": "skipped"})
    assert diagnose(plan, evidence).boundary == "no-route"


def test_only_the_model_knows_versions_executors_and_trigger_rules():
    root = Path(planner.__file__).parent
    files = [file for package in ("rules", "forecast", "triage", "alerts") for file in (root / package).rglob("*.py")]
    rules = "|".join(name for name in TRIGGER_RULES if "_" in name)
    forbidden = re.compile(rf'plan\.airflow\b|\bBehaviour\b|Dispatch\.[A-Z]|== "\w+Executor"|"({rules})"')
    found = {str(file.relative_to(root)) for file in files if forbidden.search(file.read_text())}
    assert found == {
        "rules/upgrade.py",
        "triage/overlay.py",
    }  # These write a changed plan, from which a model is built.
