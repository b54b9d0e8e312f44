"""The kinds of source, and which outranks which."""

from enum import IntEnum, StrEnum


class Rank(IntEnum):
    """The weakest comes first. Within a rank, the later reading wins."""

    HISTORY = 0
    CONFIG = 1
    DEPLOYMENT = 2
    RUNNING = 3


class SourceKind(StrEnum):
    """The values are stored, and the API gives them."""

    PLAN_FILE = "Plan file"
    HISTORY = "History"
    HISTORY_FILE = "History file"
    CFG = "airflow.cfg"
    ENVIRONMENT = "Environment"
    COMPOSE = "Docker Compose"
    OFFICIAL_HELM = "Official Helm values"
    COMMUNITY_HELM = "Community Helm values"
    ASTRONOMER = "Astronomer settings"
    POOLS = "Pools"
    POOL_TABLE = "Table of pools"
    WORKER_TABLE = "Table of workers"
    TASK_TABLE = "Table of tasks"
    SERIALIZED = "Serialized DAGs"
    INSPECTION = "Celery inspection"
    AIRFLOW = "Airflow"

    @property
    def rank(self) -> Rank:
        if self in (SourceKind.PLAN_FILE, SourceKind.HISTORY, SourceKind.HISTORY_FILE):
            return Rank.HISTORY
        if self in (SourceKind.CFG, SourceKind.ENVIRONMENT):
            return Rank.CONFIG
        if self in (SourceKind.SERIALIZED, SourceKind.INSPECTION, SourceKind.AIRFLOW):
            return Rank.RUNNING
        return Rank.DEPLOYMENT


HELM = (SourceKind.OFFICIAL_HELM, SourceKind.COMMUNITY_HELM)
# These create their pools each time that they are deployed, beside any that a pools file brings.
POOL_CREATORS = (*HELM, SourceKind.ASTRONOMER)
GIVE_CONFIG = (SourceKind.CFG, SourceKind.ENVIRONMENT, SourceKind.COMPOSE, *HELM)
