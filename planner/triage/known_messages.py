"""The messages that triage understands, each with the words in which a case keeps it.

A case holds these wordings and never the line that matched, because any part of a line may be a secret.
Each wording matches its own kind and no other, so a case's evidence can be diagnosed again.
"""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class KnownMessage:
    kind: str
    pattern: str
    # Its blanks are the pattern's named groups, or `pool`. Only the shapes below may fill a group.
    wording: str


NUMBER = r"-?[0-9]{1,6}"
# Lower-case letters with at most two digits after them, as in s3 or psycopg2. Generated keys do not look like this.
WORD = r"[a-z]{1,16}[0-9]{0,2}"
# Python takes this name from an import statement.
MODULE = rf"_?{WORD}(?:[._]{WORD}){{0,7}}"
# Code sometimes passes a secret where its name belongs, and one word may be a password, so this takes two or more.
LOOKUP_NAME = rf"{WORD}(?:_{WORD}){{1,3}}"
PLAIN_POOL_NAME = re.compile(rf"{WORD}(?:[_-]{WORD}){{0,3}}")
TASK_EVENTS = "queued|running|success|failed|skipped|deferred|up_for_retry|up_for_reschedule|restarting|clear"


def _reasons(kind: str, *reasons: str) -> list[KnownMessage]:
    return [KnownMessage(kind, reason, f"The container platform reports {reason}.") for reason in reasons]


