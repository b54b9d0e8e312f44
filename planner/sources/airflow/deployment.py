"""Read a live Airflow: its settings, pools, DAGs, tasks, backfills and history.

What cannot be read is left as the last sync had it, and the reading says so.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from planner.layers.kinds import GIVE_CONFIG, SourceKind
from planner.layers.layer import ALL_OF, Place, Question
from planner.plan import schema
from planner.plan.parts import SETTINGS, Data, Ref
from planner.plan.problems import BadInput
from planner.sources import dag_facts, operators, timetables
from planner.sources.airflow import next_runs
from planner.sources.airflow.address import segment
from planner.sources.airflow.client import WRONG_SHAPE, AirflowError, Client, UnlimitedPool
from planner.sources.airflow.import_errors import read_import_errors
from planner.sources.airflow.instances import EMPTY_OPERATORS, read_attempts
from planner.sources.airflow.ties import LiveTies
from planner.sources.config import SETTINGS as OPTIONS
from planner.sources.config import Config, describe_settings, release_line
from planner.sources.deadline_alerts import add_deadline
from planner.sources.loose import is_on, mapping, mappings
from planner.sources.pools import add_pools
from planner.sources.reading import Reading
from planner.wording import count

Progress = Callable[[float, str], None]
LONGEST_RESTART = timedelta(minutes=10)
ODD_SHAPE = "Airflow's answer was not in the shape expected."
IMPORT_ROWS = "Import the serialized_dag rows."


@dataclass(eq=False)
class LiveReading(Reading):
    unread_dags: set[str] = field(default_factory=set)
    unread_parts: set[Ref] = field(default_factory=set)  # Of DAGs that were read only in part.
    pools_asked_for: list[str] | None = None  # Set if the pools had to be asked for one by one.
    zone_doubts: next_runs.ZoneDoubts = field(default_factory=next_runs.ZoneDoubts)
    teamless: list[Ref] = field(default_factory=list)  # DAGs that Airflow says are in no team.
    loop_gates: list[Place] = field(default_factory=list)
    has_config: bool = False
    has_components: bool = False
    has_triggerer: bool = False
    has_all_history: bool = True


@dataclass
class DagReplies:
    details: Data = field(default_factory=dict)
    tasks: list[Data] | None = None
    backfills: list[Data] | None = None  # None if they could not be read.
    deadline_alerts: list[Data] = field(default_factory=list)
    error: str = ""


def read_deployment(
    client: Client, history_since: float | None, progress: Progress, known_pools: Collection[str] = ()
) -> LiveReading:
    reading = LiveReading(SourceKind.AIRFLOW, client.url)
    reading.settings["version"] = release_line(client.version) or client.version
    progress(0.02, f"Listing the DAGs of Airflow {client.version}")
    listed = _read_dags(client, reading, progress)
    steps: dict[str, Callable[[], None]] = {
        "The settings": partial(_read_config, client, reading),
        "The schedulers and triggerers": partial(_read_components, client, reading),
        "The pools": partial(_read_pools, client, reading, known_pools),
        "The import errors": partial(read_import_errors, client, listed, reading),
    }
    for what, step in steps.items():
        try:
            step()
        except (AirflowError, BadInput) as error:
            reading.left_unread.append(f"{what} could not be read. {error}")
        except WRONG_SHAPE:
            reading.left_unread.append(f"{what} could not be read. {ODD_SHAPE}")
    _name_the_teamless(reading)
    if history_since is not None:
        _read_history(client, history_since, reading, progress)
    _ask_what_it_hides(reading)
    reading.notes = reading.left_unread + reading.notes
    return reading


def _name_the_teamless(reading: LiveReading) -> None:
    """To be in no team matters only where there are teams."""
    if reading.settings.get("teams") or any(part.get("team_name") for part in reading.parts.values()):
        for ref in reading.teamless:
            reading.parts[ref]["team_name"] = schema.NO_TEAM


def _read_history(client: Client, since: float, reading: LiveReading, progress: Progress) -> None:
    def report(rows: int) -> None:
        progress(0.7 + 0.2 * rows / (rows + 20_000), f"Read {rows:,} attempts")

    history = read_attempts(client, since, report)
    reading.attempts, reading.has_all_history = history.attempts, history.complete
    if history.complete:
        reading.notes += history.notes
    else:
        reading.left_unread += history.notes
    for name, facts in history.evidence.items():
        if facts and ("task", name) in reading.parts:
            reading.observed["task", name] = facts


def _ask_what_it_hides(reading: LiveReading) -> None:
    rows = [SourceKind.SERIALIZED]
    untried = [Place(*ref, "empty") for ref, guess in reading.guesses.items() if guess.get("empty")]
    if untried:
        what = "Whether {} has a callback, which would make it need a slot"
        reading.questions.append(Question(what, IMPORT_ROWS, untried, names_its_parts=True))
    reading.zone_doubts.ask(reading)
    if reading.loop_gates:
        what = "How often the loop of {} may repeat"
        reading.questions.append(Question(what, IMPORT_ROWS, reading.loop_gates, names_its_parts=True))
    operators.ask_about_waits(reading, "Either this role may not read it, or it is not written out there. Type it in.")
    reading.questions.append(Question("Per-task caps, executors and sensor modes", IMPORT_ROWS, answered_by=rows))
    how = "Import the output of `celery inspect active_queues --json` and `stats --json`."
    reading.ask("Workers", how, Place(*SETTINGS, ALL_OF["worker"]))


def _read_config(client: Client, reading: LiveReading) -> None:
    sections = sorted({section for section, _ in OPTIONS} | {"logging"})
    options = {}
    for reply in client.each(lambda name: client.optional("/config", section=name), sections):
        for section in mappings(mapping(reply).get("sections")):
            for option in section["options"]:
                options[section["name"], option["key"]] = option["value"]
    describe_settings(Config.of(options, client.version), reading, client.version)
    if "triggerer_capacity" in reading.settings:  # A triggerer's own command line comes first, and is not shown.
        reading.guess(SETTINGS, triggerer_capacity=reading.settings.pop("triggerer_capacity"))
    if is_on(options.get(("scheduler", "batch_asset_events"))):
        for ref in [ref for ref, part in reading.parts.items() if part.get("assets")]:
            reading.guess(ref, batch_asset_events=True)
    if ("core", "parallelism") in options:
        reading.has_config = True
    else:
        how = "Airflow hides its config. Import the output of `airflow config list`, or set expose_config."
        places = [Place(*SETTINGS, name) for name in ("executors", "parallelism", "task_queued_timeout")]
        reading.questions.append(Question("The executor, parallelism and timeouts", how, places, list(GIVE_CONFIG)))


def _read_components(client: Client, reading: LiveReading) -> None:
    health = client.optional("/monitor/health" if client.is_v2 else "/health")
    jobs = None
    if client.is_v2:
        jobs = client.optional("/jobs", job_state="running", is_alive=True, limit=100)
    running = [job["job_type"] for job in mappings(mapping(jobs).get("jobs")) if job["state"] == "running"]
    if "SchedulerJob" in running:
        reading.settings["schedulers"] = running.count("SchedulerJob")
    else:
        how = "Type it in the plan's settings, or import the Helm or Compose file."
        reading.ask("airflow.schedulers", how, Place(*SETTINGS, "schedulers"))
    triggerer = mapping(health, "triggerer")
    if "TriggererJob" in running:
        reading.settings["triggerers"] = running.count("TriggererJob")
    elif triggerer.get("status") == "healthy":
        reading.has_triggerer = True
    elif _was_heard_lately(triggerer.get("latest_triggerer_heartbeat")):
        reading.guess(SETTINGS, triggerers=1)  # It may only be restarting.
    elif triggerer:  # Where none has ever run, its status is null up to Airflow 3.1 and "unhealthy" in 3.4.
        reading.settings["triggerers"] = 0
    reading.has_components = True


def _was_heard_lately(heartbeat: str | None) -> bool:
    return bool(heartbeat) and datetime.now(UTC) - datetime.fromisoformat(str(heartbeat)) < LONGEST_RESTART


def _read_dags(client: Client, reading: LiveReading, progress: Progress) -> list[Data]:
    """Gives every DAG that Airflow lists, the stale ones too."""
    with_stale = {"exclude_stale": False} if client.is_v2 else {"only_active": False}
    listed = client.listing("/dags", "dags", order_by="dag_id", **with_stale)
    current = [dag for dag in listed if not dag.get("is_stale") and dag.get("is_active", True)]
    # A DAG that fails to import for now is left as it is.
    reading.unread_dags = {dag["dag_id"] for dag in listed if dag.get("has_import_errors")}
    ties = LiveTies(client)
    ties.read_assets()
    fetched = []
    for done, replies in enumerate(client.each(partial(_fetch_dag, client), current)):
        progress(0.05 + 0.65 * done / len(current), f"Read {done + 1:,} of {count(len(current), 'DAG')}")
        fetched.append(replies)
    ties.read_files([(dag, replies.tasks or []) for dag, replies in zip(current, fetched, strict=True)])
    for dag, replies in zip(current, fetched, strict=True):
        details = dag | replies.details
        try:
            _describe_dag(details, replies, ties, reading)
        except (BadInput, *WRONG_SHAPE) as error:
            reading.unread_dags.add(dag["dag_id"])
            cause = error if isinstance(error, BadInput) else ODD_SHAPE
            reading.left_unread.append(f"The DAG {dag['dag_id']} could not be read. {cause}")
            continue
        reading.unread_dags.discard(dag["dag_id"])
    if current and not reading.complete_dags:
        raise AirflowError(f"No DAG could be read. {reading.left_unread[0]}")
    reading.lists_every("dag")
    if ties.assets_error:
        reading.unread_parts.update(ref for ref in reading.parts if ref[0] == "task")
        reading.left_unread.append(f"The assets could not be read. {ties.assets_error}")
    timetables.ask_about_schedules(reading)
    return listed


def _fetch_dag(client: Client, dag: Data) -> DagReplies:
    path, replies = f"/dags/{segment(dag['dag_id'])}", DagReplies()

    def ask(path: str, **query: Any) -> Data | None:
        try:
            return mapping(client.get(path, **query))
        except AirflowError as error:
            replies.error = replies.error or str(error)
            return None

    tasks = ask(f"{path}/tasks")
    if tasks is None:
        return replies
    replies.tasks = mappings(tasks["tasks"]) if isinstance(tasks.get("tasks"), list) else None
    replies.details = ask(f"{path}/details") or {}
    try:
        replies.deadline_alerts = next_runs.fetch_deadline_alerts(client, dag["dag_id"])
    except AirflowError as error:
        replies.error = replies.error or str(error)
    if client.is_v2 and dag.get("is_backfillable", True):
        try:
            found = client.optional("/backfills", dag_id=dag["dag_id"], order_by="-id")
            replies.backfills = mappings(mapping(found).get("backfills"))
        except AirflowError as error:
            replies.error = replies.error or str(error)
    else:
        replies.backfills = []
    return replies


def _describe_dag(dag: Data, replies: DagReplies, ties: LiveTies, reading: LiveReading) -> None:
    dag_id = dag["dag_id"]
    if replies.tasks is None:
        raise BadInput.because(replies.error or "Airflow's answer lists no tasks.")
    fields = {"dag_id": dag_id, "paused": bool(dag.get("is_paused"))}
    fields |= next_runs.stated_fields(dag, replies.tasks, has_details=bool(replies.details))
    fields |= {name: dag[name] for name in ("max_active_runs", "max_active_tasks") if name in dag}
    if replies.details:
        fields["dagrun_timeout"] = dag_facts.seconds(dag.get("dag_run_timeout")) or None
    owners = set(dag.get("owners") or ()) - {"airflow", ""}
    if owners:
        fields["owner"] = ", ".join(sorted(owners))[:256]
    tasks = [dag_facts.TaskFacts(_task_fields(task), task.get("downstream_task_ids")) for task in replies.tasks]
    ties.describe_tasks(dag, replies.tasks, tasks)
    if replies.details:
        fields |= ties.dag_fields(dag, replies.backfills)
    dag_facts.add_dag(fields, tasks, reading)
    next_runs.add_guesses(dag, reading, reading.zone_doubts)
    add_deadline(dag_id, replies.deadline_alerts, reading)
    if "team_name" in fields and not fields["team_name"]:
        reading.teamless.append(("dag", dag_id))
    _note_operators(dag_id, replies.tasks, ties.file_of(dag).error, reading)
    for backfill in replies.backfills or ():
        if backfill.get("completed_at") is None:
            reading.parts["backfill", dag_id] = {"dag_id": dag_id, "max_active_runs": backfill["max_active_runs"]}
    if replies.error:
        reading.unread_parts.add(("dag", dag_id))
        if replies.backfills is None:
            reading.unread_parts.add(("backfill", dag_id))
        reading.left_unread.append(f"Part of the DAG {dag_id} could not be read. {replies.error}")


def _note_operators(dag_id: str, tasks: list[Data], file_error: str, reading: LiveReading) -> None:
    for task in tasks:
        ref = "task", f"{dag_id}/{task['task_id']}"
        class_name = mapping(task, "class_ref").get("class_name")
        if class_name in EMPTY_OPERATORS and "empty" not in reading.parts[ref]:
            reading.guess(ref, empty=True)
        elif class_name == "LoopGateOperator":
            reading.loop_gates.append(Place(*ref, "max_iterations"))
        if file_error:
            reading.unread_parts.add(ref)
    if file_error:
        reading.left_unread.append(f"Part of the DAG {dag_id} could not be read. {file_error}")


def _task_fields(task: Data) -> Data:
    """A team's own operator may be an EmptyOperator under another name, which this endpoint does not show."""
    fields = dag_facts.task_fields(task)
    module, name = (str(mapping(task, "class_ref").get(key)) for key in ("module_path", "class_name"))
    may_be_empty = module.endswith((".empty", ".dummy")) or name.endswith(("Marker", *EMPTY_OPERATORS))
    if module.startswith("airflow.") and not may_be_empty:
        fields["empty"] = False
    return fields


def _read_pools(client: Client, reading: LiveReading, known: Collection[str]) -> None:
    try:
        pools = client.listing("/pools", "pools")
    except UnlimitedPool:
        used = {part["pool"] for part in reading.parts.values() if part.get("pool")}
        names = sorted({schema.DEFAULT_POOL, *used, *known})
        pools = list(filter(None, client.each(partial(_fetch_pool, client), names)))
        how = "Airflow 2 cannot list pools while one is unlimited. Import the file from `airflow pools export`."
        reading.questions.append(Question("Pools that no task uses", how, answered_by=[SourceKind.POOLS]))
        reading.pools_asked_for = names
    add_pools(pools, reading)
    if ("pool", schema.DEFAULT_POOL) in reading.parts:
        reading.lists_every("pool")
    else:
        reading.left_unread.append("Airflow's list of pools lacks default_pool, so this user may not see them all.")


def _fetch_pool(client: Client, name: str) -> dict[str, Any] | None:
    try:
        return client.get(f"/pools/{segment(name)}")
    except UnlimitedPool:
        return {"name": name, "slots": schema.UNLIMITED}
    except AirflowError as error:
        if error.status == 404:
            return None
        raise
