"""A plan that version 0.1 had synced and people had edited becomes layers that behave as if it always had them."""

import gzip
import json
import subprocess

import pytest

from tests.helpers import DATA
from tests.servers import SLOTWISE, environment

AFTER_THE_UPGRADE = """
import json
from django.contrib.auth.models import User
from planner.store.accounts import new_token
from planner.web.origins import origin_rows
from planner.store import models
from tests.conftest import ApiClient
from tests.layers.site import Site, without_dags
from tests.stand_in import TOKEN, StandIn, serving

token = new_token(User.objects.get(), "tests")
site = Site(ApiClient(headers={"Authorization": f"Token {token}", "Host": "localhost"}), plan_id=1)
found = {"export": site.export()}
found["origins"] = {
    key: {row.field: row.used.origin for row in origin_rows(models.Plan.objects.get(), ("task", key))}
    for key in ("healthy/train", "mapped/fixed")
}
found["override"] = site.upload("prod.yaml", "scheduler: {replicas: 3}")["change_count"]
with serving(StandIn()) as airflow:
    site.put("connection", url=airflow.url, token=TOKEN)
    with without_dags(airflow, "healthy"):
        found["overruled"] = site.sync()["result"]["overruled"]
    site.sync()
found["later"] = [site.get(path) for path in ("dags/healthy", "tasks/healthy/train", "backfills")]
print(json.dumps(found))
"""


@pytest.mark.processes
def test_a_synced_database_of_the_first_release_becomes_layers(tmp_path):
    folder = DATA / "upgrades"
    (tmp_path / "slotwise.sqlite3").write_bytes(gzip.decompress((folder / "synced-0.1.sqlite3.gz").read_bytes()))
    command = [*SLOTWISE, "manage", "shell", "--no-imports", "-c", AFTER_THE_UPGRADE]
    found = json.loads(subprocess.check_output(command, env=environment(tmp_path), cwd=DATA.parents[1]))
    before = json.loads((folder / "synced-0.1.json").read_text())
    assert found["export"] == before
    assert found["origins"]["healthy/train"]["duration"] == "Typed by owner"
    assert found["origins"]["mapped/fixed"]["duration"] == "Learnt from history"
    assert (found["override"], found["overruled"]) == (1, ["slots of pool warehouse: owner typed 50, and it is now 4."])
    dag, task, backfills = found["later"]
    assert (dag["deadline"], dag["owner"], task["duration"]) == (3600, "analytics", 420)
    assert (len(before["backfills"]), backfills["count"]) == (1, 0)  # Airflow had reported it, and it has ended.
