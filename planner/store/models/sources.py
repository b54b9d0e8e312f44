"""Where a plan's contents come from."""

from django.db import models

from planner.store.models.jobs import Job
from planner.store.models.plans import PartChange, Plan


class Source(models.Model):
    """The last reading of one file or service."""

    plan = models.ForeignKey(Plan, models.CASCADE, related_name="sources")
    kind = models.CharField(max_length=50)
    name = models.TextField()
    read_at = models.DateTimeField()
    position = models.IntegerField(default=0)  # Among the plan's sources, in the order of reading.
    claims = models.JSONField(default=dict)  # What its layer holds besides values.
    summary = models.TextField()
    notes = models.JSONField()
    left_unread = models.JSONField(default=list)
    questions = models.JSONField(default=list)

    class Meta:
        ordering = ["-read_at", "id"]

    def __str__(self) -> str:
        return f"{self.kind} ({self.name})" if self.name else self.kind


class LayerPiece(models.Model):
    """What one layer says about one DAG or, with no DAG, about the rest of the deployment."""

    plan = models.ForeignKey(Plan, models.CASCADE, db_index=False)
    layer = models.CharField(max_length=20)  # A source's id, or the name of one of the layers that people typed.
    dag_id = models.TextField()
    stamp = models.BigIntegerField()
    data = models.TextField()  # JSON, which the database has no need to look into.

    class Meta:
        constraints = [models.UniqueConstraint(fields=["plan", "dag_id", "layer"], name="one_piece_per_dag_and_layer")]

    def __str__(self) -> str:
        return f"{self.layer}: {self.dag_id}"


class PreviewedChange(PartChange):
    """What a sync would change."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="previewed_changes")
