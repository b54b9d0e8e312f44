"""The exported query and the manual's, on the schema that Airflow's own migrations make."""

import os
import re
import subprocess
from pathlib import Path

import psycopg
import pytest
from psycopg.rows import dict_row

from planner.alerts.export import export
from planner.plan.read import validate
from tests.alerts.test_history import suggestions_for
from tests.alerts.workloads import history, plan_document
from tests.cli.test_files import slotwise
from tests.real_airflow.environments import NEWEST, airflow_python

pytestmark = [pytest.mark.airflow, pytest.mark.postgres]

ODD = """it's "a" {queue} \\ %s"""
DAG = f"""
from datetime import datetime
from airflow import DAG
from airflow.models.baseoperator import BaseOperator

with DAG("d", schedule=None, start_date=datetime(2026, 1, 1)):
    BaseOperator(task_id="stuck", queue={ODD!r})
    BaseOperator(task_id="fresh", queue="etl")
    BaseOperator(task_id="held", pool="api")
    BaseOperator(task_id="later", pool="api")
    BaseOperator(task_id="superseded", queue="etl")
"""


@pytest.mark.parametrize("version", ["2.11.2", "3.1.8", NEWEST])
def test_the_query_gives_the_gauges_and_pages(version, postgres_url, tmp_path):
    (tmp_path / "dags").mkdir()
    (tmp_path / "dags" / "d.py").write_text(DAG if version < "3" else DAG.replace(".models.baseoperator", ".sdk"))
    env = os.environ | {
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": postgres_url.replace("postgresql:", "postgresql+psycopg2:"),
        "SCARF_ANALYTICS": "false",
    }
    python = airflow_python(version, "psycopg2-binary", "asyncpg")
    for command in ("db migrate", "dags reserialize", "dags trigger d --run-id r"):
        done = subprocess.run([python, "-m", "airflow", *command.split()], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-2000:]
    odd = {"alert_overrides": [{"state": "queued", "resource": ODD, "page_after": "1h"}]}
    suggestions = suggestions_for(history("nightly", 1, 7), validate(plan_document(**odd)))
    scheduled_at = "updated_at" if version < "3" else "scheduled_dttm"
    waits = [("stuck", "queued", 550), ("fresh", "queued", 5), ("held", "scheduled", 3600), ("later", "scheduled", 9)]
    with psycopg.connect(postgres_url, row_factory=dict_row) as database:
        database.execute("UPDATE dag_run SET state = 'running'")
        for name, state, age in waits:
            column = "queued_dttm" if state == "queued" else scheduled_at
            change = f"state = %s, {column} = now() - %s * interval '1 second'"
            database.execute(f"UPDATE task_instance SET {change} WHERE task_id = %s", (state, age, name))
        if version == NEWEST:  # It keeps an earlier try in the table, in the state that it had.
            archived = "state = 'queued', queued_dttm = now() - interval '5 hours', working_set = NULL"
            database.execute(f"UPDATE task_instance SET {archived} WHERE task_id = 'superseded'")
        rows = database.execute(export(suggestions, "sql", "p", version)).fetchall()
    manual = re.search(
        r"```sh\n(psql.*?)```", (Path(__file__).parents[2] / "docs" / "importing.md").read_text(), re.DOTALL
    )
    command = manual[1].replace("dag_version_id", "fileloc_hash") if version < "3" else manual[1]  # As it says to.
    subprocess.run(["bash", "-ec", command], env=env | {"AIRFLOW_DATABASE": postgres_url}, cwd=tmp_path, check=True)
    assert "task_id: stuck" in slotwise("import", "dags.json", cwd=tmp_path).stdout
    shown = "resource", "waiting", "oldest_seconds", "severity", "task_id", "run_id", "map_index"
    assert [tuple(row[column] for column in shown) for row in rows] == [
        ("api", 2, 3600, "page", "held", "r", -1),
        (ODD, 1, 550, "page", "stuck", "r", -1),  # Ahead of the requeue, which would hide it from the hour's threshold.
        ("etl", 1, 5, None, "fresh", "r", -1),
    ]
