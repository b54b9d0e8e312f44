"""Starting, running and recovering background jobs."""

import logging
import os
import socket
import threading
import time
from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.db import Error, connection, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.module_loading import import_string
from huey.contrib.djhuey import HUEY, db_task
from huey.exceptions import RetryTask

from planner.forecast.changes import changed
from planner.forecast.options import coming_midnight
from planner.plan.parts import join
from planner.plan.problems import BadInput
from planner.plan.read import validate
from planner.plan.text import unusable_text
from planner.store.database import waiting_briefly
from planner.store.edits import Edit, Outcome
from planner.store.failures import EXPECTED, failure_message, storable
from planner.store.models import Job, Plan
from planner.store.outages import FULL, UNWRITABLE, Outage, outage_of
from planner.store.plans import Missing, locked
from planner.store.rows import code_stamp, stamp
from planner.store.staleness import history_stamp

log = logging.getLogger(__name__)
# Named, not imported, because some of them load a compiler.
RUNNERS = {
    "sync": "syncing.sync",
    "upgrade": "previews.upgrade",
    "replay": "previews.replay",
    "forecast": "forecasts.forecast",
    "scenario": "forecasts.what_if",
    "backfill-plan": "forecasts.backfill",
    "advice": "forecasts.advice",
    "trial": "forecasts.trial",
}
HEARTBEAT = 0.5
SILENCE = timedelta(seconds=45)
KEPT_OF_EACH_KIND = 20
PAUSE_BEFORE_RECORDING_AGAIN = 2
PAUSE_BEFORE_OFFERING_AGAIN = 2
MOST_PARTS_AT_ONCE = 3
WORKER_STOPPED = "Its worker stopped before it was done. Run it again."

_threads_for_parts = threading.Semaphore(MOST_PARTS_AT_ONCE)


class Cancelled(Exception):
    pass


def start(plan: Plan, kind: str, arguments: dict[str, Any], author: str) -> Job:
    """Queue a job, unless the same one is under way or its result still holds."""
    if problems := list(unusable_text(arguments)):
        raise BadInput(problems)
    fail_silent_jobs()
    if "start" in arguments and not arguments["start"]:
        arguments = arguments | {"start": _default_start(kind)}
    with locked(plan):
        same_kind = plan.jobs.filter(kind=kind)
        history = history_stamp(plan)
        fingerprint = stamp([arguments, plan.revision, code_stamp(), history])
        reusable = Job.ACTIVE if kind == "sync" else (*Job.ACTIVE, "done")
        if same := same_kind.filter(status__in=reusable, fingerprint=fingerprint).first():
            return same
        job = plan.jobs.create(
            kind=kind,
            arguments=arguments,
            author=author,
            revision=plan.revision,
            history_stamp=history,
            fingerprint=fingerprint,
        )
        ended = same_kind.exclude(status__in=Job.ACTIVE).values_list("id", flat=True)
        last_good = same_kind.filter(status="done").values_list("id", flat=True).first()
        same_kind.filter(id__in=[old for old in ended[KEPT_OF_EACH_KIND:] if old != last_good]).delete()
        transaction.on_commit(lambda: _send(job))
    return job


def _send(job: Job) -> None:
    """Syncs are not put in the queue, where they would wait behind long jobs. Workers find them by their rows."""
    if job.parent_id:
        run_part(job.pk)
    elif job.kind != "sync" or HUEY.immediate:
        run(job.pk)


def _default_start(kind: str) -> str:
    return timezone.now().isoformat(timespec="minutes") if kind == "backfill-plan" else coming_midnight()


def start_part(parent: Job, kind: str, arguments: dict[str, Any]) -> None:
    part = parent.parts.create(
        plan=parent.plan,
        kind=kind,
        arguments=arguments,
        author=parent.author,
        revision=parent.revision,
        history_stamp=parent.history_stamp,
    )
    _send(part)


def apply_result(job: Job, choice: int, edit: Edit) -> Outcome:
    """Make a scenario's changes, or those of one piece of advice, in the plan."""
    result: Any = job.result
    offered = (
        [job.arguments] if job.kind == "scenario" else result.get("suggestions", []) if job.status == "done" else []
    )
    if not 0 <= choice < len(offered):
        raise Missing("This job has no such changes to apply.")
    changes = offered[choice]["changes"]
    return replace(edit, base=job.revision).apply(
        lambda parts: changed(validate(join(parts)), changes), f"Applied {job}"
    )


def cancel(job: Job) -> None:
    Job.objects.filter(Q(pk=job.pk) | Q(parent=job), status__in=Job.ACTIVE).update(status="cancelled", message="")
    job.refresh_from_db()


