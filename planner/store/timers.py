"""Work that runs by the clock. Every worker fires these, so each is safe to repeat."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone
from huey import crontab
from huey.contrib.djhuey import db_periodic_task, db_task

from planner.alerts.ages import STEP
from planner.store import jobs, models, polling, retention


@db_task(expires=2 * STEP, priority=10)
def poll(connection_id: int) -> None:
    if connection := models.Connection.objects.filter(pk=connection_id, poll=True).first():
        polling.poll(connection)


def poll_now(connection: models.Connection) -> None:
    transaction.on_commit(lambda: poll(connection.pk))


@db_periodic_task(crontab(minute="*"), expires=60, priority=10)
def every_minute() -> None:
    jobs.fail_silent_jobs()
    jobs.requeue_lost_jobs()
    for pk in models.Connection.objects.filter(poll=True).values_list("pk", flat=True):
        poll(pk)
        poll.schedule([pk], delay=STEP)
    now = timezone.now()
    for connection in models.Connection.objects.filter(sync_every__gt=0):
        last = connection.sync_started_at
        if last is None or now - last >= timedelta(minutes=connection.sync_every, seconds=-30):
            claimed = models.Connection.objects.filter(pk=connection.pk, sync_started_at=last).update(
                sync_started_at=now
            )
            if claimed and not connection.plan.jobs.filter(kind="sync", status__in=models.Job.ACTIVE).exists():
                jobs.start(connection.plan, "sync", {"dry_run": False}, "timer")


@db_periodic_task(crontab(minute="7"), expires=3600)
def expire_history() -> None:
    for plan in models.Plan.objects.filter(history__isnull=False).distinct():
        retention.expire_history(plan)
