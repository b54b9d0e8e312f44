import json
import os
import subprocess
import time
from urllib.request import urlopen

import pytest

from tests.real_airflow.environments import NEWEST, airflow_python
from tests.servers import SLOTWISE, free_port, running

pytestmark = pytest.mark.airflow

DAG = """
from datetime import datetime, timedelta
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

with DAG("finance", schedule=timedelta(minutes=90), start_date=datetime(2026, 1, 1), dagrun_timeout=timedelta(hours=2)):
    build = BashOperator(task_id="build", bash_command="true", pool="warehouse", pool_slots=5)
    build >> BashOperator(task_id="publish", bash_command="true", retries=2, retry_exponential_backoff=3)
"""
POOLS = "pools: [{name: warehouse, slots: 4}, {name: endless, slots: -1, include_deferred: true}]"


def slotwise(*arguments, **options):
    return subprocess.run([*SLOTWISE, *arguments], stdout=subprocess.PIPE, text=True, **options).stdout


def wait_for(url):
    for _ in range(120):
        try:
            return urlopen(url).close()
        except OSError:
            time.sleep(1)
    pytest.fail(f"{url} never answered")


def test_a_planted_fault_is_found_in_the_newest_airflow(tmp_path):
    airflow, port = [airflow_python(NEWEST), "-m", "airflow"], free_port()
    (tmp_path / "dags").mkdir()
    (tmp_path / "dags" / "finance.py").write_text(DAG)
    (tmp_path / "pools.json").write_text(slotwise("import", "-", "--format", "pools", input=POOLS))
    (tmp_path / "passwords.json").write_text('{"viewer": "read only"}')
    env = os.environ | {
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
        "AIRFLOW__CORE__PARALLELISM": "9",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "viewer:viewer",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(tmp_path / "passwords.json"),
        "AIRFLOW__API__EXPOSE_CONFIG": "True",
        "SCARF_ANALYTICS": "false",
        "AIRFLOW_USERNAME": "viewer",
        "AIRFLOW_PASSWORD": "read only",
    }
    for command in ("db migrate", "dags reserialize", "pools import pools.json", "dags trigger finance"):
        subprocess.run([*airflow, *command.split()], env=env, cwd=tmp_path, check=True, capture_output=True)
    server = [*airflow, "api-server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    with running(server, r"\S", patience=120, env=env):
        wait_for(f"http://127.0.0.1:{port}/api/v2/version")
        plan = slotwise("import", "--airflow-url", f"http://127.0.0.1:{port}", "--format", "json", env=env, check=True)
    document = json.loads(plan)
    (dag,) = document["dags"]
    assert (document["airflow"]["parallelism"], dag["schedule"], dag["dagrun_timeout"]) == (9, "1h30m", 7200)
    assert {"name": "endless", "slots": -1, "include_deferred": True} in document["pools"]
    assert {"retries": 2, "retry_backoff": 3}.items() <= dag["tasks"][1].items()
    findings = json.loads(slotwise("check", "-", "--format", "json", input=plan))["findings"]
    assert [(f["rule"], f["tasks"]) for f in findings if f["severity"] == "error"] == [
        ("exceeds-pool", ["finance/build"]),
        ("blocked-upstream", ["finance/publish"]),
    ]
