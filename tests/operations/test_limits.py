"""Each stated limit refuses clearly, within caps on memory and processor time."""

import json
import resource
import socket
import subprocess
import zipfile

import pytest

from tests.helpers import dag, document, task
from tests.servers import SLOTWISE, slotwise_server
from tests.sources.test_tables import HEADER

pytestmark = pytest.mark.processes


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**29, 3 * 2**29))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


def text(content):
    return lambda path: path.write_text(content())


def sparse(start, size):
    def write(path):
        with path.open("w") as file:
            file.write(start)
            file.truncate(size)

    return write


def workbook(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book, book.open("xl/worksheets/sheet1.xml", "w") as sheet:
        for _ in range(210):
            sheet.write(b" " * 2**20)


def backfill(cap):
    backfills = [{"dag_id": "d", "max_active_runs": cap}]
    return text(lambda: json.dumps(document(dag("d", task("t"), schedule="@daily"), backfills=backfills)))


def scheduled(schedule, **fields):
    return text(lambda: json.dumps(document(dag("d", task("t", **fields), schedule=schedule))))


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(12))
ROW = "d,r,t,-1,1,success,p,1,q,2027-01-01,2027-01-01,2027-01-01,2027-01-01\n"
TOO_MUCH = {
    "file size": ("check", sparse("name: x\n" + "#\n" * 2**20, 101 * 2**20), "100 MB"),
    "JSON nesting": ("check", text(lambda: '{"dags": ' + "[" * 10**6 + "]" * 10**6 + "}"), "50"),
    "YAML nesting": ("check", text(lambda: "dags: " + "[" * 10**6), "50"),
    "YAML aliases": ("check", text(lambda: ALIASES + "dags: *a12"), "10,000,000"),
    "tasks": ("check", text(lambda: json.dumps(document(dag("d", *map(task, range(500_001)))))), "500,000"),
    "workbook": ("import", workbook, "200 MB"),
    "history": ("import", sparse(f"{HEADER}\n{ROW * 20_000}", 5 * 2**30), "4 GB"),
    "forecast runs": ("forecast --days 90", scheduled("1s"), "3,000,000"),
    "forecast instances": ("forecast", scheduled("@hourly", map_count=10**6), "100,000,000"),
    "forecast backfill": ("forecast", backfill(2**31 - 1), "3,000,000"),
    "forecast memory": ("forecast", backfill(2_900_000), "not enough memory"),
    "forecast attempts": ("forecast --replications 1000", scheduled("@daily", map_count=10**6), "2,000,000,000"),
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_too_much_is_refused(name, tmp_path):
    command, write, limit = TOO_MUCH[name]
    write(path := tmp_path / "input")
    done = subprocess.run([*SLOTWISE, *command.split(), path], capture_output=True, text=True, preexec_fn=capped)
    assert (done.returncode, limit in done.stderr, done.stderr.count("\n")) == (2, True, 1), done.stderr[-500:]


def test_too_large_an_upload_is_refused_before_it_is_sent(tmp_path):
    with slotwise_server(tmp_path) as site, socket.create_connection(("127.0.0.1", site.api.base_url.port), 10) as link:
        link.sendall(b"POST /api/v1/check/ HTTP/1.1\r\nHost: localhost\r\nContent-Length: 3000000000\r\n\r\n")
        assert link.recv(100).split()[1] == b"413"
