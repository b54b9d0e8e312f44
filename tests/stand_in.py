"""A stand-in for Airflow's REST API on loopback, answering from a recording of a real one."""

import gzip
import json
import threading
import time
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from tests.helpers import DATA

TOKEN, USER, PASSWORD = "token-not-to-be-kept", "viewer", "password-not-to-be-kept"
BASIC = "Basic dmlld2VyOnBhc3N3b3JkLW5vdC10by1iZS1rZXB0"
PAGED = ("pools", "dags", "task_instances", "dag_runs", "event_logs")


@cache
def _recording(major):
    return gzip.decompress((DATA / "recorded" / f"airflow{major}.json.gz").read_bytes())


def recording(major):
    return json.loads(_recording(major))


class StandIn:
    """Lists are filtered and paged afresh, and clamped to `page_limit` without notice, as Airflow does."""

    def __init__(self, major=3, later=False):
        self.api = f"/api/v{major - 1}"
        self.replies, self.requests, self.faults = {}, [], {}
        self.page_limit, self.latency = 50, 0
        recorded = recording(major)
        for reply in recorded["replies"]:
            self.add(reply)
        for reply in recorded["later_replies"] if later else ():
            self.add(reply)

    def add(self, reply):
        path, query = reply["path"].removeprefix(self.api), parse_qs(reply["query"])
        if path.endswith("/taskInstances"):
            path, query = "/dags/~/dagRuns/~/taskInstances", {}
            known = self.replies.get((path, ""), (200, {"task_instances": []}))[1]["task_instances"]
            instances = [*known, *reply["body"]["task_instances"]]
            latest = {(i["dag_id"], i["dag_run_id"], i["task_id"], i["map_index"]): i for i in instances}
            reply = reply | {"body": {"task_instances": list(latest.values())}}
        self.replies[path, self._subject(query)] = reply["status"], reply["body"]

    @staticmethod
    def _subject(query):
        return "/".join(query[key][0] for key in ("section", "dag_id", "task_id") if key in query)

    def body(self, path, subject=""):
        return self.replies[path, subject][1]

    @property
    def instances(self):
        return self.body("/dags/~/dagRuns/~/taskInstances")["task_instances"]

    def answer(self, path, query):
        if self.faults.get(path):
            return self.faults[path].pop(0), {}
        if (path, self._subject(query)) not in self.replies:
            return self._from_lists(path.split("/")[1:], query)
        status, body = self.replies[path, self._subject(query)]
        return status, self._page(body, query)

    def _from_lists(self, steps, query):
        match steps:
            case ["dags", dag_id, "dagRuns", run_id, "taskInstances", task_id, *index] if (
                "".join(index).isdigit() or not index
            ):
                wanted = dag_id, run_id, task_id, int(index[0]) if index else -1
                found = [
                    i for i in self.instances if (i["dag_id"], i["dag_run_id"], i["task_id"], i["map_index"]) == wanted
                ]
            case ["pools", name]:
                found = [pool for pool in self.body("/pools").get("pools", ()) if pool["name"] == name]
            case _:
                found = []
        return (200, found[0]) if found else (404, {"detail": "Not found"})

    def _page(self, body, query):
        key = next((key for key in PAGED if key in body), None)
        if key is None:
            return body
        rows = [
            row for row in body[key] if all(row.get(f) in query[f] for f in ("state", "pool", "queue") if f in query)
        ]
        offset, limit = int(query.get("offset", [0])[0]), min(int(query.get("limit", [50])[0]), self.page_limit)
        return {key: rows[offset : offset + limit], "total_entries": len(rows)}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        airflow, url = self.server.airflow, urlsplit(self.path)
        airflow.requests.append(self.path)
        time.sleep(airflow.latency)
        if not url.path.startswith(airflow.api):
            return self.send(404, {})
        accepted = (f"Bearer {TOKEN}", BASIC) if airflow.api.endswith("1") else (f"Bearer {TOKEN}",)
        if not url.path.endswith("/version") and self.headers.get("Authorization") not in accepted:
            return self.send(401, {"echo": self.headers.get("Authorization")})
        self.send(*airflow.answer(unquote(url.path.removeprefix(airflow.api)), parse_qs(url.query)))

    def do_POST(self):
        login = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        accepted = self.path == "/auth/token" and login == {"username": USER, "password": PASSWORD}
        self.send(*((201, {"access_token": TOKEN}) if accepted else (401, {})))

    def send(self, status, body):
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        if status == 302:
            self.send_header("Location", self.server.airflow.redirect_to)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *args):
        pass


@contextmanager
def serving(airflow):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.airflow, airflow.url = airflow, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield airflow
        finally:
            server.shutdown()
