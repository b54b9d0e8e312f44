"""Cases that version 0.1 stored with their pasted text."""

import gzip
import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from planner.serializing import as_json
from planner.triage.evidence import identified
from tests.helpers import DATA
from tests.servers import SLOTWISE, environment

SAME_LINE = "  FAKESECRET01 ModuleNotFoundError: No module named 'boto3' -pFAKESECRET02  "
LONG_LINE = f"FAKESECRET03 {'x' * 500} Tasks using non-existent pool 'archive' will not be scheduled"
RAN = "Running <TaskInstance: finance.build r [running]> on host FAKESECRET04"
MESSAGES = "\n".join(["webserverSecretKey: FAKESECRET05", SAME_LINE, LONG_LINE, RAN])
EVENTS = "2027-01-02T12:00:00Z state mismatch FAKESECRET06"
REASONS = [
    "A reason in Slotwise's own words.",
    SAME_LINE.strip(),
    LONG_LINE[:400],
    f"It is queued, yet a worker reports that it ran: {RAN}",
    EVENTS,
    "Airflow could not be asked: Could not reach http://airflow: illegal status line: FAKESECRET07.",
]
READING = """
import json
from django.contrib.auth.models import User
from django.test import Client
from planner.store import models

def client_of(user):
    client = Client(headers={"Host": "localhost"})
    client.force_login(user)
    return client

admin = client_of(User.objects.get(username="owner"))
editor = client_of(User.objects.create(username="an editor", is_staff=True))
api = "/api/v1/plans/1/cases/"
urls = ["/plans/1/cases/1/", "/plans/1/cases/1.md", "/plans/1/cases/1/delete/", "/plans/1/triage/"]
views = [admin.get(url) for url in (*urls, api, f"{api}1/", f"{api}1/markdown/")]
found = {
    "statuses": [view.status_code for view in views],
    "shown": "".join(view.text for view in views),
    "case": admin.get(f"{api}1/").json(),
    "stored": models.Case.objects.get().original_text,
    "original": admin.get("/plans/1/cases/1/original/").text,
    "for_editor": editor.get("/plans/1/cases/1/original/").status_code,
    "editors_page": editor.get("/plans/1/cases/1/").text,
}
admin.post("/plans/1/cases/1/delete/")
print(json.dumps(found))
"""


def released_database_with_secrets(path):
    path.write_bytes(gzip.decompress((DATA / "formats" / "0.1" / "slotwise.sqlite3.gz").read_bytes()))
    with closing(sqlite3.connect(path)) as database, database:
        evidence, diagnosis = map(json.loads, database.execute("SELECT evidence, diagnosis FROM store_case").fetchone())
        evidence |= {"messages": MESSAGES, "events": EVENTS}
        diagnosis |= {"because": REASONS}
        database.execute(
            "UPDATE store_case SET evidence = ?, diagnosis = ?", (json.dumps(evidence), json.dumps(diagnosis))
        )
    return diagnosis


@pytest.mark.slow
def test_old_text_is_kept_whole_for_admins_only_until_the_case_is_deleted(tmp_path):
    diagnosis = released_database_with_secrets(tmp_path / "slotwise.sqlite3")
    command = [*SLOTWISE, "manage", "shell", "--no-imports", "-c", READING]
    found = json.loads(subprocess.check_output(command, env=environment(tmp_path)))

    assert set(found["statuses"]) == {200}
    assert "FAKESECRET" not in found["shown"]
    case = found["case"]
    assert case["because"] == [
        "A reason in Slotwise's own words.",
        "No module named 'boto3'.",
        "Tasks using non-existent pool 'archive' will not be scheduled.",
        "It is queued, yet a worker reports that it ran: Task is in the running state.",
        "2027-01-02T12:00:00+00:00 The executor reports another state than the task instance has (state mismatch).",
        "Airflow could not be asked.",
    ]
    assert case["lines"] == {"recognised": 4, "about_others": 0, "unrecognised": 1}
    assert [name for name in diagnosis if case[name] != diagnosis[name]] == ["because"]

    assert all(text in found["stored"] for text in (MESSAGES, EVENTS, *REASONS[1:]))
    assert all(f"FAKESECRET0{number}" in found["original"] for number in range(1, 8))
    assert found["for_editor"] == 403
    assert "/original/" in found["shown"]
    assert "/original/" not in found["editors_page"]
    with closing(sqlite3.connect(tmp_path / "slotwise.sqlite3")) as database:
        assert "FAKESECRET" not in "".join(database.iterdump())


UPGRADING = """
import json, sys
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from planner.store import models

released = MigrationExecutor(connection).migrate([("store", "0001_initial")]).apps
plan = released.get_model("store", "Plan").objects.create(name="old")
released.get_model("store", "Case").objects.create(plan=plan, revision=1, **json.load(sys.stdin))
call_command("migrate", verbosity=0)
print(json.dumps(models.Case.objects.values("evidence", "diagnosis", "original_text").get()))
"""


@pytest.mark.postgres
def test_the_migration_on_postgresql(postgres_url, tmp_path):
    evidence = as_json(identified({"dag_id": "finance", "task_id": "build", "run_id": "r"}))
    case = {"evidence": evidence | {"messages": MESSAGES, "events": EVENTS}, "diagnosis": {"because": REASONS}}
    command = [sys.executable, "-m", "django", "shell", "--settings", "planner.site.settings", "-v0", "-c", UPGRADING]
    env = environment(tmp_path, DATABASE_URL=postgres_url)
    found = json.loads(subprocess.check_output(command, input=json.dumps(case), text=True, env=env))
    assert MESSAGES in found.pop("original_text")
    assert "boto3" in found["evidence"]["messages"]
    assert "FAKESECRET" not in str(found)
