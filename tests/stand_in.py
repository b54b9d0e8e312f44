"""A stand-in for Airflow's REST API on loopback, answering from a recording of a real one."""

import gzip
import json
import random
import threading
import time
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from tests.helpers import DATA

TOKEN, USER, PASSWORD = "token-not-to-be-kept", "viewer", "password-not-to-be-kept"
BASIC = "Basic dmlld2VyOnBhc3N3b3JkLW5vdC10by1iZS1rZXB0"
PAGED = ("pools", "dags", "task_instances", "dag_runs", "event_logs")
INSTANCES = "/dags/~/dagRuns/~/taskInstances"


@cache
def _recording(major):
    return gzip.decompress((DATA / "recorded" / f"airflow{major}.json.gz").read_bytes())


def recording(major):
    return json.loads(_recording(major))


def loops():
    """From Airflow 3.4.1: runs of DAGs with loops, as its API lists them and as its task_instance table holds them."""
    return json.loads(gzip.decompress((DATA / "recorded" / "airflow3-loops.json.gz").read_bytes()))


class StandIn:
    """Lists are filtered and paged afresh, and clamped to `page_limit` without notice, as Airflow does."""

    def __init__(self, major=3, later=False):
        self.api = f"/api/v{major - 1}"
        self.replies, self.requests, self.faults = {}, [], {}
        self.page_limit, self.latency = 50, 0
        self.token, self.logins = TOKEN, 0
        self.dead_tokens = {}  # The status that each gets.
        self.outage = lambda: None  # Gives a status for every request, or "drop", "hang", "drip" or "drip headers".
        self.shuffle = None  # A random.Random, to page task instances in no order as Airflow 2 does.
        self.has_batch = major == 2
        self.earlier_tries = []
        self.rows_served = 0
        self.closing = threading.Event()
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

    def with_loops(self):
        recorded = loops()
        self.instances[:], self.earlier_tries = recorded["instances"], recorded["earlier_tries"]
        return self

    def in_no_order(self):
        self.shuffle = random.Random(1)
        return self

    def expire_token(self, status=401):
        """Airflow 3 answers 401 to a token that has expired, and 403 to one signed with a key that it has lost."""
        self.dead_tokens[f"Bearer {self.token}"] = status
        self.token = f"{TOKEN}-{len(self.dead_tokens)}"

    @staticmethod
    def _subject(query):
        return "/".join(query[key][0] for key in ("section", "dag_id", "task_id") if key in query)

    def body(self, path, subject=""):
        return self.replies[path, subject][1]

    @property
    def instances(self):
        return self.body(INSTANCES)["task_instances"]

    def answer(self, path, query):
        if self.faults.get(path):
            return self.faults[path].pop(0), {}
        if (path, self._subject(query)) not in self.replies:
            return self._from_lists(path.split("/")[1:], query)
        status, body = self.replies[path, self._subject(query)]
        return status, self._page(body, query)

    def _instance(self, names, steps, query):
        def matching(rows):
            own = [i for i in rows if (i["dag_id"], i["dag_run_id"], i["task_id"]) == names]
            return [i for i in own if _has(i, query, "region_id", "region_index")]

        if "region_id" not in query and any(i.get("in_loop") for i in matching(self.instances)):
            return 400, {"detail": "Select a region and index for this task instance"}
        index = int(steps.pop(0)) if steps and steps[0].isdigit() else -1
        found = [i for i in matching(self.instances) if i["map_index"] == index]
        if found and not steps:
            return 200, found[0]
        if found and steps == ["tries"]:
            earlier = [i for i in matching(self.earlier_tries) if i["map_index"] == index]
            return 200, {"task_instances": earlier + found}
        return 404, {"detail": "Not found"}

    def _from_lists(self, steps, query):
        match steps:
            case ["dags", dag_id, "dagRuns", run_id, "taskInstances"]:
                rows = [i for i in self.instances if (i["dag_id"], i["dag_run_id"]) == (dag_id, run_id)]
                return 200, self._page({"task_instances": [i for i in rows if _has(i, query, "task_id")]}, query)
            case ["dags", dag_id, "dagRuns", run_id, "taskInstances", task_id, *rest]:
                return self._instance((dag_id, run_id, task_id), rest, query)
            case ["pools", name]:
                found = [pool for pool in self.body("/pools").get("pools", ()) if pool["name"] == name]
            case _:
                found = []
        return (200, found[0]) if found else (404, {"detail": "Not found"})

    def _page(self, body, query):
        key = next((key for key in PAGED if key in body), None)
        if key is None:
            return body
        rows = [row for row in body[key] if _has(row, query, "state", "pool", "queue")]
        if key == "task_instances":
            rows = [row for row in rows if self._is_in_period(row, query)]
            if self.shuffle:
                self.shuffle.shuffle(rows)
        offset, limit = int(query.get("offset", [0])[0]), min(int(query.get("limit", [50])[0]), self.page_limit)
        page = rows[offset : offset + limit]
        if any(row.get("breaks_its_page") for row in page):
            raise CannotSerialize
        self.rows_served += len(page)
        return {key: page, "total_entries": len(rows)}

    def _is_in_period(self, row, query):
        """Airflow does not list `updated_at`. A row that a test gives none is in every period."""
        when = datetime.fromisoformat
        if "start_date_gte" in query:
            if not row.get("start_date"):
                if self.api.endswith("1"):  # Airflow 3 takes a null start for now.
                    return False
            elif when(row["start_date"]) < when(query["start_date_gte"][0]):
                return False
        if "updated_at" not in row:
            return True
        first, last = (query.get(name, [row["updated_at"]])[0] for name in ("updated_at_gte", "updated_at_lte"))
        return when(first) <= when(row["updated_at"]) <= when(last)

    def batch(self, form):
        """Airflow 2 does not clamp the size of this page."""
        query = {name: value if isinstance(value, list) else [value] for name, value in form.items()}
        rows = [row for row in self.instances if _has(row, query, "state", "pool") and self._is_in_period(row, query)]
        return {"task_instances": rows[: form["page_limit"]], "total_entries": len(rows)}


