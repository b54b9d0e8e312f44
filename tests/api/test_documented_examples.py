import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.servers import SLOTWISE, environment, running

PAGE = Path(__file__).parents[2] / "docs" / "api.md"


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("bash")), reason="needs curl and bash")
@pytest.mark.slow
def test_the_curl_examples_work(tmp_path):
    script = "\n".join(re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL))
    env = environment(tmp_path / "data")
    with running([*SLOTWISE, "serve", "--port", "0"], r"http://[\d.:]+", env=env) as server:
        site = server.match
        token = subprocess.check_output([*SLOTWISE, "token", "owner", "--create"], env=env, text=True).strip()
        command = ["bash", "-e", "-o", "pipefail", "-c", script]
        done = subprocess.run(command, env=env | {"TOKEN": token, "SLOTWISE": site}, cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout[-500:]
    assert b'"errors"' not in done.stdout
    assert b"finance/build asks for 5 slots; warehouse has 4." in done.stdout
