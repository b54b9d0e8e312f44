"""A throwaway PostgreSQL server on loopback. `python -m tests.postgres COMMAND` runs a command with one."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.servers import free_port

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), default=Path(shutil.which("pg_ctl") or "").parent)


@contextmanager
def server():
    """Gives the URL of the server, without a database's name."""
    # PostgreSQL refuses to run as root.
    user = "postgres" if os.getuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, user or os.getuid())

        def control(*arguments):
            command = [PROGRAMS / "pg_ctl", "-D", f"{folder}/data", "-l", f"{folder}/log", "-s", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True)

        port = free_port()
        control("init", "-o", "--username=postgres --auth=trust --encoding=UTF8 --no-sync")
        control("start", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -c fsync=off")
        try:
            yield f"postgresql://postgres@127.0.0.1:{port}"
        finally:
            control("stop", "-m", "immediate")


def new_database(url, name):
    subprocess.run([PROGRAMS / "psql", url, "-qc", f"CREATE DATABASE {name}"], check=True)
    return f"{url}/{name}"


if __name__ == "__main__":
    with server() as address:
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | {"DATABASE_URL": new_database(address, "slotwise")}))
