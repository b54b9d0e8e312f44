"""The manual's own commands for backing up, restoring and moving."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests import postgres
from tests.api.test_sources import rows
from tests.helpers import FIVE_SLOTS
from tests.servers import eventually, slotwise_server
from tests.stand_in import TOKEN, StandIn, serving

pytestmark = pytest.mark.processes
MANUAL = (Path(__file__).parents[2] / "docs" / "operations.md").read_text()
URL = "/api/v1/plans/1"


def follow(heading, folder, env, answers=""):
    script = re.search(rf"### {heading}\n.*?```sh\n(.*?)```", MANUAL, re.DOTALL)[1]
    path = os.pathsep.join([str(Path(sys.executable).parent), str(postgres.PROGRAMS), env["PATH"]])
    subprocess.run(["bash", "-ec", script], cwd=folder, env=env | {"PATH": path}, input=answers.encode(), check=True)


def fill(site, airflow):
    site.api.post("/api/v1/plans/import/", content=FIVE_SLOTS)
    site.api.post(f"{URL}/sources/", content=rows(("a", "success", 2, 100)))
    site.api.patch(f"{URL}/pools/warehouse/", json={"slots": 3})
    site.api.post(f"{URL}/cases/", json={"dag_id": "finance", "task_id": "build", "run_id": "r"})
    site.api.put(f"{URL}/connection/", json={"url": airflow.url, "token": TOKEN, "poll": False})
    return contents(site, site.token)


def contents(site, token):
    parts = "export", "findings", "revisions/1", "history", "history/waits", "cases/1/markdown", "connection"
    answers = [site.api.get(f"{URL}/{part}/", headers={"Authorization": f"Token {token}"}) for part in parts]
    return token, [a.raise_for_status().json() if "json" in a.headers["Content-Type"] else a.text for a in answers]


def assert_whole(site, saved):
    assert contents(site, saved[0]) == saved
    job = site.api.post(f"{URL}/sync/").headers["Location"]  # It needs the credentials, and writes new rows.
    assert eventually(lambda: site.api.get(job).json()["result"], 30)["revision"]


@pytest.fixture
def airflow():
    with serving(StandIn()) as own:
        yield own


def test_backing_up_and_restoring_sqlite(tmp_path, airflow):
    with slotwise_server(tmp_path / "data") as site:
        saved = fill(site, airflow)
        follow("Back up SQLite", tmp_path, site.env)
        site.api.patch(f"{URL}/pools/warehouse/", json={"slots": 77}).raise_for_status()
    follow("Restore SQLite", tmp_path, site.env, answers="y\n")
    (replaced,) = (tmp_path / "data").glob("replaced-*")
    with slotwise_server(replaced) as site:
        assert site.api.get(f"{URL}/pools/warehouse/").json()["slots"] == 77
    for folder in ("data", "slotwise-backup"):
        with slotwise_server(tmp_path / folder) as site:
            assert_whole(site, saved)


@pytest.mark.postgres
def test_moving_to_postgres_then_backing_up_and_restoring_it(tmp_path, airflow, postgres_server, postgres_url):
    with slotwise_server(tmp_path / "data") as site:
        saved = fill(site, airflow)
    follow("Move from SQLite to PostgreSQL", tmp_path, site.env | {"NEW_DATABASE_URL": postgres_url})
    restored = postgres.new_database(postgres_server, "restored")
    with slotwise_server(tmp_path / "data", DATABASE_URL=postgres_url) as site:
        follow("Back up PostgreSQL", tmp_path, site.env | {"NEW_DATABASE_URL": restored})
        assert_whole(site, saved)
    with slotwise_server(tmp_path / "data", DATABASE_URL=restored) as site:
        assert_whole(site, saved)
