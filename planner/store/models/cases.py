from django.db import models
from django.utils import timezone

from planner.store.models.plans import Plan


class Case(models.Model):
    """One attempt's evidence and diagnosis as they stood. It can be deleted, but never changed."""

    plan = models.ForeignKey(Plan, models.CASCADE, related_name="cases")
    author = models.CharField(max_length=150)
    created_at = models.DateTimeField(default=timezone.now)
    revision = models.PositiveIntegerField()
    attempt = models.TextField()
    boundary = models.CharField(max_length=30)
    summary = models.TextField()
    evidence = models.JSONField()
    diagnosis = models.JSONField()
    # The pasted text of a case that version 0.1 stored. It may hold secrets, so only an admin's page shows it.
    original_text = models.TextField(default="")

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"case {self.pk}"
