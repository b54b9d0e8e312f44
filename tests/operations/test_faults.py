"""Real processes that are crowded, or killed in the middle of their work."""

import os
import signal
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import httpx
import psycopg
import pytest

from tests.forecast.simpy_model import workload
from tests.helpers import dag, document, task
from tests.servers import SLOTWISE, eventually, running, slotwise_server

pytestmark = pytest.mark.processes


def connected(env):
    if url := env.get("DATABASE_URL"):
        return psycopg.connect(url, autocommit=True)
    return closing(sqlite3.connect(f"{env['SLOTWISE_DATA_DIR']}/slotwise.sqlite3", isolation_level=None, timeout=60))


def rows(env, sql):
    with connected(env) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None


def imported(site, plan):
    return f"/api/v1/plans/{site.api.post('/api/v1/plans/import/', json=plan).raise_for_status().json()['id']}"


def test_twenty_writers_lose_no_edit(tmp_path, database):
    with slotwise_server(tmp_path, **database) as one, slotwise_server(tmp_path, **database) as other:
        url = imported(one, document(dag("d", task("t")), pools={"counter": 0}, name="p"))

        def write(number):
            api = (one, other)[number % 2].api
            for turn in range(3):
                api.post(f"{url}/tasks/", json={"dag_id": "d", "task_id": f"t{number}_{turn}"}).raise_for_status()
            while True:
                read = api.get(f"{url}/pools/counter/").raise_for_status()
                change = {"json": {"slots": read.json()["slots"] + 1}, "headers": {"If-Match": read.headers["ETag"]}}
                if (answer := api.patch(f"{url}/pools/counter/", **change)).status_code != 412:
                    return answer.raise_for_status()

        with ThreadPoolExecutor(20) as writers:
            list(writers.map(write, range(20)))
        plan = one.api.get(f"{url}/export/").json()
        assert (len(plan["dags"][0]["tasks"]), plan["pools"][0]["slots"]) == (61, 20)
        assert one.api.get(f"{url}/").json()["revision"] == 81


def test_a_server_killed_in_an_import_leaves_the_plan_whole(tmp_path, database):
    with slotwise_server(tmp_path, **database) as site, ThreadPoolExecutor() as background:
        url = imported(site, workload(5, 5, 2, 4, 4) | {"name": "p"})
        before, log = site.api.get(f"{url}/export/").json(), tmp_path / "slotwise.sqlite3-wal"
        importing = background.submit(imported, site, workload(5000, 20, 2, 4, 4) | {"name": "p"})
        writing = "SELECT 1 FROM pg_locks WHERE relation = 'store_task'::regclass AND mode = 'RowExclusiveLock'"
        eventually(lambda: rows(site.env, writing) if database else log.stat().st_size > 5 * 2**20)
        site.process.kill()
        assert isinstance(importing.exception(), httpx.TransportError)
    with slotwise_server(tmp_path, **database) as site:
        assert site.api.get(f"{url}/export/").json() == before
        assert site.api.get(f"{url}/revisions/").json()["count"] == 1


def test_the_job_of_a_killed_worker_fails_visibly_and_runs_again(tmp_path, database):
    with slotwise_server(tmp_path, **database) as site:
        url = imported(site, workload(200, 20, 4, 50, 50))
        job = site.api.post(f"{url}/forecast/", json={"replications": 200}).headers["Location"]
        ((worker,),) = eventually(lambda: rows(site.env, "SELECT worker FROM store_job WHERE status = 'running'"))
        os.kill(int(worker.rpartition(":")[2]), signal.SIGKILL)
        rows(site.env, "UPDATE store_job SET heard_at = '2020-01-01 00:00:00'")  # Rather than wait out the silence.
        assert "worker stopped" in site.api.get(job).json()["message"]
        again = site.api.post(job).headers["Location"]  # `serve` has to start a new worker for this.
        assert eventually(lambda: site.api.get(again).json()["result"])["waits"]


@pytest.mark.postgres
def test_two_workers_share_the_jobs_and_each_is_done_once(tmp_path, postgres_url):
    with slotwise_server(tmp_path / "one", DATABASE_URL=postgres_url) as site, ExitStack() as stack:
        elsewhere = site.env | {"SLOTWISE_DATA_DIR": str(tmp_path / "other")}
        stack.enter_context(running([*SLOTWISE, "worker"], "waiting for jobs", env=elsewhere))
        url = imported(site, workload(40, 10, 3, 2, 2))

        def ended():
            time.sleep(0.2)
            return not rows(site.env, "SELECT 1 FROM store_job WHERE status IN ('queued', 'running')")

        for seed in range(16):
            site.api.post(f"{url}/forecast/", json={"seed": seed, "days": 1}).raise_for_status()
        eventually(ended)
        assert rows(site.env, "SELECT count(*), count(DISTINCT worker) FROM store_job WHERE status = 'done'") == [
            (16, 2)
        ]
        assert rows(site.env, "SELECT DISTINCT count(*) FROM store_dagforecast GROUP BY job_id") == [(40,)]
        advice = site.api.post(f"{url}/advice/", json={"wait_goal": "1m"}).headers["Location"]
        eventually(ended)
        assert site.api.get(advice).json()["message"] == ""
        assert rows(site.env, "SELECT count(DISTINCT worker) FROM store_job WHERE kind = 'trial'") == [(2,)]


def test_throttles_hold_across_processes(tmp_path, database):
    variables = database | {"SLOTWISE_API_RATE": "5"}
    with slotwise_server(tmp_path, **variables) as one, slotwise_server(tmp_path, **variables) as other:
        eventually(lambda: time.time() % 60 < 55)  # The count starts afresh each minute.
        answers = [site.api.get("/api/v1/plans/") for site in (one, other) * 3]
        assert [answer.status_code for answer in answers] == [200] * 5 + [429]
        assert 0 < int(answers[-1].headers["Retry-After"]) <= 60

        def wrong_login(site):
            site.api.get("/login/")
            form = {"username": "owner", "password": "wrong", "csrfmiddlewaretoken": site.api.cookies["slotwise_csrf"]}
            return site.api.post("/login/", data=form).status_code

        assert [wrong_login(site) for site in (one, other) * 5] == [200] * 9 + [429]


def test_one_setting_prepares_for_a_tls_proxy(tmp_path):
    with slotwise_server(tmp_path, SLOTWISE_URL="https://slotwise.example.com") as site:
        check = [*SLOTWISE, "manage", "check", "--deploy", "--fail-level", "WARNING"]
        assert subprocess.check_output(check, env=site.env, text=True).endswith("no issues (0 silenced).\n")
        answer = site.api.get("/login/", headers={"Host": "slotwise.example.com"})
        assert (answer.status_code, "Secure" in answer.headers["Set-Cookie"]) == (200, True)