class CannotSerialize(Exception):
    pass


def _has(row, query, *names):
    return all(str(row.get(name)) in query[name] for name in names if name in query)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        airflow, url = self.server.airflow, urlsplit(self.path)
        airflow.requests.append(self.path)
        time.sleep(airflow.latency)
        if self.is_out():
            return None
        if not url.path.startswith(airflow.api):
            return self.send(404, {})
        if not url.path.endswith("/version") and self.is_refused():
            return None
        try:
            self.send(*airflow.answer(unquote(url.path.removeprefix(airflow.api)), parse_qs(url.query)))
        except CannotSerialize:
            self.send(500, {})

    def do_POST(self):
        airflow, form = self.server.airflow, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.is_out():
            return
        if self.path == "/auth/token":
            airflow.logins += 1
            accepted = form == {"username": USER, "password": PASSWORD}
            self.send(*((201, {"access_token": airflow.token}) if accepted else (401, {})))
        elif self.path != f"{airflow.api}{INSTANCES}/list" or not airflow.has_batch:
            self.send(405, {})
        elif not self.is_refused():
            self.send(200, airflow.batch(form))

    def is_refused(self):
        airflow, given = self.server.airflow, self.headers.get("Authorization")
        if given == f"Bearer {airflow.token}" or (given == BASIC and airflow.api.endswith("1")):
            return False
        self.send(airflow.dead_tokens.get(given, 401), {"echo": given})
        return True

    def is_out(self):
        airflow = self.server.airflow
        outage = airflow.outage()
        if isinstance(outage, int):
            self.send(outage, {})
        elif outage:
            self.close_connection = True
            if outage == "hang":
                airflow.closing.wait()
            elif outage.startswith("drip"):
                end = b"X-Slow: " if outage == "drip headers" else b"Content-Length: 999999\r\n\r\n"
                self.wfile.write(b"HTTP/1.1 200 OK\r\n" + end)
                while not airflow.closing.wait(0.02):
                    self.wfile.write(b"1")
        return bool(outage)

    def handle(self):
        with suppress(ConnectionError):  # The client has given up.
            super().handle()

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


class Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def serving(airflow, port=0):
    with Server(("127.0.0.1", port), Handler) as server:
        server.airflow, airflow.url = airflow, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield airflow
        finally:
            airflow.closing.set()
            server.shutdown()
