import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import FIVE_SLOTS
from tests.servers import slotwise_server

pytestmark = pytest.mark.processes

# Generated addresses must never be connected to, and the plan has to outlast the run.
LEFT_OUT = "set_connection", "delete_plan"
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_no_request_gets_a_500_or_an_answer_outside_the_schema(tmp_path, database):
    with slotwise_server(tmp_path / "data", SLOTWISE_API_RATE="1000000", **database) as site:
        site.api.post("/api/v1/plans/import/", content=FIVE_SLOTS)
        (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.plan_id" = 1\n')
        command = [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{site.url}/api/v1/schema/"),
            *("--header", f"Authorization: Token {site.token}", "--checks", CHECKS),
            *("--phases", "fuzzing", "--max-examples", "25", "--seed", "1", "--suppress-health-check", "all"),
            *(word for name in LEFT_OUT for word in ("--exclude-operation-id", name)),
        ]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
