"""The command that the backfill planner prints makes real Airflow run as many dates as the planner counted."""

import shlex
from datetime import UTC, datetime, timedelta

import pytest

from tests.forecast.test_backfill import planned, sales
from tests.real_airflow.cluster import Cluster
from tests.real_airflow.environments import NEWEST

pytestmark = pytest.mark.airflow

ZONE = "America/Los_Angeles"
DAG = """
import pendulum
from airflow import DAG
from {module} import EmptyOperator

with DAG("sales", schedule="0 22 * * *", start_date=pendulum.datetime(2020, 1, 1, tz="{zone}"), catchup=False):
    EmptyOperator(task_id="load")
"""


@pytest.mark.parametrize("version", ["2.11.2", NEWEST])
def test_airflow_runs_the_dates_that_were_counted(version, tmp_path):
    airflow = Cluster(version, tmp_path)
    module = "airflow.providers.standard.operators.empty" if airflow.is_3 else "airflow.operators.empty"
    (airflow.dags / "sales.py").write_text(DAG.format(module=module, zone=ZONE))
    airflow.env["AIRFLOW__SCHEDULER__JOB_HEARTBEAT_SEC"] = "1"  # Airflow 2's backfill sleeps this long in each loop.
    airflow.parse()
    now = datetime.now(UTC)

    def backfill(first, last):
        """The runs that the planner counts, and those that Airflow then makes or makes again."""
        plan = planned(sales("0 22 * * *", timezone=ZONE), version=version, from_date=first, to_date=last, start=now)
        # As if every earlier run had succeeded long ago. A run that is made again loses this mark.
        airflow.sql("UPDATE dag_run SET state = 'success'")
        airflow.sql("UPDATE task_instance SET state = 'success', end_date = '2001-01-01 00:00:00.000000'")
        if airflow.is_3:
            airflow.sql("UPDATE backfill SET completed_at = created_at")
        program, *arguments = shlex.split(plan.command)
        assert program == "airflow"
        airflow.run(*arguments)
        if airflow.is_3:  # The scheduler runs them, so the command leaves them queued.
            made = airflow.sql("SELECT count(*) FROM dag_run WHERE state = 'queued'")
        else:
            ran_now = "state = 'success' AND end_date NOT LIKE '2001-%'"
            made = airflow.sql(f"SELECT count(*) FROM task_instance WHERE {ran_now}")
        return plan.runs, made[0][0]

    # The clocks go back on 2 November, and each evening's run falls on the next day in UTC.
    assert backfill("2025-11-02", "2025-11-02") == (1, 1)
    assert backfill("2025-11-01", "2025-11-03") == (3, 3)
    counted, made = backfill(now.date() - timedelta(days=4), now.date() + timedelta(days=5))
    assert 2 <= counted == made <= 5
