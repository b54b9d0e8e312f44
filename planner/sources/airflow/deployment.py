"""Read a live Airflow: its settings, pools, DAGs, tasks, backfills and history."""

import re
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from planner.plan import schema
from planner.plan.parts import Data
from planner.sources import dag_facts
from planner.sources.airflow.client import AirflowError, Client, UnlimitedPool, segment
from planner.sources.airflow.instances import EMPTY_OPERATORS, read_attempts
from planner.sources.config import SETTINGS, Config, describe_settings, release_line
from planner.sources.fragment import HIDDEN_CONFIG, INSPECT, SERIALIZED, Fragment
from planner.sources.loose import mapping, mappings
from planner.sources.pools import add_pools
from planner.wording import count, listing

KIND = "Airflow"
Progress = Callable[[float, str], None]


def read_deployment(
    client: Client, history_since: float | None, progress: Progress, known_pools: Collection[str] = ()
) -> Fragment:
    fragment = Fragment(KIND, client.url)
    fragment.settings["version"] = release_line(client.version) or client.version
    progress(0.02, f"Reading the settings of Airflow {client.version}")
    _read_settings(client, fragment)
    _read_dags(client, fragment, progress)
    _read_pools(client, fragment, known_pools)
    _read_import_errors(client, fragment)
    if history_since is not None:
        history = read_attempts(
            client, history_since, lambda rows: progress(0.7 + 0.2 * rows / (rows + 20_000), f"Read {rows:,} attempts")
        )
        fragment.attempts = history.attempts
        fragment.notes += history.notes
        for name, facts in history.evidence.items():
            fragment.parts.get(("task", name), {}).update(facts)
    tasks = {key: part for (kind, key), part in fragment.parts.items() if kind == "task"}
    fragment.learnt = {
        "executors": sorted({task["executor"] for task in tasks.values() if task.get("executor")}),
        "backfills": [key for kind, key in fragment.parts if kind == "backfill"],
    }
    if untried := [name for name, task in tasks.items() if callable(task.get("empty"))]:
        fragment.unknown[f"Whether {listing(untried)} has a callback, which would make it need a slot"] = SERIALIZED
    fragment.unknown["Per-task caps, executors and sensor modes"] = SERIALIZED
    fragment.unknown["Workers"] = INSPECT
    return fragment


def _read_settings(client: Client, fragment: Fragment) -> None:
    sections = sorted({section for section, _ in SETTINGS} | {"logging"})
    options = {
        (section["name"], option["key"]): option["value"]
        for reply in client.each(lambda name: client.optional("/config", section=name), sections)
        for section in mappings(mapping(reply).get("sections"))
        for option in section["options"]
    }
    describe_settings(Config.of(options, client.version), fragment, client.version)
    if ("core", "parallelism") not in options:
        fragment.unknown["The executor, parallelism and timeouts"] = HIDDEN_CONFIG
    health = client.optional("/monitor/health" if client.is_v2 else "/health")
    jobs = client.is_v2 and client.optional("/jobs", job_state="running", is_alive=True, limit=100)
    running = [job["job_type"] for job in mappings(mapping(jobs).get("jobs")) if job["state"] == "running"]
    if "SchedulerJob" in running:
        fragment.settings["schedulers"] = running.count("SchedulerJob")
    else:
        fragment.unknown["airflow.schedulers"] = "Type it in the plan's settings, or import the Helm or Compose file."
    if "TriggererJob" in running:
        fragment.settings["triggerers"] = running.count("TriggererJob")
    elif triggerer := mapping(health, "triggerer"):
        ever_ran = bool(triggerer.get("status"))
        fragment.settings["triggerers"] = lambda old: (old.get("triggerers") or 1) if ever_ran else 0


