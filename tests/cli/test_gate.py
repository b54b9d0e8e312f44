import json

import pytest

from tests.cli import in_process
from tests.cli.test_files import slotwise
from tests.helpers import DATA

PLAN = """\
name: prod
pools: [{name: "a,b%", slots: 4}]
workers: [{name: w}]
dags:
  - dag_id: d
    tasks:
      - task_id: big
        pool: "a,b%"
        pool_slots: 5
"""
ANOTHER = '      - {task_id: bigger, pool: "a,b%", pool_slots: 6}\n'


@pytest.fixture
def check(tmp_path):
    def run(*arguments, **files):
        for name, content in ({"plan": PLAN} | files).items():
            (tmp_path / name).write_text(content)
        return in_process.slotwise("check", *arguments, cwd=tmp_path)

    return run


def test_annotations_and_sarif_point_at_the_line(check):
    (line,) = check("plan", "--format", "github").out.splitlines()
    assert line.startswith(
        "::error file=plan,line=9,title=exceeds-pool%3A a%2Cb%25::d/big asks for 5 slots; a,b%25 has 4.%0A"
    )
    (result,) = json.loads(check("plan", "--format", "sarif").out)["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "plan"},
        "region": {"startLine": 9},
    }


@pytest.mark.parametrize("form", ["plan", "report"])
def test_only_new_findings_fail_against_a_baseline(check, form):
    old = PLAN if form == "plan" else check("plan", "--format", "json").out
    assert check("plan", "--baseline", "old", old=old).status == 0
    assert check("plan", "--baseline", "old", plan=PLAN + ANOTHER).status == 1
    assert check("plan", "--baseline", "old", old='{"findings": [1]}').status == 2


def test_a_waived_finding_does_not_fail(check):
    done = check("plan", "waivers", "--fail-on", "info", waivers="waivers: [{rule: exceeds-pool, reason: moving}]")
    assert (done.status, "waived: moving" in done.out) == (0, True)


def test_plans_of_different_names_are_checked_apart(check):
    report = json.loads(
        check("plan", "other", "--format", "json", other=PLAN.replace("prod", "test").replace("5", "4")).out
    )
    assert [(task["plan"], task["verdict"]) for task in report["tasks"]] == [("prod", "blocked"), ("test", "ok")]


def test_other_sources_are_laid_over_the_plan(check):
    assert "missing-pool" in check("plan", DATA / "inputs" / "pools-keyed.json").out


def test_upgrade():
    done = slotwise("upgrade", DATA / "cases" / "backfill-adds-to-shared-budget.yaml", "--from", "2.11", "--to", "3.1")
    assert "ledger-db: 1 → 11 (it has 6)" in done.stdout
    assert "Appears: dependency-overload" in done.stdout
