"""Record what real Airflow says of tests/data/dags/ties.py: `python -m tests.real_airflow.record_ties`."""

import gzip
import json
import shutil
import tempfile
from pathlib import Path

from planner.sources.airflow.client import Credentials, connect
from tests.helpers import DATA
from tests.real_airflow.cluster import PASSWORD, USER, Cluster
from tests.real_airflow.environments import NEWEST

VERSIONS = ("2.11.2", "3.1.8", NEWEST)


def record(airflow, version):
    with connect(airflow.url, Credentials("", USER, PASSWORD)) as client:
        dags = [dag for dag in client.listing("/dags", "dags") if dag["fileloc"].endswith("/ties.py")]
        paths = [f"/dags/{dag['dag_id']}/{part}" for dag in dags for part in ("tasks", "details")]
        replies = {path: client.get(path) for path in ("/version", *paths)}
        key = "assets" if airflow.is_3 else "datasets"
        assets = client.listing(f"/{key}", key)
    replies["/dags"] = {"dags": dags}
    replies[f"/{key}"] = {key: assets, "total_entries": len(assets)}
    newest = {row["dag_id"]: row for row in json.loads(airflow.serialized_rows())}
    text = json.dumps({"replies": replies, "rows": [newest[dag["dag_id"]] for dag in dags]})
    text = text.replace(str(airflow.home), "/opt/airflow").replace(dags[0]["file_token"], "ties")
    (DATA / "recorded" / f"ties-{version}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    for version in VERSIONS:
        with tempfile.TemporaryDirectory() as home:
            airflow = Cluster(version, Path(home))
            shutil.copy(DATA / "dags" / "ties.py", airflow.dags)
            airflow.parse()
            with airflow.serving():
                record(airflow, version)
