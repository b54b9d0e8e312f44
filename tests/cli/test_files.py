import json
import os
import subprocess
import sys

import pytest

from tests.cli import in_process
from tests.helpers import DATA
from tests.servers import SLOTWISE
from tests.stand_in import TOKEN, StandIn, serving

FIVE_SLOTS = DATA / "cases" / "five-slots-and-reports.yaml"


def slotwise(*arguments, **options):
    """In a process of its own. One such test for each command shows that it runs without Django being set up."""
    return subprocess.run([*SLOTWISE, *arguments], capture_output=True, text=True, **options)


def test_check_prints_json_alone_and_exits_with_1():
    done = slotwise("check", FIVE_SLOTS, "--format", "json")
    report = json.loads(done.stdout)
    assert (done.returncode, done.stderr) == (1, "")
    assert report["findings"][0]["tasks"] == ["finance/build"]
    blocked = {"task": "finance/build", "verdict": "blocked", "max_concurrent": 0, "binding_limit": "pool warehouse"}
    assert blocked in report["tasks"]


@pytest.mark.parametrize(("level", "status"), [("error", 0), ("warning", 1), ("never", 0)])
def test_fail_on(level, status):
    done = in_process.slotwise("check", "-", "--fail-on", level, stdin="dags: [{dag_id: d, tasks: [{task_id: t}]}]")
    assert done.status == status
    assert "does not say enough to judge 1 task" in done.out


def test_bad_input_exits_with_2_and_names_the_place(tmp_path):
    (tmp_path / "plan.yaml").write_text("name: a\npols: []")
    done = in_process.slotwise("check", "plan.yaml", "--format", "json", cwd=tmp_path)
    assert (done.status, done.out) == (2, "")
    assert done.err == "plan.yaml: line 2: pols: Unknown key. The nearest known key is 'pools'.\n"


def test_alerts():
    alerts = json.loads(in_process.slotwise("alerts", FIVE_SLOTS, "--format", "json").out)["alerts"]
    assert {"state", "resource", "warn_after_s", "page_after_s", "for_s", "basis", "samples", "reason"} <= set(
        alerts[0]
    )
    assert "No worker reads it" in in_process.slotwise("alerts", FIVE_SLOTS).out


def test_check_does_not_load_django():
    command = [sys.executable, "-X", "importtime", "-m", "planner", "check", FIVE_SLOTS]
    imports = subprocess.run(command, capture_output=True, text=True).stderr
    assert "planner.rules" in imports
    assert "django" not in imports


def test_import_prints_the_merged_plan_alone(tmp_path):
    with serving(StandIn(2)) as airflow:
        arguments = ["--airflow-url", airflow.url, "--save-history", tmp_path / "history.csv", "--format", "json"]
        done = slotwise(
            "import", DATA / "inputs" / "docker-compose.yaml", *arguments, env=os.environ | {"AIRFLOW_API_TOKEN": TOKEN}
        )
    plan = json.loads(done.stdout)
    assert (plan["airflow"]["version"], plan["airflow"]["schedulers"], len(plan["workers"])) == ("2.11", 2, 6)
    assert "Unknown: workers.worker-tenant.queues" in done.stderr
    assert in_process.slotwise("check", "-", stdin=done.stdout).status == 1
    assert "retry_once" in in_process.slotwise("import", tmp_path / "history.csv").out
