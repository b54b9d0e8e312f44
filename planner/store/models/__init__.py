# ruff: noqa: F401
from planner.store.models.access import ApiToken
from planner.store.models.cases import Case
from planner.store.models.connections import Connection, Gauge, Waiting
from planner.store.models.history import HistoryDay, ObservedWait
from planner.store.models.jobs import DagForecast, Job
from planner.store.models.plans import (
    PART_MODELS,
    AlertOverride,
    Backfill,
    Change,
    Dag,
    Dependency,
    Incident,
    PartChange,
    PartRow,
    Plan,
    PlanRow,
    Pool,
    RemovedPart,
    Revision,
    Task,
    Waiver,
    WorkerGroup,
)
from planner.store.models.results import (
    Alert,
    DependencyUse,
    Finding,
    FindingTask,
    ForecastFit,
    HistoryFit,
    PoolUse,
    QueueUse,
)
from planner.store.models.sources import LayerPiece, PreviewedChange, Source
