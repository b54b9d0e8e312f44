"""Each page, endpoint and command at three sizes: `python -m tests.benchmarks.interfaces [--shape S] [--only W]`."""

import argparse
import gc
import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import django
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from tests.benchmarks.measure import run, timed
from tests.benchmarks.shapes import SHAPES, generate
from tests.servers import SLOTWISE, slotwise_server

SIZES = 100, 10_000, 100_000
TASK = "dag_0/task_1"
PAGES = f"""tasks/ tasks/?sort=pool&verdict=ok task/?key={TASK} dags/ dag/?key=dag_0 pools/ routing/ dependencies/
backfills/ waivers/ alerts/ alert/?key=scheduled/pool_1 waiting/ triage/ history/ sources/ revisions/ revisions/1/
edit/task/?key={TASK} add/task/ edit/settings/ start/scenario/""".split()
ENDPOINTS = f"""findings/ verdicts/ verdicts/{TASK}/ alerts/ alerts/prometheus/ tasks/ dags/ pools/ revisions/
revisions/1/ metrics/ export/""".split()
COMMANDS = [
    "check",
    "check --format json",
    "alerts",
    "import --format json",
    "upgrade",
    "forecast --days 1 --replications 2",
    "triage --dag-id dag_0 --task-id task_1 --run-id r",
]


def line(name, values, remark=""):
    print(f"  {name[:44]:44}{''.join(f'{value:9.3f}' for value in values)}  {remark}", flush=True)


def commands(shape):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{size}.json" for size in SIZES]
        for path, size in zip(paths, SIZES, strict=True):
            path.write_text(json.dumps(generate(shape, size)))
        bare = run([sys.executable, "-c", "import json, sys; json.load(open(sys.argv[1]))", paths[-1]], 3).seconds
        for command in COMMANDS:
            name, *options = command.split()
            *_, middle, large = costs = [run([*SLOTWISE, name, path, *options]) for path in paths]
            growth = f"×{large.seconds / middle.seconds:.1f} time, ×{large.megabytes / middle.megabytes:.1f} memory"
            line(command, [cost.seconds for cost in costs], f"{large.seconds / bare:.1f} × json.load; {growth}")


def changes(shape, api):
    """Over HTTP, against a stock import that is spared it. Gives the ids of the plans."""
    from tests.benchmarks import stock

    def import_all(name):
        times, ids, catching_up = [], [], []
        for plan in plans:
            api.get("/healthz")  # Let the server finish collecting the last plan's garbage.
            answer = api.post("/api/v1/plans/import/", content=json.dumps(plan)).raise_for_status()
            times.append(answer.elapsed.total_seconds())
            ids.append(answer.json()["id"])
            catching_up.append(timed(partial(api.get, f"/api/v1/plans/{ids[-1]}/alerts/")))
        line(name, times, f"{theirs[-1] / times[-1]:.2f} times as fast as stock DRF")
        line("  thresholds, if read at once", catching_up)
        return ids

    plans = [generate(shape, size) for size in SIZES]
    gc.freeze()  # The stock import should not pay for collecting the plans that this process holds.
    line("stock DRF", theirs := [timed(partial(stock.store, json.dumps(plan).encode())) for plan in plans])
    import_all("first import")
    for plan in plans:
        for task in [task for dag in plan["dags"] for task in dag["tasks"]][::100]:
            task["duration"] += 1
    ids = import_all("import with 1% changed")
    edits = [api.patch(f"/api/v1/plans/{pk}/tasks/{TASK}/", json={"retries": 3}).raise_for_status() for pk in ids]
    line("edit one task", [edit.elapsed.total_seconds() for edit in edits])
    return ids


def reads(ids, client):
    """In this process, so that queries can be counted."""
    for pk in ids:
        client.get(f"/plans/{pk}/alerts/")
    for prefix, paths in (("/plans", PAGES), ("/api/v1/plans", ENDPOINTS)):
        for path in ("", *paths):
            times, queries = [], []
            for url in (f"{prefix}/{pk}/{path}" for pk in ids):
                with CaptureQueriesContext(connection) as captured:
                    assert client.get(url).status_code == 200, url
                    queries.append(len(captured))
                times.append(timed(partial(client.get, url), 1 if path == "export/" else 5))
            line(f"{prefix}/ID/{path}", times, f"×{times[-1] / times[0]:.1f}, queries {queries}")


def requests(shapes):
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from django.contrib.auth.models import User

    from tests.benchmarks import stock

    with slotwise_server(os.environ["SLOTWISE_DATA_DIR"]) as site:
        stock.create_tables()
        client = Client(headers={"Host": "localhost"})
        client.force_login(User.objects.get())
        for shape in shapes:
            print(shape)
            reads(changes(shape, site.api), client)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--shape", choices=SHAPES, action="append")
    parser.add_argument("--only", choices=["commands", "requests"])
    chosen = parser.parse_args()
    print(f"Seconds at {SIZES} tasks")
    for shape in (chosen.shape or SHAPES) if chosen.only != "requests" else ():
        print(shape)
        commands(shape)
    if chosen.only != "commands":
        requests(chosen.shape or SHAPES)
