"""Real server processes on loopback."""

import os
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import httpx

SLOTWISE = [sys.executable, "-m", "planner"]


def environment(data_dir, **extra):
    inherited = {
        key: value for key, value in os.environ.items() if key not in ("DJANGO_SETTINGS_MODULE", "DATABASE_URL")
    }
    return inherited | {"SLOTWISE_DATA_DIR": str(data_dir)} | extra


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(command, pattern, patience=60, **options):
    """Start a process, and give it with the first `match` of `pattern` in its output. It is stopped on leaving."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options) as process:
        give_up = threading.Timer(patience, process.kill)
        give_up.start()
        try:
            seen = ""
            while not (match := re.search(pattern, seen)):
                line = process.stdout.readline()
                assert line, f"It stopped without printing {pattern!r}:\n{seen}"
                seen += line
            give_up.cancel()
            threading.Thread(target=sys.stdout.writelines, args=[process.stdout], daemon=True).start()
            process.match = match[0]
            yield process
        finally:
            give_up.cancel()
            process.terminate()
            process.wait()


@contextmanager
def slotwise_server(data_dir, **variables):
    """`slotwise serve`, and a client with its owner's token."""
    env = environment(data_dir, **variables)
    command = [*SLOTWISE, "token", "owner", "--create"]
    token = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout.strip()
    with (
        running([*SLOTWISE, "serve", "--port", "0"], r"http://[\d.:]+", env=env) as process,
        httpx.Client(base_url=process.match, headers={"Authorization": f"Token {token}"}, timeout=300) as api,
    ):
        yield SimpleNamespace(url=process.match, token=token, api=api, process=process, env=env)


def eventually(look, patience=120):
    deadline = time.monotonic() + patience
    while not (found := look()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return found
