"""The commands that need the data, as real processes, when it is in use, locked, full or out of reach."""

import resource
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.helpers import FIVE_SLOTS
from tests.operations.test_faults import rows
from tests.servers import SLOTWISE, environment, eventually, free_port, running, slotwise_server

pytestmark = pytest.mark.processes
WSGI_SERVER = [sys.executable, "-c", "import planner.site.wsgi, time; print('loaded', flush=True); time.sleep(600)"]


def slotwise(env, *arguments, **options):
    return subprocess.run([*SLOTWISE, *arguments], env=env, capture_output=True, text=True, timeout=120, **options)


def refusal(env, *arguments, **options):
    done = slotwise(env, *arguments, **options)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    return done.stderr


def no_room():
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))


@pytest.fixture
def env(tmp_path):
    """For a data folder that has a backup beside it."""
    variables = environment(tmp_path / "data", SLOTWISE_LOCK_WAIT="0.2")
    slotwise(variables, "token", "owner", "--create").check_returncode()
    slotwise(variables, "backup", tmp_path / "backup").check_returncode()
    return variables


@pytest.mark.parametrize(
    ("command", "ready"),
    [([*SLOTWISE, "serve", "--port", "0"], "is running"), ([*SLOTWISE, "worker"], "waiting"), (WSGI_SERVER, "loaded")],
    ids=["serve", "worker", "wsgi"],
)
def test_a_restore_refuses_until_slotwise_has_stopped(env, tmp_path, command, ready):
    with running(command, ready, env=env):
        assert "Slotwise is running" in refusal(env, "restore", tmp_path / "backup", "--yes")
    slotwise(env, "restore", tmp_path / "backup", "--yes").check_returncode()


def test_nothing_starts_during_a_restore(env, tmp_path):
    command = [*SLOTWISE, "restore", tmp_path / "backup"]
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as asking:
        assert asking.stdout.read(1)
        assert "is being restored" in refusal(env, "serve", "--port", "0")
        assert "Restored" in asking.communicate("y\n")[0]


def test_a_backup_and_a_restore_without_room_say_so_and_leave_nothing(env, tmp_path):
    before = sorted(tmp_path.rglob("*key"))
    assert "No backup was made" in refusal(env, "backup", tmp_path / "second", preexec_fn=no_room)
    assert "too large" in refusal(env, "restore", tmp_path / "backup", "--yes", preexec_fn=no_room)
    assert sorted(tmp_path.rglob("*key")) == before
    assert sorted(path.name for path in tmp_path.rglob("*") if path.is_dir()) == ["backup", "data"]


def test_a_locked_database_can_be_served_and_backed_up_but_not_changed(env, tmp_path):
    with closing(sqlite3.connect(tmp_path / "data" / "slotwise.sqlite3", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert "The database is locked" in refusal(env, "token", "owner")
        assert "The database is locked" in refusal(env, "serve", "--demo", "--port", "0")
        slotwise(env, "backup", tmp_path / "second").check_returncode()
        with running([*SLOTWISE, "serve", "--port", "0"], "is running", env=env):
            pass


def test_commands_say_in_a_line_why_they_cannot_use_the_data(env, tmp_path):
    assert "cannot be written to" in refusal(environment(tmp_path / "new"), "token", "owner", preexec_fn=no_room)
    assert "surrogate" in refusal(env, "token", b"\xff")
    (tmp_path / "data" / "slotwise.sqlite3").write_text("ruined " * 1000)
    assert "is damaged" in refusal(env, "serve")
    nowhere = env | {"DATABASE_URL": f"postgresql://me:hunter2@127.0.0.1:{free_port()}/none"}
    message = refusal(nowhere, "worker")
    assert ("cannot be reached" in message, "hunter2" in message) == (True, False)


@pytest.mark.postgres
def test_a_server_answers_while_postgresql_is_away_and_recovers(tmp_path, postgres_server, postgres_url):
    name, admin = postgres_url.rpartition("/")[2], {"DATABASE_URL": f"{postgres_server}/postgres"}
    with slotwise_server(tmp_path, DATABASE_URL=postgres_url) as site:
        site.api.post("/api/v1/plans/import/", content=FIVE_SLOTS).raise_for_status()
        rows(admin, f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        rows(admin, f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'")
        for path in ("/healthz", "/api/v1/plans/"):
            answer = site.api.get(path)
            assert (answer.status_code, "cannot be reached" in answer.json()["errors"][0]["message"]) == (503, True)
        rows(admin, f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        site.api.put("/api/v1/plans/1/connection/", json={"url": f"http://127.0.0.1:{free_port()}"}).raise_for_status()
        for kind, status in (("upgrade", "done"), ("sync", "failed")):
            job = site.api.post(f"/api/v1/plans/1/{kind}/").headers["Location"]
            eventually(lambda job=job, status=status: site.api.get(job).json()["status"] == status)
