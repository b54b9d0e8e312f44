"""Each page, endpoint and command at three sizes: `python -m tests.benchmarks.interfaces [--shape S] [--only W]`."""

import argparse
import json
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from tests.benchmarks.measure import SLOTWISE, run, timed
from tests.benchmarks.shapes import SHAPES, generate

SIZES = 100, 10_000, 100_000
TASK = "dag_0/task_1"
PAGES = [
    *(
        "",
        "tasks/",
        "tasks/?sort=pool&verdict=ok",
        f"task/?key={TASK}",
        "dags/",
        "dag/?key=dag_0",
        "pools/",
        "routing/",
    ),
    *("dependencies/", "backfills/", "waivers/", "alerts/", "alert/?key=scheduled/pool_1", "waiting/", "triage/"),
    *("history/", "sources/", "revisions/", "revisions/1/", f"edit/task/?key={TASK}", "add/task/", "edit/settings/"),
    "start/scenario/",
]
ENDPOINTS = ["", "findings/", "verdicts/", f"verdicts/{TASK}/", "alerts/", "alerts/prometheus/", "tasks/", "dags/"]
ENDPOINTS += ["pools/", "revisions/", "revisions/1/", "metrics/", "export/"]
COMMANDS = [
    *(
        "check",
        "check --format json",
        "alerts",
        "import --format json",
        "upgrade",
        "forecast --days 1 --replications 2",
    ),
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
            *_, middle, large = costs = [
                run([*SLOTWISE, name, path, *options], 1 + (name == "check")) for path in paths
            ]
            growth = f"×{large.seconds / middle.seconds:.1f} time, ×{large.megabytes / middle.megabytes:.1f} memory"
            line(command, [cost.seconds for cost in costs], f"{large.seconds / bare:.1f} × json.load; {growth}")


def logged_in():
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    import_module("planner.site.wsgi")
    from django.contrib.auth.models import User
    from django.test import Client

    from planner.store.database import migrate
    from tests.benchmarks import stock

    migrate()
    stock.create_tables()
    client = Client(headers={"Host": "localhost"})
    client.force_login(User.objects.create_superuser("owner"))
    return client


def requests(shape, client):
    from django.db import connection
    from django.test.utils import CaptureQueriesContext

    from tests.benchmarks import stock

    def send(method, url, body=b""):
        response = client.generic(method, url, body, "application/json")
        assert response.status_code in (200, 201), (url, response.status_code)
        return response

    def versus_stock(name, bodies):
        own = [timed(lambda body=body: send("POST", "/api/v1/plans/import/", body)) for body in bodies]
        line(name, own, f"{theirs[-1] / own[-1]:.1f} times as fast as stock DRF")

    plans = [generate(shape, size) for size in SIZES]
    bodies = [json.dumps(plan).encode() for plan in plans]
    line("stock DRF", theirs := [timed(lambda body=body: stock.store(body)) for body in bodies])
    versus_stock("first import", bodies)
    for plan in plans:
        for task in [task for dag in plan["dags"] for task in dag["tasks"]][::100]:
            task["duration"] += 1
    versus_stock("import with 1% changed", [json.dumps(plan).encode() for plan in plans])
    ids = [send("GET", f"/api/v1/plans/?name={plan['name']}").json()["results"][0]["id"] for plan in plans]
    edits = [f"/api/v1/plans/{pk}/tasks/{TASK}/" for pk in ids]
    line("edit one task", [timed(lambda url=url: send("PATCH", url, b'{"retries": 3}')) for url in edits])
    line(
        "demand and thresholds, with no worker", [timed(lambda pk=pk: send("GET", f"/plans/{pk}/pools/")) for pk in ids]
    )
    for prefix, paths in (("/plans", PAGES), ("/api/v1/plans", ENDPOINTS)):
        for path in paths:
            times, queries = [], []
            for url in (f"{prefix}/{pk}/{path}" for pk in ids):
                with CaptureQueriesContext(connection) as captured:
                    send("GET", url)
                    queries.append(len(captured))
                times.append(timed(lambda url=url: send("GET", url), 1 if path == "export/" else 5))
            line(f"{prefix}/ID/{path}", times, f"×{times[-1] / times[0]:.1f}, queries {queries}")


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
        owner = logged_in()
        for shape in chosen.shape or SHAPES:
            print(shape)
            requests(shape, owner)