# Of the messages of one kind, the first that matches a line counts, so those with values come first.
KNOWN_MESSAGES = [
    KnownMessage("missing-pool", r"non-existent pool", "Tasks using non-existent pool '{pool}' will not be scheduled."),
    KnownMessage("missing-pool", r"non-existent pool", "Tasks using a non-existent pool will not be scheduled."),
    KnownMessage(
        "exceeds-pool",
        rf"\((?P<asked>{NUMBER})\) are greater than total pool slots: '(?P<total>{NUMBER})'",
        "Requested pool slots ({asked}) are greater than total pool slots: '{total}' for pool: {pool}.",
    ),
    KnownMessage(
        "exceeds-pool", r"are greater than total pool slots", "Requested pool slots are greater than total pool slots."
    ),
    KnownMessage(
        "unknown-executor",
        r"was not found but a Task|UnknownExecutorException",
        "The task names an executor that is not configured (UnknownExecutorException).",
    ),
    KnownMessage(
        "pool",
        rf"requires (?P<asked>{NUMBER}) slots but there are (?P<open>{NUMBER}) open slots in the pool",
        "It requires {asked} slots but there are {open} open slots in the pool {pool}.",
    ),
    KnownMessage(
        "pool",
        rf"there are (?P<open>{NUMBER}) open slots in pool",
        "Not scheduling since there are {open} open slots in pool {pool}.",
    ),
    KnownMessage("pool", r"open slots in (the )?pool", "There are too few open slots in pool {pool}."),
    KnownMessage("pool", r"open slots in (the )?pool", "There are too few open slots in the pool."),
    KnownMessage("pool", r"All pools are full", "All pools are full."),
    KnownMessage(
        "max_active_tasks",
        rf"max_active_tasks limit of (?P<limit>{NUMBER})\b",
        "The DAG has reached its max_active_tasks limit of {limit}.",
    ),
    KnownMessage(
        "max_active_tasks", r"max_active_tasks limit of", "The max_active_tasks limit of the DAG has been reached."
    ),
    KnownMessage(
        "max_active_tis_per_dag",
        r"the task concurrency for this task has been reached",
        "Not executing, since the task concurrency for this task has been reached.",
    ),
    KnownMessage(
        "max_active_tis_per_dagrun",
        r"task concurrency per DAG run",
        "Not executing, since the task concurrency per DAG run for this task has been reached.",
    ),
    KnownMessage(
        "max_active_runs",
        rf"\bactive_runs=(?P<active>{NUMBER}) max_active_runs=(?P<limit>{NUMBER})\b",
        "No more runs can start: active_runs={active} max_active_runs={limit}.",
    ),
    KnownMessage(
        "max_active_runs",
        r"max_active_runs|max active runs exceeded|not moving any more runs",
        "The scheduler names max_active_runs as a limit on the DAG's runs.",
    ),
    KnownMessage("parallelism", r"Executor parallelism limit reached", "Executor parallelism limit reached."),
    KnownMessage("parallelism", r"All executors are full", "All executors are full."),
    KnownMessage("parallelism", r"any more available slots", "The executor does not have any more available slots."),
    KnownMessage(
        "requeued",
        r"requeue attempts exceeded|stuck in queued tries exceeded",
        "Task requeue attempts exceeded the maximum, so Airflow failed it.",
    ),
    KnownMessage("requeued", r"stuck in queued", "Airflow found the task stuck in queued."),
    KnownMessage(
        "scheduler-down", r"scheduler does not appear to be running", "The scheduler does not appear to be running."
    ),
    KnownMessage("broker", r"Celery Task Timeout Error", "Sending it to Celery timed out (Celery Task Timeout Error)."),
    KnownMessage("broker", r"Error sending Celery", "Error sending Celery task."),
    *_reasons("no-node", "Insufficient cpu", "Insufficient memory", "exceeded quota"),
    *_reasons("no-node", "FailedScheduling", "Unschedulable"),
    *_reasons("image", "InvalidImageName", "ErrImagePull", "ImagePullBackOff", "CannotPullContainer"),
    *_reasons("container", "OOMKilled", "CreateContainerConfigError", "FailedMount", "FailedCreatePodSandBox"),
    *_reasons("container", "CrashLoopBackOff"),
    KnownMessage("container", r"CreateContainer\w*Error", "The container platform reports CreateContainerError."),
    KnownMessage("container", r"Pod creation failed", "Pod creation failed."),
    KnownMessage("code", r"(?i)Dag .{1,300} could not be found|Dag not found", "DAG not found on the worker."),
    KnownMessage(
        "code",
        r"(?i)Bundle .{1,200} (is not configured|not found)",
        "The bundle of the DAG is not configured on the worker.",
    ),
    KnownMessage("provider", rf"No module named '(?P<module>{MODULE})'", "No module named '{module}'."),
    KnownMessage("provider", r"ModuleNotFoundError|No module named", "A module is missing (ModuleNotFoundError)."),
    KnownMessage("provider", r"ImportError", "An import failed (ImportError)."),
    KnownMessage(
        "environment",
        rf"The conn_id [`'](?P<connection>{LOOKUP_NAME})[`'] isn't defined",
        "The conn_id '{connection}' isn't defined.",
    ),
    KnownMessage("environment", r"The conn_id .{1,300} isn't defined", "The conn_id that it asked for isn't defined."),
    KnownMessage(
        "environment",
        rf"Variable '?(?P<variable>{LOOKUP_NAME})'? does not exist",
        "Variable {variable} does not exist.",
    ),
    KnownMessage("environment", r"Variable .{1,300} does not exist", "The Variable that it asked for does not exist."),
    KnownMessage("environment", r"Signature has expired", "Its token was refused: Signature has expired."),
    KnownMessage("environment", r"Invalid auth token", "Invalid auth token."),
    KnownMessage("lost", r"Detected zombie job", "Detected zombie job."),
    KnownMessage("lost", r"without a heartbeat|heartbeat timeout", "Airflow found the task without a heartbeat."),
    KnownMessage(
        "lost",
        r"but the task instance's state attribute is|state mismatch",
        "The executor reports another state than the task instance has (state mismatch).",
    ),
    KnownMessage("log-fetch", r"Log file not found on worker", "Log file not found on worker."),
    KnownMessage(
        "log-fetch",
        r"Please make sure that all your Airflow components",
        "Please make sure that all your Airflow components have the same secret_key and time.",
    ),
    KnownMessage("log-fetch", r"Could not read served logs", "Could not read served logs."),
    KnownMessage("running", r"Marking task as SUCCESS", "Marking task as SUCCESS."),
    KnownMessage(
        "running",
        r"Running <TaskInstance: .{1,600} on host|Task is in the running state",
        "Task is in the running state.",
    ),
    # These decide nothing, but they give a case its timeline.
    KnownMessage("event", rf"^\d{{4}}-\S{{1,30}} (?:Event: )?(?P<event>{TASK_EVENTS})\.?$", "Event: {event}."),
]
