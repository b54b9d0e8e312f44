"""A plan's connection to Airflow, and what its polls saw."""

from django.db import models

from planner.store.models.plans import Plan, PlanRow


class Connection(models.Model):
    plan = models.OneToOneField(Plan, models.CASCADE)
    url = models.TextField()
    credentials = models.TextField()  # Encrypted together with the URL that they are for.
    sync_every = models.PositiveIntegerField(default=0)  # Minutes; 0 is on demand only.
    sync_started_at = models.DateTimeField(null=True)
    history_until = models.FloatField(null=True)
    error = models.TextField(default="")
    poll = models.BooleanField(default=True)
    next_poll_at = models.FloatField(default=0)
    polled_at = models.FloatField(null=True)  # The last poll that succeeded.
    poll_error = models.TextField(default="")

    def __str__(self) -> str:
        return self.url


class Waiting(PlanRow):
    """An attempt that was waiting at the last poll."""

    dag_id = models.TextField()
    run_id = models.TextField()
    task_id = models.TextField()
    map_index = models.IntegerField()
    try_number = models.IntegerField()
    state = models.CharField(max_length=10)
    resource = models.TextField()
    since = models.FloatField()

    class Meta(PlanRow.Meta):
        indexes = [models.Index(fields=["plan", "since", "key"])]


class MissedWait(PlanRow):
    """A wait that the last polls did not list, though none saw it end. If it is listed again, it keeps its age."""

    state = models.CharField(max_length=10)
    since = models.FloatField()
    seen_at = models.FloatField()
    missed_polls = models.IntegerField()


class Gauge(PlanRow):
    state = models.CharField(max_length=10)
    resource = models.TextField()
    waiting = models.IntegerField()
    oldest_s = models.FloatField()
    since_start_s = models.FloatField()
    last_start = models.FloatField()  # Or when polling of it began, if that is later.
    seen_start = models.FloatField(null=True)  # The last start that a poll really saw.
