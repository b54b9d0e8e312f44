"""A real Airflow, with its API on loopback."""

import json
import os
import signal
import sqlite3
import subprocess
from contextlib import ExitStack, closing, contextmanager, suppress

import httpx

from tests.real_airflow.environments import airflow_python
from tests.servers import eventually, free_port, running

USER, PASSWORD = "viewer", "read only"


class Cluster:
    def __init__(self, version, home, token_seconds=86400):
        self.is_3, self.home, self.port = version.startswith("3"), home, free_port()
        self.python = airflow_python(version)
        self.url, self.dags = f"http://127.0.0.1:{self.port}", home / "dags"
        self.dags.mkdir(parents=True)
        (home / "passwords.json").write_text(json.dumps({USER: PASSWORD}))
        options = {
            "CORE__LOAD_EXAMPLES": "False",
            "CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
            "CORE__PARALLELISM": "9",
            "CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL": "0",
            "USAGE_DATA_COLLECTION__ENABLED": "False",
        }
        if self.is_3:
            options |= {
                "CORE__SIMPLE_AUTH_MANAGER_USERS": f"{USER}:viewer",
                "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(home / "passwords.json"),
                "API__EXPOSE_CONFIG": "True",
                "API__BASE_URL": self.url,
                "API_AUTH__JWT_EXPIRATION_TIME": str(token_seconds),
                "API_AUTH__JWT_LEEWAY": "0",
            }
        else:
            options["API__AUTH_BACKENDS"] = "airflow.api.auth.backend.basic_auth"
        self.env = os.environ | {f"AIRFLOW__{name}": value for name, value in options.items()}
        self.env |= {"AIRFLOW_HOME": str(home), "SCARF_ANALYTICS": "false"}
        self.env["PATH"] = os.pathsep.join([str(self.python.parent), self.env["PATH"]])
        self.run("db", "migrate")
        if not self.is_3:
            self.run("sync-perm")
            person = f"--username {USER} --role Viewer --firstname a --lastname b --email viewer@example.com"
            self.run("users", "create", *person.split(), "--password", PASSWORD)

    def run(self, *arguments):
        command = [self.python, "-m", "airflow", *arguments]
        done = subprocess.run(command, env=self.env, cwd=self.home, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
        return done.stdout

    def sql(self, statement):
        with closing(sqlite3.connect(self.home / "airflow.db", timeout=60, isolation_level=None)) as database:
            return database.execute(statement).fetchall()

    def parse(self):
        self.run("dags", "reserialize")

    def run_task(self, dag_id, task_id, day):
        if self.is_3:
            self.run("dags", "test", dag_id, day)
        else:  # Its `dags test` records no start time.
            self.run("dags", "trigger", dag_id, "--exec-date", day)
            self.run("tasks", "run", dag_id, task_id, day, "--local")

    def mark_stale(self, dag_id):
        """As the DAG processor does, some minutes after a DAG's file has gone."""
        self.sql(f"UPDATE dag SET {'is_stale = 1' if self.is_3 else 'is_active = 0'} WHERE dag_id = '{dag_id}'")

    def serialized_rows(self):
        rows = self.sql("SELECT dag_id, data, last_updated FROM serialized_dag")
        return json.dumps([dict(zip(("dag_id", "data", "last_updated"), row, strict=True)) for row in rows])

    def serialized_rows_with_code(self):
        key = "dag_version_id" if self.is_3 else "fileloc_hash"
        columns = ("dag_id", "data", "last_updated", "source_code")
        rows = self.sql(
            f"SELECT s.dag_id, data, s.last_updated, source_code FROM serialized_dag s LEFT JOIN dag_code USING ({key})"
        )
        return json.dumps([dict(zip(columns, row, strict=True)) for row in rows])

    def new_token(self):
        answer = httpx.post(f"{self.url}/auth/token", json={"username": USER, "password": PASSWORD}, timeout=60)
        return answer.json()["access_token"]

    def _answers(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/api/v{2 if self.is_3 else 1}/version", timeout=60).status_code < 500

    @contextmanager
    def serving(self):
        server = ["api-server", "--host"] if self.is_3 else ["webserver", "--hostname"]
        command = [self.python, "-m", "airflow", *server, "127.0.0.1", "--port", str(self.port), "--workers", "1"]
        with running(command, r"\S", patience=180, env=self.env):
            eventually(self._answers, 180)
            yield self

    @contextmanager
    def scheduling(self):
        """All of Airflow 3, with LocalExecutor. Its log servers stay off, as they would listen on every interface."""
        options = {
            "CORE__EXECUTOR": "LocalExecutor",
            "CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "LOGGING__WORKER_LOG_SERVER_PORT": str(free_port()),
            "LOGGING__TRIGGER_LOG_SERVER_PORT": str(free_port()),
            # On a busy machine, a slow parse or reply must not fail a task.
            "CORE__DAGBAG_IMPORT_TIMEOUT": "300",
            "DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": "300",
            "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "300",
            "WORKERS__EXECUTION_API_TIMEOUT": "120",
            "SCHEDULER__SCHEDULER_HEALTH_CHECK_THRESHOLD": "300",
            "TRIGGERER__TRIGGERER_HEALTH_CHECK_THRESHOLD": "300",
        }
        self.env |= {f"AIRFLOW__{name}": value for name, value in options.items()}
        self.sql("PRAGMA journal_mode = WAL")  # So that readers do not hold up the writers.
        with self.serving(), ExitStack() as stack:
            for component in ("dag-processor", "triggerer --skip-serve-logs", "scheduler --skip-serve-logs"):
                stack.enter_context(self._in_own_session(component.split()))
            yield self

    @contextmanager
    def _in_own_session(self, arguments):
        """A scheduler that is asked to stop waits for its tasks, and a deadlocked one never ends."""
        command = [self.python, "-m", "airflow", *arguments]
        with (self.home / f"{arguments[0]}.log").open("w") as log:
            process = subprocess.Popen(command, env=self.env, stdout=log, stderr=log, start_new_session=True)
        try:
            yield
        finally:
            _kill_session(process.pid)
            process.wait()


def _kill_session(leader):
    """Each task has a process group of its own, but stays in the session."""
    os.killpg(leader, signal.SIGKILL)
    for pid in map(int, subprocess.check_output(["ps", "-A", "-o", "pid="]).split()):
        with suppress(ProcessLookupError, PermissionError):
            if os.getsid(pid) == leader:
                os.kill(pid, signal.SIGKILL)
