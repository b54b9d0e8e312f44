# ruff: noqa: F401
from planner.store.models.access import ApiToken
from planner.store.models.jobs import DagForecast, Job
from planner.store.models.plans import (
    PART_MODELS,
    Backfill,
    Change,
    Dag,
    Dependency,
    PartRow,
    Plan,
    PlanRow,
    Pool,
    Revision,
    Task,
    Waiver,
    WorkerGroup,
)
from planner.store.models.results import Alert, DependencyUse, Finding, FindingTask, PoolUse, QueueUse
from planner.store.models.sources import Connection, HistoryDay, ObservedWait, Source
