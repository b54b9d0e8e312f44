"""What the review of a plan's current revision found. All of it can be computed again."""

from django.db import models

from planner.store.models.plans import PlanRow, Task


class Finding(PlanRow):
    position = models.IntegerField()
    rule = models.CharField(max_length=40)
    severity = models.CharField(max_length=10)
    resource = models.TextField()
    message = models.TextField()
    consequence = models.TextField()
    fixes = models.JSONField()
    caused_by = models.TextField()
    paused = models.BooleanField()
    waiver = models.JSONField(null=True)
    task_count = models.IntegerField()
    first_tasks = models.JSONField()
    tasks_stamp = models.BigIntegerField()

    class Meta(PlanRow.Meta):
        # On PostgreSQL a hash index keeps keys unique, since they can be long: see the migration for long names.
        ordering = ["position"]
        indexes = [models.Index(fields=["plan", "position"])]


class FindingTask(models.Model):
    finding = models.ForeignKey(Finding, models.CASCADE, related_name="links")
    # A task only goes together with its findings' links, and this saves Django from loading each one.
    task = models.ForeignKey(Task, models.DO_NOTHING, related_name="links")

    def __str__(self) -> str:
        return f"{self.finding}: {self.task}"


class PoolUse(PlanRow):
    status = models.CharField(max_length=10)
    slots = models.IntegerField(null=True)  # Null if it is unlimited or not known.
    demand = models.FloatField()
    pressure = models.FloatField()  # Demand over slots, for sorting.
    task_count = models.IntegerField()
    blocked_count = models.IntegerField()
    dag_count = models.IntegerField()
    top_dags = models.JSONField()


class QueueUse(PlanRow):
    queue = models.TextField()
    executor = models.TextField()
    status = models.CharField(max_length=10)
    status_order = models.SmallIntegerField()  # Sorts statuses, the worst first.
    groups = models.JSONField()
    slots = models.FloatField()
    share = models.FloatField(null=True)
    demand = models.FloatField()
    task_count = models.IntegerField()


class DependencyUse(PlanRow):
    over = models.BooleanField()
    facts = models.JSONField()


class Alert(PlanRow):
    """A suggested threshold or, with no times, the reason why a resource has none."""

    state = models.CharField(max_length=10)
    resource = models.TextField()
    warn_after_s = models.FloatField(null=True)
    page_after_s = models.FloatField(null=True)
    capacity_problem = models.BooleanField()
    detail = models.JSONField()


class Fit(PlanRow):
    """Thresholds as they were learnt, before timeouts, deadlines and overrides are applied."""

    alert = models.JSONField()
    series = models.JSONField()

    class Meta(PlanRow.Meta):
        abstract = True


class HistoryFit(Fit):
    fitted_to = models.BigIntegerField()  # A stamp of all that the fit depends on.


class ForecastFit(Fit):
    pass
