from datetime import timedelta

from django.db import models
from django.utils import timezone

from planner.store.models.plans import Plan


class Job(models.Model):
    """Background work. The queue's message holds only this row's id, so the row is the truth."""

    ACTIVE = ("queued", "running")

    plan = models.ForeignKey(Plan, models.CASCADE, related_name="jobs")
    parent = models.ForeignKey("self", models.CASCADE, null=True, related_name="parts")
    fingerprint = models.BigIntegerField(default=0)  # Of all that its result depends on.
    kind = models.CharField(max_length=20)
    arguments = models.JSONField()
    author = models.CharField(max_length=150)
    revision = models.PositiveIntegerField()
    history_stamp = models.BigIntegerField(default=0)  # Of the plan's history when it was started.
    status = models.CharField(max_length=10, default="queued", db_index=True)
    progress = models.FloatField(default=0)
    message = models.TextField(default="")
    headline = models.TextField(default="")
    result = models.JSONField(null=True)
    worker = models.CharField(max_length=200, default="")
    created_at = models.DateTimeField(default=timezone.now)
    heard_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.kind} {self.pk}"

    @property
    def is_active(self) -> bool:
        return self.status in self.ACTIVE

    @property
    def is_neglected(self) -> bool:
        return self.status == "queued" and timezone.now() - self.created_at > timedelta(seconds=15)


class DagForecast(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="dag_forecasts", db_index=False)
    key = models.TextField()
    data = models.JSONField()

    class Meta:
        ordering = ["id"]
        indexes = [models.Index(fields=["job", "key"])]

    def __str__(self) -> str:
        return self.key
