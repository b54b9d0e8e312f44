"""Starting, running and recovering background jobs."""

import logging
import os
import socket
import threading
from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.db import DatabaseError, connection, transaction
from django.db.models import Q
from django.utils import timezone
from django.utils.module_loading import import_string
from huey.contrib.djhuey import db_task

from planner.forecast.changes import changed
from planner.forecast.options import coming_midnight
from planner.plan.parts import join
from planner.plan.problems import BadInput
from planner.plan.read import validate
from planner.sources.airflow.client import AirflowError
from planner.store.models import Job, Plan
from planner.store.plans import Conflict, Edit, Missing, Outcome, locked
from planner.store.rows import code_stamp, stamp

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


class Cancelled(Exception):
    pass


def start(plan: Plan, kind: str, arguments: dict[str, Any], author: str) -> Job:
    """Queue a job, unless the same one is under way or its result still holds."""
    fail_silent_jobs()
    if "start" in arguments and not arguments["start"]:
        arguments = arguments | {"start": _default_start(kind)}
    with locked(plan):
        same_kind = plan.jobs.filter(kind=kind)
        fingerprint = stamp([arguments, plan.revision, code_stamp(), list(plan.history.values_list("pk", flat=True))])
        reusable = Job.ACTIVE if kind == "sync" else (*Job.ACTIVE, "done")
        if same := same_kind.filter(status__in=reusable, fingerprint=fingerprint).first():
            return same
        job = plan.jobs.create(
            kind=kind, arguments=arguments, author=author, revision=plan.revision, fingerprint=fingerprint
        )
        ended = same_kind.exclude(status__in=Job.ACTIVE).values_list("id", flat=True)
        same_kind.filter(id__in=list(ended[KEPT_OF_EACH_KIND:])).delete()
        transaction.on_commit(lambda: run(job.pk))
    return job


def _default_start(kind: str) -> str:
    return timezone.now().isoformat(timespec="minutes") if kind == "backfill-plan" else coming_midnight()


def start_part(parent: Job, kind: str, arguments: dict[str, Any]) -> None:
    run(
        parent.parts.create(
            plan=parent.plan, kind=kind, arguments=arguments, author=parent.author, revision=parent.revision
        ).pk
    )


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
    silent = Job.objects.filter(status="running", heard_at__lt=timezone.now() - SILENCE)
    if silent.exists():  # Looking first spares a page view the write lock.
        silent.update(status="failed", message="Its worker stopped before it was done. Run it again.")


def requeue_lost_jobs() -> None:
    """A worker can die between taking a message and claiming its job. A second message does no harm."""
    for pk in Job.objects.filter(status="queued", heard_at__lt=timezone.now() - SILENCE).values_list("pk", flat=True):
        Job.objects.filter(pk=pk).update(heard_at=timezone.now())
        run(pk)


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
            except DatabaseError as error:
                log.warning("Could not record progress: %s", error)
        connection.close()

    def progress(self, share: float, message: str) -> None:
        if self.cancelled:
            raise Cancelled
        self.latest = {"progress": share, "message": message}


@db_task()
def run(job_id: int) -> None:
    perform(job_id)


def perform(job_id: int) -> None:
    worker = f"{socket.gethostname()}:{os.getpid()}"
    if not Job.objects.filter(pk=job_id, status="queued").update(
        status="running", worker=worker, heard_at=timezone.now()
    ):
        return
    job, heartbeat = Job.objects.get(pk=job_id), _Heartbeat(job_id)
    heartbeat.start()
    try:
        result = import_string(f"planner.store.{RUNNERS[job.kind]}")(job, heartbeat.progress)
        ending = {"status": "done", "progress": 1, "message": "", "result": result, "headline": result["summary"]}
    except Cancelled:
        return
    except (BadInput, AirflowError, Missing, Conflict) as error:
        ending = {"status": "failed", "message": str(error)[:5000]}
    except Exception:
        log.exception("Job %s failed", job_id)
        ending = {"status": "failed", "message": "Slotwise failed. The worker's log has the cause."}
    finally:
        heartbeat.finished.set()
        heartbeat.join()
    # Work that was finished counts, even if it was cancelled too late or was thought to be lost.
    finished = Job.objects.filter(pk=job_id) if ending["status"] == "done" else heartbeat.running
    finished.update(heard_at=timezone.now(), **ending)
