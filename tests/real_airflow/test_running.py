"""Slotwise's verdicts against what becomes of the tasks in a really running Airflow. See docs/proof.md."""

import json
import os
import shutil
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.real_airflow.cluster import PASSWORD, USER, Cluster
from tests.real_airflow.environments import NEWEST
from tests.servers import SLOTWISE

pytestmark = pytest.mark.airflow


class Stuck(NamedTuple):
    state: str | None
    rule: str  # That names it.
    cause: str  # The pool, DAG or asset that its finding must mention.
    verdict: str = "blocked"


NO_RUN = "no run"
STUCK = {
    "greedy_parent/run": Stuck("running", "wait-deadlock", "gate"),
    "starved_child/work": Stuck("scheduled", "wait-deadlock", "gate"),
    "greedy_sensor/wait": Stuck("running", "wait-deadlock", "turnstile"),
    "ledger/close": Stuck("scheduled", "wait-deadlock", "turnstile"),
    "greedy_sensor/use": Stuck(None, "blocked-upstream", "turnstile"),
    "misspelt/wait": Stuck("up_for_reschedule", "hopeless-wait", "legder"),
    "misspelt/use": Stuck(None, "blocked-upstream", "legder"),
    "no_delta/wait": Stuck("deferred", "hopeless-wait", "ledger"),
    "no_delta/use": Stuck(None, "blocked-upstream", "ledger"),
    "shop/refund": Stuck("scheduled", "missing-pool", "retired"),
    "needs_both/report": Stuck(NO_RUN, "never-triggered", "refunds"),
    "takes_old_arm/old": Stuck("scheduled", "missing-pool", "retired"),
    "takes_old_arm/join": Stuck(None, "blocked-arm", "retired", "at-risk"),
}
SKIPPED = ("takes_new_arm/old", "takes_old_arm/new")
HEALTHY_DAGS = ("deferring_parent", "fed_child", "right_delta", "needs_either")
DEADLOCKED = [task for task, stuck in STUCK.items() if stuck.rule == "wait-deadlock"]


def slotwise(*arguments):
    env = os.environ | {"AIRFLOW_USERNAME": USER, "AIRFLOW_PASSWORD": PASSWORD}
    done = subprocess.run([*SLOTWISE, *arguments], env=env, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    return done.stdout


def states_in(airflow):
    rows = airflow.sql("SELECT dag_id || '/' || task_id, state FROM task_instance WHERE working_set")
    return dict.fromkeys(STUCK, NO_RUN) | dict(rows)


def unexpected(states):
    """Every task that is neither stuck nor skipped succeeds."""
    expected = {task: stuck.state for task, stuck in STUCK.items()} | dict.fromkeys(SKIPPED, "skipped")
    found = {task: state for task, state in states.items() if state != expected.get(task, "success")}
    started = {task.partition("/")[0] for task in states}
    return found | {dag_id: NO_RUN for dag_id in HEALTHY_DAGS if dag_id not in started}


def settle(airflow, patience=900):
    deadline = time.monotonic() + patience
    while left := unexpected(states_in(airflow)):
        assert time.monotonic() < deadline, left
        time.sleep(2)


def triage(airflow, plan, name):
    dag_id, task_id = name.split("/")
    ((run_id,),) = airflow.sql(f"SELECT run_id FROM dag_run WHERE dag_id = '{dag_id}'")
    attempt = ["--dag-id", dag_id, "--run-id", run_id, "--task-id", task_id]
    return json.loads(slotwise("triage", plan, *attempt, "--airflow-url", airflow.url, "--format", "json"))


class Seen(NamedTuple):
    states: dict[str, str | None]
    plan: dict
    verdicts: dict[str, str]
    findings: list[dict]
    diagnoses: dict[str, dict]


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    home = tmp_path_factory.mktemp("running")
    airflow = Cluster(NEWEST, home)
    airflow.env["HOUR_OF_RUNS"] = str((datetime.now(UTC).hour + 12) % 24)
    shutil.copy(Path(__file__).with_name("running_dags.py"), airflow.dags)
    pools = {name: {"slots": 1, "description": ""} for name in ("gate", "turnstile", "door")}
    (home / "pools.json").write_text(json.dumps(pools))
    airflow.run("pools", "import", "pools.json")
    airflow.parse()
    plan, rows = home / "plan.json", home / "rows.json"
    with airflow.scheduling():
        settle(airflow)
        rows.write_text(airflow.serialized_rows())
        slotwise("import", rows, "--airflow-url", airflow.url, "--output", plan)
        diagnoses = {task: triage(airflow, plan, task) for task in DEADLOCKED}
        # The scheduler has had many more loops by now, in which a task that was only slow would have moved.
        states = states_in(airflow)
    assert not unexpected(states)
    report = json.loads(slotwise("check", plan, "--format", "json"))
    verdicts = {entry["task"]: entry["verdict"] for entry in report["tasks"]}
    assert verdicts.keys() == states.keys()
    return Seen(states, json.loads(plan.read_text()), verdicts, report["findings"], diagnoses)


@pytest.mark.parametrize("task", STUCK)
def test_a_task_that_stuck_is_flagged_with_its_cause(seen, task):
    stuck = STUCK[task]
    messages = [each["message"] for each in seen.findings if each["rule"] == stuck.rule and task in each["tasks"]]
    assert any(stuck.cause in message for message in messages), seen.findings
    assert seen.verdicts[task] == stuck.verdict


def test_no_task_that_succeeded_is_called_blocked(seen):
    succeeded = [task for task, state in seen.states.items() if state == "success"]
    assert [task for task in succeeded if seen.verdicts[task] == "blocked"] == []


def test_healthy_waits_and_triggers_stay_quiet(seen):
    verdicts = {task: verdict for task, verdict in seen.verdicts.items() if task.partition("/")[0] in HEALTHY_DAGS}
    assert verdicts == dict.fromkeys(verdicts, "ok")


def test_history_was_read(seen):
    (ledger,) = [dag for dag in seen.plan["dags"] if dag["dag_id"] == "ledger"]
    assert [task["task_id"] for task in ledger["tasks"] if "duration" in task] == ["prepare"]


@pytest.mark.parametrize("task", DEADLOCKED)
def test_triage_does_not_say_to_let_a_deadlock_wait(seen, task):
    diagnosis = seen.diagnoses[task]
    assert diagnosis["boundary"] == "never-fits", diagnosis
    assert STUCK[task].cause in " ".join([diagnosis["summary"], *diagnosis["because"]])
    assert "let it wait" not in diagnosis["next_step"].lower()
