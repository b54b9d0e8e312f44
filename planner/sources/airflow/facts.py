"""What Airflow can tell about one attempt. The keys are fields of triage's evidence, which validates them."""

from typing import TypedDict


class OtherInstance(TypedDict):
    dag_id: str
    run_id: str
    task_id: str
    state: str
    logical_date: str | None
    map_index: int | None
    pool: str | None
    pool_slots: int | None
    queue: str | None
    executor: str | None
    priority_weight: int | None
    since: str | None


class Facts(TypedDict, total=False):
    state: str
    try_number: int | None
    map_index: int | None
    logical_date: str | None
    scheduled_at: str | None
    queued_at: str | None
    started_at: str | None
    ended_at: str | None
    observed_at: str
    hostname: str | None
    executor: str | None
    pool: str | None
    pool_slots: int | None
    queue: str | None
    priority_weight: int | None
    pool_exists: bool
    pool_total: int
    pool_occupied: int | None
    dag_paused: bool | None
    run_state: str | None
    scheduler_healthy: bool | None
    log: str
    events: str | None
    others: list[OtherInstance]
    others_complete: bool
