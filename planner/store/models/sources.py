"""Where a plan's contents come from."""

from django.db import models

from planner.store.models.plans import Plan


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
