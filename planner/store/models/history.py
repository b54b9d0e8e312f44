"""The history of a plan's deployment."""

from django.db import models

from planner.store.models.plans import Plan, PlanRow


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
