import json
import os
import subprocess

import pytest

from tests.real_airflow.cluster import PASSWORD, USER, Cluster
from tests.real_airflow.environments import NEWEST
from tests.servers import SLOTWISE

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


def test_a_planted_fault_is_found_in_the_newest_airflow(tmp_path):
    airflow = Cluster(NEWEST, tmp_path)
    (airflow.dags / "finance.py").write_text(DAG)
    (tmp_path / "pools.json").write_text(slotwise("import", "-", "--format", "pools", input=POOLS))
    for command in ("dags reserialize", "pools import pools.json", "dags trigger finance"):
        airflow.run(*command.split())
    env = os.environ | {"AIRFLOW_USERNAME": USER, "AIRFLOW_PASSWORD": PASSWORD}
    with airflow.serving():
        plan = slotwise("import", "--airflow-url", airflow.url, "--format", "json", env=env, check=True)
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
