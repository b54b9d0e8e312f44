import json
import re
import stat
import subprocess
import sys
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from tests.servers import SLOTWISE, environment, free_port, running

ROOT = Path(__file__).parents[2]
SETUP_LINK = r"http://127\.0\.0\.1:\d+/setup/\S+"


def get(url, token=""):
    with urlopen(Request(url, headers={"Authorization": f"Token {token}"})) as response:
        return response.read().decode()


def try_as_a_new_user(slotwise, folder):
    options = {"env": environment(folder / "data"), "cwd": folder}
    with running([*slotwise, "serve", "--demo", "--port", "0"], SETUP_LINK, **options) as server:
        link = server.match
        site = link.partition("/setup/")[0]
        assert json.loads(get(f"{site}/healthz")) == {"status": "ok"}
        assets = re.findall(r'(?:href|src)="(/static/[^"]+)"', get(link))
        assert len(assets) >= 4
        assert all(get(site + asset) for asset in assets)
        token = subprocess.check_output([*slotwise, "token", "first", "--create"], text=True, **options).strip()
        (demo,) = json.loads(get(f"{site}/api/v1/plans/", token))["results"]
        assert "can never run" in demo["summary"]
    stored = [file for file in (folder / "data").iterdir() if file.is_file()]
    assert {stat.S_IMODE(file.stat().st_mode) for file in stored} == {0o600}
    assert not any(token.encode() in file.read_bytes() for file in stored)


@pytest.mark.processes
def test_serve_sets_everything_up(tmp_path):
    try_as_a_new_user(SLOTWISE, tmp_path)


@pytest.mark.processes
def test_runserver_prints_the_setup_link(tmp_path):
    manage, env = [sys.executable, ROOT / "manage.py"], environment(tmp_path)
    subprocess.run([*manage, "migrate", "-v0"], env=env, check=True)
    with running([*manage, "runserver", "--noreload", str(free_port())], SETUP_LINK, env=env) as server:
        assert "Create the owner" in get(server.match)


@pytest.mark.install
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_serves_when_installed_outside_the_checkout(tmp_path, source):
    subprocess.run(["uv", "venv", "-q", "--python", sys.executable, tmp_path / "venv"], check=True)
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run(["uv", "build", "-q", "--out-dir", tmp_path, ROOT], check=True)
        package = next(tmp_path.glob("*.whl"))
    install = ["uv", "pip", "install", "-q", "--python", tmp_path / "venv", "-c", ROOT / "constraints.txt", package]
    subprocess.run(install, check=True)
    try_as_a_new_user([tmp_path / "venv" / "bin" / "slotwise"], tmp_path)
