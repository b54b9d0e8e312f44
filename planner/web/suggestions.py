"""Known names, for fields to suggest."""

from planner.plan.parts import with_defaults
from planner.store import models

MOST_SUGGESTIONS = 200
COLUMNS = {
    "dag": (models.Dag, "key"),
    "dag_id": (models.Dag, "key"),
    "owner": (models.Dag, "owner"),
    "pool": (models.PoolUse, "key"),
    "queue": (models.QueueUse, "queue"),
    "resource": (models.Alert, "resource"),
}


def in_use(plan: models.Plan, field: str) -> list[str]:
    """Names that a filter can match."""
    if field not in COLUMNS:
        return []
    model, column = COLUMNS[field]
    names = model.objects.filter(plan=plan).order_by(column).values_list(column, flat=True).distinct()
    return [name for name in names[:MOST_SUGGESTIONS] if name]


def usable(plan: models.Plan, field: str) -> list[str]:
    """Names that a task can use without being flagged."""
    if field == "executor":
        return with_defaults("settings", plan.settings)["executors"]
    if field == "queue":
        lists = models.WorkerGroup.objects.filter(plan=plan).values_list("queues", flat=True)
        return sorted({queue for queues in lists for queue in queues or ()})[:MOST_SUGGESTIONS]
    if field == "pool":
        pools = models.PoolUse.objects.filter(plan=plan, status="known").order_by("key")
        return list(pools.values_list("key", flat=True)[:MOST_SUGGESTIONS])
    return in_use(plan, field)
