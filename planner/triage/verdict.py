"""The outcome of triage: one boundary, and one thing to do there."""

import shlex
from dataclasses import dataclass
from typing import Literal

from planner.triage.evidence import Evidence
from planner.triage.signals import LineCounts

Boundary = Literal[
    "never-fits",
    "no-route",
    "limit-full",
    "capacity-full",
    "start-failed",
    "ran",
    "scheduler-down",
    "dag-paused",
    "not-enough-evidence",
]
SCHEDULER_CHECK = "airflow jobs check --job-type SchedulerJob --allow-multiple --limit 100"
CELERY = "celery -A airflow.providers.celery.executors.celery_executor.app"


@dataclass
class Diagnosis:
    boundary: Boundary
    summary: str
    because: list[str]
    next_step: str
    command: str = ""
    more_workers_help: bool | None = False  # None if that is not known.
    protects: str = ""  # The dependency for whose sake the wait is right.
    place_in_line: int | None = None  # These two are the forecast's, if it is known who fills the limit.
    starts_in_s: float | None = None


@dataclass
class Subscription:
    name: str
    queues: list[str] | None


@dataclass(kw_only=True)
class Report(Diagnosis):
    """All that is kept of a triage. The evidence holds the recognised messages in place of the pasted text."""

    attempt: str
    ruled_out: list[str]
    before_clearing: list[str]
    subscriptions: list[Subscription]
    lines: LineCounts
    evidence: Evidence


def states_command(evidence: Evidence) -> str:
    return shlex.join(["airflow", "tasks", "states-for-dag-run", "--", str(evidence.dag_id), str(evidence.run_id)])


def pod_command(evidence: Evidence) -> str:
    return shlex.join(["kubectl", "describe", "pods", "-l", f"dag_id={evidence.dag_id},task_id={evidence.task_id}"])


def before_clearing(evidence: Evidence, in_container: bool) -> list[str]:
    where = (
        f"no pod of it is left (`{pod_command(evidence)}`)"
        if in_container
        else f"no worker still has it (`{CELERY} inspect active`, and `inspect reserved`)"
    )
    return [
        f"No earlier execution is still alive: check that {where}, and that no job that it started "
        "elsewhere is running.",
        "The destination does not already hold the result. Look it up by the work's stable business key, such as "
        "its partition date or order id, not by the run id or the try number.",
        "A state of queued, or an empty log, does not prove that nothing happened: a message can be delivered "
        "late or twice, and an earlier try may have done the work.",
    ]
