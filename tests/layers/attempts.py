"""History files for tests, and the two entrances that take them."""

import json
import time
from datetime import UTC, datetime

from click.testing import CliRunner

from planner.cli.main import slotwise

HEADER = (
    "dag_id,run_id,task_id,map_index,try_number,state,pool,pool_slots,queue,"
    "scheduled_at,queued_at,started_at,ended_at,region_id,region_index"
)
DAY = 86400


def moment(seconds_ago):
    return datetime.fromtimestamp(time.time() - seconds_ago, UTC).isoformat()


def attempt(name, run, ago, state="success", seconds=5, pool="default_pool", slots=1, queue="default", **more):
    dag_id, task_id = name.split("/")
    began, ended = moment(ago), moment(ago - seconds)
    times = {
        "scheduled": [began, "", "", ""],
        "queued": [began, began, "", ""],
        "running": [began, began, began, ""],
        "skipped": ["", "", began, began],
    }.get(state, [began, began, began, ended])
    cells = [dag_id, run, task_id, more.get("map_index", -1), 1, state, pool, slots, queue, *times]
    return ",".join(map(str, [*cells, more.get("region", ""), more.get("index", "")]))


def history(*attempts):
    return "\n".join([HEADER, *attempts])


def command(tmp_path, name, *contents, options=("--format", "json")):
    """Run a command on files with these contents, and give its JSON."""
    paths = []
    for number, content in enumerate(contents):
        paths.append(tmp_path / f"file{number}")
        paths[-1].write_text(content if isinstance(content, str) else json.dumps(content))
    result = CliRunner().invoke(slotwise, [name, *map(str, paths), *options], catch_exceptions=False)
    assert result.exit_code in (0, 1), result.output
    return json.loads(result.stdout)


def values(document, field):
    """Of each task that has this field."""
    tasks = {f"{dag['dag_id']}/{task['task_id']}": task for dag in document["dags"] for task in dag["tasks"]}
    return {name: task[field] for name, task in tasks.items() if field in task}