def fail_silent_jobs() -> None:
    """Pages call this, so it leaves the work to the next caller if the database is locked or full."""
    silent = Job.objects.filter(status="running", heard_at__lt=timezone.now() - SILENCE)
    if not silent.exists():  # Looking first spares a page view the write lock.
        return
    try:
        with waiting_briefly(), transaction.atomic():
            silent.update(status="failed", message=WORKER_STOPPED)
    except Error as error:
        if outage_of(error) is None:
            raise


def _worker_name(process_id: int) -> str:
    return f"{socket.gethostname()}:{process_id}"


def fail_jobs_of(process_id: int) -> None:
    """For a process on this machine that is known to have ended."""
    Job.objects.filter(status="running", worker=_worker_name(process_id)).update(
        status="failed", message=WORKER_STOPPED
    )


def requeue_lost_jobs() -> None:
    """A worker can die between taking a message and claiming its job. A second message does no harm."""
    for job in Job.objects.filter(status="queued", heard_at__lt=timezone.now() - SILENCE).only("kind", "parent"):
        Job.objects.filter(pk=job.pk).update(heard_at=timezone.now())
        _send(job)


class _Heartbeat(threading.Thread):
    """Writes progress, and learns of a cancellation, without slowing the work."""

    def __init__(self, job_id: int) -> None:
        super().__init__(daemon=True)
        self.running = Job.objects.filter(pk=job_id, status="running")
        self.latest: dict[str, Any] = {}
        self.finished, self.cancelled = threading.Event(), False

    def run(self) -> None:
        while not self.finished.wait(HEARTBEAT):
            try:
                self.cancelled = not self.running.update(heard_at=timezone.now(), **self.latest)
            except Error as error:
                log.warning("Could not record progress: %s", error)
                connection.close()  # It may be broken, and the next beat opens another.
        connection.close()

    def stop(self) -> None:
        self.finished.set()
        self.join()

    def progress(self, share: float, message: str) -> None:
        if self.cancelled:
            raise Cancelled
        self.latest = {"progress": share, "message": storable(message)}


@db_task()
def run(job_id: int) -> None:
    perform(job_id)


@db_task(priority=-1)
def run_part(job_id: int) -> None:
    """One search has enough parts for every thread, so they get only some, and other jobs can still start."""
    if not Job.objects.filter(pk=job_id, status="queued").exists():
        return
    if not _threads_for_parts.acquire(blocking=False):
        raise RetryTask(delay=PAUSE_BEFORE_OFFERING_AGAIN)
    try:
        perform(job_id)
    finally:
        _threads_for_parts.release()


def perform(job_id: int) -> None:
    queued = Job.objects.filter(pk=job_id, status="queued")
    if not queued.update(status="running", worker=_worker_name(os.getpid()), heard_at=timezone.now()):
        return
    heartbeat = _Heartbeat(job_id)
    heartbeat.start()
    failure = None
    try:
        job = Job.objects.get(pk=job_id)
        result = import_string(f"planner.store.{RUNNERS[job.kind]}")(job, heartbeat.progress)
        heartbeat.stop()
        _record_result(job_id, result)
    except Cancelled:
        pass
    except BaseException as error:  # A panic in Polars or Pydantic is not an Exception.
        if not isinstance(error, EXPECTED):
            log.exception("Job %s failed", job_id)
        failure = failure_message(error)
    heartbeat.stop()
    if failure:
        _record_failure(job_id, failure)


def _record_result(job_id: int, result: dict[str, Any]) -> None:
    """Work that was finished counts, even if it was cancelled too late or was thought to be lost."""
    ending = {"status": "done", "progress": 1, "message": "", "result": result, "headline": result["summary"]}
    # Where a result finds no room, a few words on why still may.
    _record(Job.objects.filter(pk=job_id), ending, give_up_on=(FULL, UNWRITABLE))


def _record_failure(job_id: int, message: str) -> None:
    """A job that could not be heard through a locked database may have been marked as failed, for the wrong cause."""
    unfinished = Job.objects.filter(pk=job_id, status__in=("running", "failed"))
    _record(unfinished, {"status": "failed", "message": message})


def _record(job: QuerySet[Job], ending: dict[str, Any], give_up_on: tuple[Outage, ...] = ()) -> None:
    """Keep trying for as long as the database is out of use, since only this thread knows how the job ended."""
    while True:
        try:
            job.update(heard_at=timezone.now(), **ending)
            return
        except Error as error:
            outage = outage_of(error)
            if outage is None or outage in give_up_on:
                raise
            log.warning("Could not yet record how a job ended: %s", error)
            connection.close()
            time.sleep(PAUSE_BEFORE_RECORDING_AGAIN)
