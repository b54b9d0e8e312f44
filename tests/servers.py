"""Real server processes on loopback."""

import os
import re
import socket
import subprocess
import threading
from contextlib import contextmanager


def environment(data_dir, **extra):
    inherited = {key: value for key, value in os.environ.items() if key != "DJANGO_SETTINGS_MODULE"}
    return inherited | {"SLOTWISE_DATA_DIR": str(data_dir)} | extra


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(command, pattern, patience=60, **options):
    """Start a process, and give the first match of `pattern` in its output. It is stopped on leaving."""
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
            threading.Thread(target=process.stdout.read, daemon=True).start()
            yield match[0]
        finally:
            give_up.cancel()
            process.terminate()
            process.wait()
