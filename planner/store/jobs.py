"""Starting, running and recovering background jobs."""

import logging
import os
import socket
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from django.db import Error, connection, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.module_loading import import_string
from huey.contrib.djhuey import HUEY, db_task
from huey.exceptions import RetryTask

from planner.forecast.changes import changed
from planner.forecast.options import (
    BackfillOptions,
    ForecastOptions,
    PlanChange,
    ScenarioOptions,
    coming_midnight,
    this_minute,
)
from planner.forecast.results.advice import Advice, FieldChange
from planner.plan.parts import join
from planner.plan.problems import BadInput
from planner.plan.read import validate
from planner.plan.schema import Part
from planner.plan.text import unusable_text
from planner.serializing import Json, as_json, from_json
from planner.store.database import waiting_briefly
from planner.store.edits import Edit, Outcome
from planner.store.failures import EXPECTED, failure_message, storable
from planner.store.models import Job, Plan
from planner.store.outages import FULL, UNWRITABLE, Outage, outage_of
from planner.store.plans import Missing, locked
from planner.store.rows import code_stamp, stamp
from planner.store.staleness import history_stamp

log = logging.getLogger(__name__)
# Each takes the job and a progress callback, and returns JSON with a `summary`.
# They are named, not imported, because some of them load a compiler.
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


def start_with_options(plan: Plan, kind: str, options: Part, author: str) -> Job:
    """A start time that is left out is fixed now, so that the job means the same whenever it runs."""
    arguments = as_json(options)
    if isinstance(options, ForecastOptions) and options.start is None:
        arguments["start"] = coming_midnight().isoformat()
    if isinstance(options, BackfillOptions) and options.start is None:
        arguments["start"] = this_minute().isoformat(timespec="minutes")
    return start(plan, kind, arguments, author)


def start(plan: Plan, kind: str, arguments: Json, author: str) -> Job:
    """Queue a job, unless the same one is under way or its result still holds. `arguments` are stored as they are."""
    problems = list(unusable_text(arguments))
    if problems:
        raise BadInput(problems)
    fail_silent_jobs()
    with locked(plan):
        history = history_stamp(plan)
        fingerprint = stamp([arguments, plan.revision, code_stamp(), history])
        # A sync reads Airflow, which can change at any time, so a finished one is never reused.
        reusable = Job.ACTIVE if kind == "sync" else (*Job.ACTIVE, "done")
        same = plan.jobs.filter(kind=kind, status__in=reusable, fingerprint=fingerprint).first()
        if same:
            return same
        job = plan.jobs.create(
            kind=kind,
            arguments=arguments,
            author=author,
            revision=plan.revision,
            history_stamp=history,
            fingerprint=fingerprint,
        )
        _delete_old_jobs(plan, kind)
        transaction.on_commit(lambda: _send(job))
    return job


def _delete_old_jobs(plan: Plan, kind: str) -> None:
    """The last one that succeeded is kept, however old it is."""
    same_kind = plan.jobs.filter(kind=kind)
    ended = same_kind.exclude(status__in=Job.ACTIVE).values_list("id", flat=True)
    last_good = same_kind.filter(status="done").values_list("id", flat=True).first()
    old = [job_id for job_id in ended[KEPT_OF_EACH_KIND:] if job_id != last_good]
    same_kind.filter(id__in=old).delete()


def _send(job: Job) -> None:
    """Syncs are not put in the queue, where they would wait behind long jobs. Workers find them by their rows."""
    if job.parent_id:
        run_part(job.pk)
    elif job.kind != "sync" or HUEY.immediate:
        run(job.pk)


def start_part(parent: Job, kind: str, arguments: Json) -> None:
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
    offered = _changes_offered(job)
    if not 0 <= choice < len(offered):
        raise Missing("This job has no such changes to apply.")
    changes = offered[choice]
    edit = replace(edit, base=job.revision)
    return edit.apply(lambda parts: changed(validate(join(parts)), changes), f"Applied {job}")


def _changes_offered(job: Job) -> Sequence[Sequence[PlanChange | FieldChange]]:
    if job.kind == "scenario":
        return [from_json(ScenarioOptions, job.arguments).changes]
    if job.kind == "advice" and job.result is not None:
        return [suggestion.changes for suggestion in from_json(Advice, job.result).suggestions]
    return []


def cancel(job: Job) -> None:
    Job.objects.filter(Q(pk=job.pk) | Q(parent=job), status__in=Job.ACTIVE).update(status="cancelled", message="")
    job.refresh_from_db()


def fail_silent_jobs() -> None:
    """Pages call this, so it leaves the work to the next caller if the database is locked or full."""
    silent = Job.objects.filter(status="running", heard_at__lt=timezone.now() - SILENCE)
    if not silent.exists():  # Looking first means that a page view seldom needs the write lock.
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
        self.latest: Json = {}
        self.finished = threading.Event()
        self.cancelled = False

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
        runner = import_string(f"planner.store.{RUNNERS[job.kind]}")
        result = runner(job, heartbeat.progress)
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


def _record_result(job_id: int, result: Json) -> None:
    """Work that was finished counts, even if it was cancelled too late or was thought to be lost."""
    ending = {"status": "done", "progress": 1, "message": "", "result": result, "headline": result["summary"]}
    # If there is no room for the result, there may still be room to record a failure.
    _record(Job.objects.filter(pk=job_id), ending, give_up_on=(FULL, UNWRITABLE))


def _record_failure(job_id: int, message: str) -> None:
    """A job that could not be heard through a locked database may have been marked as failed, for the wrong cause."""
    unfinished = Job.objects.filter(pk=job_id, status__in=("running", "failed"))
    _record(unfinished, {"status": "failed", "message": message})


def _record(job: QuerySet[Job], ending: Json, give_up_on: tuple[Outage, ...] = ()) -> None:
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
