"""Real Airflow installations for tests. Each has its own environment, as their pins clash with ours."""

import fcntl
import hashlib
import subprocess
from pathlib import Path

from platformdirs import user_cache_path

NEWEST = "3.4.1"


def airflow_python(version: str, *extra_packages: str) -> Path:
    """The Python of an environment that holds this Airflow release and the extras. Built on first use."""
    packages = [f"apache-airflow=={version}", *sorted(extra_packages)]
    cache = user_cache_path("slotwise-tests", ensure_exists=True)
    name = f"airflow-{version}-{hashlib.sha256(' '.join(packages).encode()).hexdigest()[:8]}"
    python = cache / name / "bin" / "python"
    # Written last, so that an interrupted install is done again.
    ready = cache / name / "ready"
    with (cache / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (ready.exists() and python.exists()):
            _uv("venv", "--clear", "--no-project", "--python", "3.11", cache / name)
            _uv("pip", "install", "--python", python, *packages)
            ready.touch()
    return python


def _uv(*arguments: str | Path) -> None:
    subprocess.run(["uv", "--quiet", *arguments], check=True)
