"""What is known of one attempt. Anything but its name may be missing."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from planner.plan.problems import BadInput, Problem
from planner.plan.schema import Part, about
from planner.plan.values import Count, Id, Moment, Name, PositiveCount
from planner.serializing import Json, as_json, from_json
from planner.sources.airflow.address import Address
from planner.sources.airflow.facts import Facts
from planner.triage.address import attempt_at
from planner.triage.unquoted import validated

State = Literal[
    "none",
    "scheduled",
    "queued",
    "running",
    "deferred",
    "up_for_retry",
    "up_for_reschedule",
    "restarting",
    "awaiting_input",
    "success",
    "failed",
    "upstream_failed",
    "skipped",
    "removed",
]
Pasted = Annotated[str, Field(max_length=500_000, json_schema_extra={"format": "textarea"})]
MapIndex = Annotated[int, Field(ge=-1, le=10**9)]


@dataclass(kw_only=True)
class Neighbour(Part):
    """Another task instance that holds or wants the same limits. What is not stated is as in the plan."""

    dag_id: Id
    task_id: Id
    state: Literal["scheduled", "queued", "running", "deferred", "awaiting_input"]
    run_id: Name | None = None
    logical_date: Moment | None = None
    map_index: MapIndex | None = None
    pool: Name | None = None
    pool_slots: PositiveCount | None = None
    queue: Name | None = None
    executor: Name | None = None
    priority_weight: int | None = None
    since: Moment | None = None

    @property
    def task(self) -> str:
        return f"{self.dag_id}/{self.task_id}"


@dataclass(kw_only=True)
class Evidence(Part):
    url: Annotated[str, Field(max_length=4000)] | None = about(
        "The task's page in Airflow, in place of the next fields. It is neither fetched nor stored."
    )
    dag_id: Id | None = None
    run_id: Name | None = None
    task_id: Id | None = None
    map_index: MapIndex | None = about("If the task is mapped.")
    try_number: Count | None = about("Unstated, the latest.")
    state: State | None = None
    messages: Pasted | None = about(
        "Scheduler, executor, worker or pod messages. The text is not stored, only which known messages it holds."
    )
    logical_date: Moment | None = about("Of its run. Unstated, it is read from the run id.")
    scheduled_at: Moment | None = None
    queued_at: Moment | None = None
    started_at: Moment | None = None
    ended_at: Moment | None = None
    observed_at: Moment | None = about("When this was true. Unstated, now.")
    hostname: Name | None = about("The worker that ran it.")
    executor: Name | None = None
    pool: Name | None = about("As on the task instance, which keeps the values that it was made with.")
    pool_slots: PositiveCount | None = None
    queue: Name | None = None
    priority_weight: int | None = about("Effective, as on the task instance.")
    pool_exists: bool | None = None
    pool_total: Annotated[int, Field(ge=-1, le=2**31 - 1)] | None = None
    pool_occupied: Count | None = about("Slots in use.")
    dag_paused: bool | None = None
    run_state: Literal["queued", "running", "success", "failed"] | None = None
    scheduler_healthy: bool | None = None
    log: Literal["readable", "empty", "unreachable"] | None = about("What the log panel shows.")
    events: Pasted | None = about("Entries of Airflow's event log, one on each line. Their text is not stored either.")
    others: Annotated[list[Neighbour], Field(max_length=20_000)] = field(default_factory=list)
    others_complete: bool = about("The list of others holds every queued, running and deferred task.", False)

    @property
    def task(self) -> str:
        return f"{self.dag_id}/{self.task_id}"

    @property
    def address(self) -> Address:
        map_index = -1 if self.map_index is None else self.map_index
        return Address(str(self.dag_id), str(self.run_id), str(self.task_id), map_index)

    @property
    def title(self) -> str:
        index = f", map index {self.map_index}" if self.map_index not in (None, -1) else ""
        return f"{self.task} in {self.run_id}{index}" + (f", try {self.try_number}" if self.try_number else "")

    @property
    def has_started(self) -> bool:
        """A task that Airflow fails as stuck is given a start time too, and a retry keeps that of the try before."""
        if self.state in ("scheduled", "queued", "none", "upstream_failed"):
            return False
        if self.state in ("running", "success", "deferred", "up_for_reschedule", "awaiting_input"):
            return True
        return self.started_at is not None and (self.started_at != self.ended_at or bool(self.hostname))


def identified(stated: Json) -> Evidence:
    """The evidence with its URL read and dropped. It still holds the pasted text: keep only what `diagnose` gives."""
    stated = validated(Evidence, stated)
    from_url = attempt_at(stated["url"]) if stated["url"] else {}
    problems = []
    for name, value in from_url.items():
        if stated[name] is not None and str(stated[name]) != value:
            problems.append(Problem("The URL names another one.", (name,)))
    stated = validated(Evidence, stated | from_url | {"url": None})
    for name in ("dag_id", "run_id", "task_id"):
        if not stated[name]:
            problems.append(Problem("This is required, here or in the URL.", (name,)))
    if problems:
        raise BadInput(problems)
    return from_json(Evidence, stated)


def filled_in(evidence: Evidence, facts: Facts) -> Evidence:
    """What the user stated is kept. The facts fill the blanks."""
    stated = {name: value for name, value in as_json(evidence).items() if value not in (None, [])}
    if not evidence.others and "others" in facts:
        del stated["others_complete"]
    return identified({**facts, **stated})
