"""Where a plan's contents come from, and the history of its deployment."""

from django.db import models

from planner.store.models.plans import Plan, PlanRow


class Source(models.Model):
    """The last reading of one file or service."""

    plan = models.ForeignKey(Plan, models.CASCADE, related_name="sources")
    kind = models.CharField(max_length=50)
    name = models.TextField()
    read_at = models.DateTimeField()
    covers = models.JSONField()
    summary = models.TextField()
    notes = models.JSONField()
    unknown = models.JSONField()
    learnt = models.JSONField()

    class Meta:
        ordering = ["-read_at", "id"]

    def __str__(self) -> str:
        return f"{self.kind} ({self.name})" if self.name else self.kind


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


class HistoryDay(models.Model):
    """The attempts that ended on one day, as Parquet: a row for each would be a hundred times slower to read."""

    UNFINISHED = -1

    plan = models.ForeignKey(Plan, models.CASCADE, related_name="history")
    day = models.IntegerField()  # Since the epoch, in UTC.
    count = models.IntegerField()
    attempts = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["plan", "day"], name="one_history_per_day")]

    def __str__(self) -> str:
        return f"day {self.day}"


class ObservedWait(PlanRow):
    state = models.CharField(max_length=10)
    resource = models.TextField()
    samples = models.IntegerField()
    unserved = models.IntegerField()
    mean = models.FloatField()
    p50 = models.FloatField()
    p95 = models.FloatField()
    longest = models.FloatField()
    step = models.IntegerField()
    series = models.JSONField()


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


class Gauge(PlanRow):
    state = models.CharField(max_length=10)
    resource = models.TextField()
    waiting = models.IntegerField()
    oldest_s = models.FloatField()
    since_start_s = models.FloatField()
    last_start = models.FloatField()
