"""What a released version stored must always open."""

import gzip
import json
import subprocess

import pytest

from planner.plan.read import read_plan
from tests.helpers import DATA
from tests.servers import SLOTWISE, environment

READING = """
import json
from django.contrib.auth.models import User
from django.test import Client
from planner.store import connections, models, plans

client = Client(headers={"Host": "localhost"})
client.force_login(User.objects.get(username="owner"))
pages = [client.get(f"/plans/1/{page}").status_code for page in ("", "alerts/", "history/", "cases/1/", "jobs/1/")]
history = client.get("/api/v1/plans/1/history/").json()
secret = connections._cipher().decrypt(models.Connection.objects.get().credentials).decode()
client.post("/api/v1/plans/1/revisions/1/restore/")
print(json.dumps([pages, history["attempts"], secret, client.get("/api/v1/plans/1/export/").text]))
"""


@pytest.mark.parametrize("release", sorted((DATA / "formats").iterdir()), ids=lambda folder: folder.name)
@pytest.mark.slow
def test_the_database_and_the_plan_file_open_whole(release, tmp_path):
    (tmp_path / "slotwise.sqlite3").write_bytes(gzip.decompress((release / "slotwise.sqlite3.gz").read_bytes()))
    env = environment(tmp_path, SLOTWISE_CREDENTIALS_KEY="for the tests")
    output = subprocess.check_output([*SLOTWISE, "manage", "shell", "--no-imports", "-c", READING], env=env)
    pages, attempts, secret, first_revision = json.loads(output)
    assert (pages, attempts, "a stored token" in secret) == ([200] * 5, 1, True)
    assert read_plan(first_revision) == read_plan((release / "plan.yaml").read_text())
