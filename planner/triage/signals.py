"""What the lines of logs and events say about one attempt."""

import re

from planner.triage.evidence import Evidence

FRAGMENTS = {
    "missing-pool": r"non-existent pool",
    "exceeds-pool": r"are greater than total pool slots",
    "unknown-executor": r"was not found but a Task|UnknownExecutorException",
    "pool": r"open slots in (the )?pool|All pools are full",
    "max_active_tasks": r"max_active_tasks limit of",
    "max_active_tis_per_dag": r"the task concurrency for this task has been reached",
    "max_active_tis_per_dagrun": r"task concurrency per DAG run",
    "max_active_runs": r"max_active_runs|max active runs exceeded|not moving any more runs",
    "parallelism": r"Executor parallelism limit reached|All executors are full|any more available slots",
    "requeued": r"stuck in queued|requeue attempts exceeded",
    "scheduler-down": r"scheduler does not appear to be running",
    "broker": r"Error sending Celery|Celery Task Timeout Error",
    "no-node": r"FailedScheduling|Insufficient (cpu|memory)|exceeded quota|Unschedulable",
    "image": r"ImagePullBackOff|ErrImagePull|InvalidImageName|CannotPullContainer",
    "container": r"CreateContainer\w*Error|CrashLoopBackOff|FailedMount|FailedCreatePodSandBox|Pod creation "
    r"failed|OOMKilled",
    "code": r"(?i:Dag .{1,300} could not be found|Dag not found|Bundle .{1,200} (is not configured|not found))",
    "provider": r"ModuleNotFoundError|ImportError|No module named",
    "environment": r"The conn_id .{1,300} isn't defined|Variable .{1,300} does not exist|Invalid auth "
    r"token|Signature has expired",
    "lost": r"Detected zombie job|without a heartbeat|heartbeat timeout|but the task instance's state attribute "
    r"is|state mismatch",
    "log-fetch": r"Could not read served logs|Log file not found on worker|Please make sure that all your "
    r"Airflow components",
    "running": r"Running <TaskInstance: .{1,600} on host|Task is in the running state|Marking task as SUCCESS",
}
NAMED = re.compile(r"<TaskInstance: (\S+) (\S+)(?: map_index=(\d+))?")
KEYED = re.compile(
    r"TaskInstanceKey\(dag_id='(.*?)', task_id='(.*?)', run_id='(.*?)', try_number=(\d+), map_index=(-?\d+)"
)
POOL_NAMED = re.compile(r"(?:non-existent pool '|open slots in (?:the )?pool |for pool: )([^\s']+)")
LONGEST_LINE = 2000


def signals(evidence: Evidence, pool: str) -> dict[str, str]:
    """The last line of each kind, among those that are not plainly about another attempt or pool."""
    found: dict[str, str] = {}
    for line in f"{evidence.messages or ''}\n{evidence.events or ''}".splitlines():
        line = line[:LONGEST_LINE]
        kinds = [kind for kind, fragment in FRAGMENTS.items() if re.search(fragment, line)]
        if kinds and _is_about(line, evidence, pool):
            found |= dict.fromkeys(kinds, line.strip()[:400])
    return found


def _is_about(line: str, evidence: Evidence, pool: str) -> bool:
    index = -1 if evidence.map_index is None else evidence.map_index
    own = f"{evidence.dag_id}.{evidence.task_id}", evidence.run_id, index
    if (named := NAMED.search(line)) and (named[1], named[2], int(named[3][:9]) if named[3] else -1) != own:
        return False
    if keyed := KEYED.search(line):
        if (f"{keyed[1]}.{keyed[2]}", keyed[3], int(keyed[5][:9])) != own or evidence.try_number not in (
            None,
            int(keyed[4][:9]),
        ):
            return False
    other_pool = POOL_NAMED.search(line)
    return not other_pool or other_pool[1].rstrip(".") == pool.split()[0] if pool.strip() else True
