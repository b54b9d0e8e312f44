"""Work that runs by the clock. Every worker fires these, so each is safe to repeat."""

import logging
import time
from datetime import timedelta

from django.db import transaction
from django.utils import timezone
from huey import crontab
from huey.contrib.djhuey import HUEY, db_periodic_task

from planner.store import jobs, models, polling, retention
from planner.store.failures import failure_message

log = logging.getLogger(__name__)
AT_ONCE = 0  # As a connection's `next_poll_at`.


def poll(connection_id: int) -> None:
    polled = models.Connection.objects.filter(pk=connection_id, poll=True)
    connection = polled.first()
    if connection is None:
        return
    try:
        polling.poll(connection)
    except Exception as error:
        log.exception("The poll for plan %s failed", connection.plan_id)
        # Left claimed, the connection would not be polled for minutes, and its last poll would still look good.
        polled.filter(url=connection.url).update(poll_error=failure_message(error), next_poll_at=time.time())


def poll_now(connection: models.Connection) -> None:
    models.Connection.objects.filter(pk=connection.pk).update(next_poll_at=AT_ONCE)
    if HUEY.immediate:  # There are no workers in this mode.
        transaction.on_commit(lambda: poll(connection.pk))


@db_periodic_task(crontab(minute="*"))
def every_minute() -> None:
    jobs.fail_silent_jobs()
    for connection in models.Connection.objects.filter(sync_every__gt=0):
        try:
            _sync_if_due(connection)
        except Exception:
            log.exception("Could not start the sync of plan %s", connection.plan_id)
    jobs.requeue_lost_jobs()


def _sync_if_due(connection: models.Connection) -> None:
    now = timezone.now()
    last = connection.sync_started_at
    if last is not None and now - last < timedelta(minutes=connection.sync_every, seconds=-30):
        return
    # One transaction, so that a turn is never used up without a job to show for it.
    with transaction.atomic():
        # A plan that is being changed waits for the next minute, and does not hold up the others.
        plan = models.Plan.objects.select_for_update(skip_locked=True).filter(pk=connection.plan_id).first()
        if plan is None or plan.jobs.filter(kind="sync", status__in=models.Job.ACTIVE).exists():
            return
        if models.Connection.objects.filter(pk=connection.pk, sync_started_at=last).update(sync_started_at=now):
            jobs.start(plan, "sync", {"dry_run": False}, "timer")


@db_periodic_task(crontab(minute="7"))
def expire_history() -> None:
    for plan in models.Plan.objects.filter(history__isnull=False).distinct():
        retention.expire_history(plan)
