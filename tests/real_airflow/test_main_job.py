"""A week with a real Airflow: sync, type values, lose a DAG in a deploy, get it back, and sync again."""

import json
import time

import httpx
import pytest

from planner.sources.airflow.client import Client
from planner.store import syncing
from tests.layers.site import Site
from tests.real_airflow.cluster import PASSWORD, USER, Cluster
from tests.real_airflow.environments import NEWEST

pytestmark = [pytest.mark.airflow, pytest.mark.django_db(transaction=True)]

IMPORTS = """
from datetime import datetime, timedelta
import airflow, pendulum
if airflow.__version__.startswith("3"):
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.sdk import DAG, Param
else:
    from airflow import DAG
    from airflow.models.param import Param
    from airflow.operators.bash import BashOperator
    from airflow.operators.empty import EmptyOperator
"""
FINANCE = """
class Milestone(EmptyOperator):
    pass

with DAG("finance", schedule="0 5 * * *", start_date=pendulum.datetime(2026, 1, 1, tz="Europe/Berlin"), catchup=False):
    build = BashOperator(task_id="build", bash_command="true", pool="warehouse", pool_slots={slots})
    Milestone(task_id="start") >> build >> BashOperator(task_id="publish", bash_command="true")
"""
OTHERS = """
def make(name, task={}, **options):
    with DAG(name, **{"schedule": None, "start_date": datetime(2026, 1, 1), **options}) as dag:
        BashOperator(task_id="work", bash_command="sleep 1", **task)
    globals()[name] = dag

make("on_demand")
make("endless_retries", {"retries": 99999, "queue": None})
make("negative_cap", max_active_runs=-1)
make("odd_params", params={"limit": float("inf"), "name": Param(None, type=["null", "string"])})
"""
POOLS = {"warehouse": {"slots": 4, "description": "Six connections at most"}}


@pytest.fixture(params=["2.11.2", NEWEST])
def airflow(request, tmp_path):
    cluster = Cluster(request.param, tmp_path, token_seconds=5)
    (cluster.dags / "finance.py").write_text(IMPORTS + FINANCE.format(slots=2))
    (cluster.dags / "others.py").write_text(IMPORTS + OTHERS)
    (tmp_path / "pools.json").write_text(json.dumps(POOLS))
    cluster.parse()
    cluster.run("pools", "import", "pools.json")
    cluster.run_task("on_demand", "work", "2026-02-01")
    with cluster.serving():
        yield cluster


@pytest.fixture
def fetched(monkeypatch):
    """The runs of the task instances that Airflow has sent."""
    runs, request = [], Client.request

    def noting(self, *arguments, **options):
        answer = request(self, *arguments, **options)
        runs.extend(instance["dag_run_id"] for instance in answer.get("task_instances", ()))
        return answer

    monkeypatch.setattr(Client, "request", noting)
    monkeypatch.setattr(syncing, "OVERLAP", 0)  # The two clocks are one here.
    return runs


def synced(site):
    job = site.sync()
    assert job["status"] == "done", job["message"]
    return job["result"]


def test_the_main_job(api, airflow, fetched):
    site = Site(api)
    token = airflow.new_token() if airflow.is_3 else "Airflow 2 takes no token"
    site.put("connection", url=airflow.url, token=token, username=USER, password=PASSWORD, poll=False)
    synced(site)
    site.upload("dags.json", airflow.serialized_rows())
    first_runs = set(fetched)
    assert (len(first_runs), site.get("history")["attempts"], "exceeds-pool" in site.rules()) == (1, 1, False)
    assert site.get("tasks/endless_retries/work")["retries"] == 10_000

    site.type("dags/finance", deadline="2h", owner="controlling")
    site.type("tasks/finance/build", duration="25m")
    site.type("dags/on_demand", schedule="@hourly")
    (airflow.dags / "finance.py").unlink()
    airflow.mark_stale("finance")
    synced(site)
    assert not site.has("dags/finance")

    (airflow.dags / "finance.py").write_text(IMPORTS + FINANCE.format(slots=5))
    airflow.parse()
    airflow.run_task("on_demand", "work", "2026-02-02")
    if airflow.is_3:
        time.sleep(5)
        refused = httpx.get(f"{airflow.url}/api/v2/dags", headers={"Authorization": f"Bearer {token}"})
        assert refused.status_code in (401, 403)
    fetched.clear()
    synced(site)

    (fault,) = [finding for finding in site.get("findings")["results"] if finding["rule"] == "exceeds-pool"]
    finance, build = site.get("dags/finance"), site.get("tasks/finance/build")
    assert fault["tasks"] == ["finance/build"]
    assert (finance["deadline"], finance["owner"], build["duration"]) == (7200, "controlling", 1500)
    assert (finance["timezone"], site.get("tasks/finance/start")["empty"]) == ("Europe/Berlin", True)
    assert site.get("dags/on_demand")["schedule"] == "@hourly"
    assert (len(set(fetched)), first_runs & set(fetched), site.get("history")["attempts"]) == (1, set(), 2)
    assert synced(site)["revision"] is None

    (airflow.home / "exported.json").write_text(json.dumps(site.get("export/pools")))
    airflow.run("pools", "import", "exported.json")
    assert airflow.sql("SELECT description FROM slot_pool WHERE pool = 'warehouse'") == [("Six connections at most",)]
