"""What real Airflow said of tests/data/dags/ties.py, as rows and from its API."""

import gzip
import json

from planner.sources.airflow.client import Credentials, connect
from planner.sources.airflow.deployment import read_deployment
from tests.helpers import DATA
from tests.stand_in import TOKEN, StandIn

VERSIONS = ("2.11.2", "3.1.8", "3.4.1")
CODE = (DATA / "dags" / "ties.py").read_text()


def recorded(version):
    return json.loads(gzip.decompress((DATA / "recorded" / f"ties-{version}.json.gz").read_bytes()))


def rows(version, code=CODE, only=None):
    chosen = [row for row in recorded(version)["rows"] if only is None or row["dag_id"] in only]
    return json.dumps([row | {"source_code": code} for row in chosen])


def stand_in(version, code=CODE, only=None):
    airflow = StandIn(int(version[0]))
    airflow.instances.clear()
    for path, body in recorded(version)["replies"].items():
        airflow.replies[path, ""] = 200, body
    dags = airflow.body("/dags")["dags"]
    dags[:] = [dag for dag in dags if only is None or dag["dag_id"] in only]
    for name in ("ties", *(dag["dag_id"] for dag in dags)):
        airflow.replies[f"/dagSources/{name}", ""] = (200, {"content": code}) if code else (403, {})
    airflow.replies["/importErrors", ""] = 200, {"import_errors": [], "total_entries": 0}
    return airflow


def read(airflow):
    with connect(airflow.url, Credentials(TOKEN)) as client:
        return read_deployment(client, 0, lambda *_: None)


def fields(merged, *names):
    """For each DAG and task that has any of these fields at other than its default, their values."""
    found = {}
    for (kind, key), part in merged.settled.stated.items():
        values = [part.get(name) for name in names]
        if kind in ("dag", "task") and any(values):
            found[key] = values[0] if len(names) == 1 else tuple(values)
    return found
