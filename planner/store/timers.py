"""Work that runs by the clock. Every worker fires these, so each is safe to repeat."""

from datetime import timedelta

from django.utils import timezone
from huey import crontab
from huey.contrib.djhuey import db_periodic_task

from planner.store import jobs, models, sources


@db_periodic_task(crontab(minute="*"), expires=60, priority=10)
def every_minute() -> None:
    jobs.fail_silent_jobs()
    jobs.requeue_lost_jobs()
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
        sources.expire_history(plan)
