"""Plans, their parts and their history.

A part's `data` is what its layers come to. Its other columns are derived, for filtering and sorting.
"""

from collections.abc import Iterable
from typing import Any

from django.db import models
from django.utils import timezone

from planner.plan import parts


class Plan(models.Model):
    name = models.CharField(max_length=256, unique=True)
    settings = models.JSONField(default=dict)
    revision = models.PositiveIntegerField(default=0)
    changed_at = models.DateTimeField(default=timezone.now)
    verdicts = models.JSONField(default=dict)
    headlines = models.JSONField(default=dict)
    notes = models.JSONField(default=list)
    history_days = models.PositiveIntegerField(default=90)
    demand_wanted = models.PositiveIntegerField(default=0)  # Goes up whenever demand or thresholds are outdated.
    demand_stored = models.PositiveIntegerField(default=0)  # What `demand_wanted` was when they were worked out.
    forecast_fit_revision = models.PositiveIntegerField(default=0)
    reviewed_with = models.CharField(max_length=100, default="")

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def has_current_demand(self) -> bool:
        return self.demand_stored == self.demand_wanted


class PlanRow(models.Model):
    """A row that `rows.sync` keeps up to date. `stamp` is a hash of its other columns."""

    plan = models.ForeignKey(Plan, models.CASCADE, db_index=False)
    key = models.TextField()
    stamp = models.BigIntegerField()

    objects = models.Manager()

    class Meta:
        abstract = True
        constraints = [models.UniqueConstraint(fields=["plan", "key"], name="one_%(class)s_per_key")]

    def __str__(self) -> str:
        return self.key


class PartRow(PlanRow):
    data = models.JSONField()
    # Parts are in the order of their ids. One that was removed and has come back has its first id here.
    first_id = models.BigIntegerField(null=True)

    class Meta(PlanRow.Meta):
        abstract = True


class Pool(PartRow):
    pass


class WorkerGroup(PartRow):
    executor = models.TextField()
    queues = models.JSONField(null=True)
    concurrency = models.IntegerField()
    min_replicas = models.IntegerField()
    max_replicas = models.IntegerField()

    @property
    def slots(self) -> int:
        return self.concurrency * self.max_replicas

    @property
    def queues_known(self) -> bool:
        return self.data.get("queues", ()) is not None


class Dag(PartRow):
    owner = models.TextField()
    schedule = models.TextField()
    paused = models.BooleanField()
    max_active_runs = models.IntegerField()
    max_active_tasks = models.IntegerField()
    task_count = models.IntegerField()
    blocked_count = models.IntegerField()

    class Meta(PartRow.Meta):
        indexes = [models.Index(fields=["plan", "owner"]), models.Index(fields=["plan", "-blocked_count", "key"])]


class Task(PartRow):
    dag_id = models.TextField()
    owner = models.TextField()
    pool = models.TextField()
    pool_slots = models.IntegerField()
    queue = models.TextField()
    verdict = models.CharField(max_length=10)
    counted_as = models.CharField(max_length=10)  # The verdict, or paused or waived.
    verdict_order = models.SmallIntegerField()  # Sorts verdicts, the worst first.
    max_concurrent = models.BigIntegerField()
    binding_limit = models.TextField()

    class Meta(PartRow.Meta):
        # On PostgreSQL the last three leave out the key, to make room for long names: see the migration for those.
        indexes = [
            models.Index(fields=["plan", "verdict_order", "key"], name="tasks_by_verdict"),
            models.Index(fields=["plan", "dag_id", "key"]),
            models.Index(fields=["plan", "pool", "key"]),
            models.Index(fields=["plan", "queue", "key"]),
        ]


class Backfill(PartRow):
    pass


class Dependency(PartRow):
    pass


class Waiver(PartRow):
    pass


class AlertOverride(PartRow):
    pass


class Incident(PartRow):
    pass


PART_MODELS: dict[str, type[PartRow]] = {
    "pool": Pool,
    "worker": WorkerGroup,
    "dag": Dag,
    "task": Task,
    "backfill": Backfill,
    "dependency": Dependency,
    "waiver": Waiver,
    "alert_override": AlertOverride,
    "incident": Incident,
}


class Revision(models.Model):
    plan = models.ForeignKey(Plan, models.CASCADE, related_name="revisions")
    number = models.PositiveIntegerField()
    author = models.CharField(max_length=150)  # A name, so that it outlasts the account.
    created_at = models.DateTimeField(default=timezone.now)
    summary = models.TextField()
    change_count = models.PositiveIntegerField()
    effects = models.JSONField()
    overruled = models.JSONField(default=list)  # A sentence for each value typed by hand that a source replaced.

    class Meta:
        ordering = ["-number"]
        constraints = [models.UniqueConstraint(fields=["plan", "number"], name="one_revision_per_number")]

    def __str__(self) -> str:
        return f"revision {self.number}"


class PartChange(models.Model):
    """One part before and after."""

    COLUMNS = ("kind", "key", "before", "after", "restated", "is_quiet")

    kind = models.CharField(max_length=20)
    key = models.TextField()
    before = models.JSONField(null=True)
    after = models.JSONField(null=True)
    restated = models.JSONField(null=True)
    is_quiet = models.BooleanField(default=False)

    class Meta:
        abstract = True
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"

    @property
    def action(self) -> str:
        return parts.action(self.before, self.after)

    @staticmethod
    def rows(owner_id: int, changes: Iterable[parts.Change]) -> list[tuple[Any, ...]]:
        return [
            (owner_id, change.kind, change.key, change.before, change.after, change.restated or None, change.is_quiet)
            for change in changes
        ]


class Change(PartChange):
    """Undoing changes in turn gives any earlier revision."""

    revision = models.ForeignKey(Revision, models.CASCADE, related_name="changes")


class RemovedPart(models.Model):
    """Where a part stood, so that it has the same place if it comes back."""

    plan = models.ForeignKey(Plan, models.CASCADE, related_name="removed_parts")
    kind = models.CharField(max_length=20)
    key = models.TextField()
    first_id = models.BigIntegerField()

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"