def _read_dags(client: Client, fragment: Fragment, progress: Progress) -> None:
    with_stale = {"exclude_stale": False} if client.is_v2 else {"only_active": False}
    listed = client.listing("/dags", "dags", order_by="dag_id", **with_stale)
    current = [dag for dag in listed if not dag.get("is_stale") and dag.get("is_active", True)]
    # A DAG that fails to import for now is left as it is, with whatever people added to it.
    fragment.spared = {dag["dag_id"] for dag in listed if dag.get("has_import_errors")}
    unscheduled = []
    for done, (dag, replies) in enumerate(zip(current, client.each(partial(_fetch_dag, client), current), strict=True)):
        progress(0.05 + 0.65 * done / len(current), f"Read {done + 1:,} of {count(len(current), 'DAG')}")
        if replies is None:
            fragment.spared.add(dag["dag_id"])
            fragment.notes.append(f"Airflow lists {dag['dag_id']} but has no tasks for it, so it was left as it is.")
        elif "schedule" not in _describe_dag(dag | replies[0], replies[1], replies[2], fragment):
            unscheduled.append(dag["dag_id"])
    fragment.complete.add("dag")
    if unscheduled:
        how = "It follows assets or a custom timetable. The forecast learns it from history, or type in a schedule."
        fragment.unknown[f"When {listing(unscheduled)} runs"] = how


def _fetch_dag(client: Client, dag: Data) -> tuple[Data, list[Data], list[Data]] | None:
    path = f"/dags/{segment(dag['dag_id'])}"
    try:
        details, tasks = client.get(f"{path}/details"), client.get(f"{path}/tasks")["tasks"]
    except AirflowError as error:
        if error.status == 404:
            return None
        raise
    query = {"dag_id": dag["dag_id"], "order_by": "-id"}
    backfills = client.optional("/backfills", **query) if client.is_v2 and dag.get("is_backfillable", True) else None
    return details, tasks, mappings(mapping(backfills).get("backfills"))


def _describe_dag(dag: Data, tasks: list[Data], backfills: list[Data], fragment: Fragment) -> Data:
    dag_id = dag["dag_id"]
    owner = ", ".join(sorted(set(dag.get("owners") or ()) - {"airflow", ""}))[:256]
    fields = fragment.parts["dag", dag_id] = {
        "dag_id": dag_id,
        "paused": bool(dag.get("is_paused")),
        "dagrun_timeout": dag_facts.seconds(dag.get("dag_run_timeout")) or None,
        **{field: dag.get(field) for field in ("max_active_runs", "max_active_tasks", "catchup")},
        **({"owner": owner} if owner else {}),
        **dag_facts.schedule_fields(dag.get("schedule_interval") or dag.get("timetable_summary"), dag.get("timezone")),
    }
    dag_facts.add_tasks(dag_id, [(_task_fields(task), task.get("downstream_task_ids")) for task in tasks], fragment)
    for backfill in backfills:
        if backfill.get("completed_at") is None:
            fragment.parts["backfill", dag_id] = {"dag_id": dag_id, "max_active_runs": backfill["max_active_runs"]}
    return fields


def _task_fields(task: Data) -> Data:
    fields = dag_facts.task_fields(task)
    if mapping(task, "class_ref").get("class_name") in EMPTY_OPERATORS:
        fields["empty"] = lambda old: True if old is None else old.get("empty")
    elif not str(mapping(task, "class_ref").get("class_name")).endswith(("Marker", "EmptyOperator")):
        fields["empty"] = False
    return fields


def _read_pools(client: Client, fragment: Fragment, known: Collection[str]) -> None:
    try:
        pools = client.listing("/pools", "pools")
    except UnlimitedPool:
        used = {part["pool"] for part in fragment.parts.values() if part.get("pool")}
        names = sorted({schema.DEFAULT_POOL, *used, *known})
        pools = list(filter(None, client.each(partial(_fetch_pool, client), names)))
        how = "Airflow 2 cannot list pools while one is unlimited. Import the file from `airflow pools export`."
        fragment.unknown["Pools that no task uses"] = how
    add_pools(pools, fragment)
    fragment.complete.add("pool")


def _fetch_pool(client: Client, name: str) -> dict[str, Any] | None:
    try:
        return client.get(f"/pools/{segment(name)}")
    except UnlimitedPool:
        return {"name": name, "slots": schema.UNLIMITED}
    except AirflowError as error:
        if error.status == 404:
            return None
        raise


def _read_import_errors(client: Client, fragment: Fragment) -> None:
    reply = client.optional("/importErrors", limit=100, offset=0)
    for error in mappings(mapping(reply).get("import_errors")):
        # Only the exception's type is kept: its message and trace may hold secrets.
        kinds = re.findall(r"(?m)^[\w.]*?(\w*(?:Error|Exception|Timeout))\b", error.get("stack_trace") or "")
        cause = f" ({kinds[-1]})" if kinds else ""
        fragment.notes.append(f"{error['filename']} fails to import{cause}, so its DAGs do not run.")
