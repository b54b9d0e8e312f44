"""Everything that a live Airflow can tell about one attempt."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import chain, islice
from typing import Any

from planner.plan.problems import BadInput
from planner.sources.airflow.client import AirflowError, Client, UnlimitedPool, segment
from planner.sources.airflow.instances import EVERY_INSTANCE, Instance, instance_path
from planner.sources.loose import mapping, mappings

Json = dict[str, Any]
MOST_PAGES = 30
COPIED = ("try_number", "map_index", "hostname", "executor", "pool", "pool_slots", "queue", "priority_weight")
TIMES = {
    "scheduled_at": "scheduled_when",
    "queued_at": "queued_when",
    "started_at": "start_date",
    "ended_at": "end_date",
}


def fill_in(client: Client, stated: Json) -> Json:
    """What the user stated is kept. Airflow fills the blanks."""
    index = -1 if stated["map_index"] is None else stated["map_index"]
    path = instance_path(stated["dag_id"], stated["run_id"], stated["task_id"], index)
    latest = _instance(client, path)
    is_latest = stated["try_number"] in (None, latest["try_number"])
    own = latest if is_latest else _earlier_try(client, path, stated["try_number"])
    found = {name: own.get(name) if own.get(name) != "" else None for name in COPIED} | {
        name: own.get(key) for name, key in TIMES.items()
    }
    found |= {"state": own["state"] or "none", "observed_at": datetime.now(UTC).isoformat()}
    readers: list[Callable[[Client, Instance], Json]] = [_events, _log]
    # What is so now says nothing about an earlier try.
    readers += [_pool, _dag, _scheduler, _others] if is_latest else []
    for facts in client.each(lambda read: read(client, own), readers):
        found |= facts
    return found | {
        name: value
        for name, value in stated.items()
        if value not in (None, []) and (name != "others_complete" or stated["others"])
    }


def _instance(client: Client, path: str) -> Instance:
    try:
        return client.get(path)
    except AirflowError as error:
        if error.status == 404:
            raise BadInput.because(
                "Airflow has no such task instance. If the task is mapped, give its map index.", ("task_id",)
            ) from None
        raise


def _earlier_try(client: Client, path: str, number: int) -> Instance:
    for instance in mappings(mapping(client.optional(f"{path}/tries")).get("task_instances")):
        if instance["try_number"] == number:
            return instance
    raise BadInput.because("Airflow has no such try of this task instance.", ("try_number",))


def _pool(client: Client, own: Instance) -> Json:
    try:
        pool = client.get(f"/pools/{segment(own['pool'])}")
    except UnlimitedPool:
        return {"pool_exists": True, "pool_total": -1}
    except AirflowError as error:
        if error.status not in (403, 404):
            raise
        return {"pool_exists": False} if error.status == 404 else {}
    return {"pool_exists": True, "pool_total": pool["slots"], "pool_occupied": pool.get("occupied_slots")}


def _dag(client: Client, own: Instance) -> Json:
    path = f"/dags/{segment(own['dag_id'])}"
    run = None if own["state"] else client.optional(f"{path}/dagRuns/{segment(own['dag_run_id'])}")
    return {
        "dag_paused": mapping(client.optional(f"{path}/details")).get("is_paused"),
        "run_state": mapping(run).get("state"),
    }


def _scheduler(client: Client, own: Instance) -> Json:
    status = mapping(client.optional("/monitor/health" if client.is_v2 else "/health"), "scheduler").get("status")
    return {"scheduler_healthy": status and status == "healthy"}


def _others(client: Client, own: Instance) -> Json:
    def listed(**query: Any) -> list[list[Instance]]:
        return list(islice(client.pages(EVERY_INSTANCE, "task_instances", **query), MOST_PAGES))

    holding, waiting = listed(state=["queued", "running", "deferred"]), listed(state=["scheduled"], pool=[own["pool"]])
    identity = ("dag_id", "dag_run_id", "task_id", "map_index")
    unique = {tuple(map(other.get, identity)): other for other in chain(*holding, *waiting)}
    unique.pop(tuple(map(own.get, identity)), None)
    since = {"scheduled": "scheduled_when", "queued": "queued_when", "running": "start_date", "deferred": "start_date"}
    others = [
        {
            name: other.get(name)
            for name in ("dag_id", "task_id", "state", "pool", "pool_slots", "queue", "priority_weight")
        }
        | {"run_id": other["dag_run_id"], "since": other.get(since[other["state"]])}
        for other in unique.values()
        if other["state"] in since
    ]
    return {"others": others, "others_complete": len(holding) < MOST_PAGES}


def _events(client: Client, own: Instance) -> Json:
    reply = client.optional(
        "/eventLogs", dag_id=own["dag_id"], task_id=own["task_id"], run_id=own["dag_run_id"], limit=100
    )
    same = {"run_id": own["dag_run_id"], "map_index": own["map_index"], "try_number": own["try_number"]}
    entries = [
        e
        for e in mappings(mapping(reply).get("event_logs"))
        if all(e.get(key) in (None, value) for key, value in same.items())
    ]
    # The extra text of other events holds whole command lines and requests.
    lines = [f"{e['when']} {e['event']} {e.get('extra') if ' ' in e['event'] else ''}".strip() for e in entries]
    return {"events": "\n".join(lines) or None}


def _log(client: Client, own: Instance) -> Json:
    """Only whether the log can be read. Its text is the task's own, and is not kept."""
    if not own.get("hostname"):
        return {}
    path = instance_path(own["dag_id"], own["dag_run_id"], own["task_id"], -1)
    content = mapping(client.optional(f"{path}/logs/{own['try_number']}", map_index=own["map_index"])).get("content")
    if content is None:
        return {}
    if re.search(
        "Could not read served logs|Log file not found|Please make sure that all your Airflow", str(content)[:5000]
    ):
        return {"log": "unreachable"}
    return {"log": "readable" if len(str(content)) > 200 else "empty"}
