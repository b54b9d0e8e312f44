from planner.store.models.access import ApiToken
from planner.store.models.plans import (
    PART_MODELS,
    Backfill,
    Change,
    Dag,
    PartRow,
    Plan,
    PlanRow,
    Pool,
    Revision,
    Task,
    WorkerGroup,
)
from planner.store.models.results import Alert, Finding, FindingTask, PoolUse, QueueUse

__all__ = [
    "PART_MODELS",
    "Alert",
    "ApiToken",
    "Backfill",
    "Change",
    "Dag",
    "Finding",
    "FindingTask",
    "PartRow",
    "Plan",
    "PlanRow",
    "Pool",
    "PoolUse",
    "QueueUse",
    "Revision",
    "Task",
    "WorkerGroup",
]
