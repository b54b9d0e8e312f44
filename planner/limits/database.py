"""What differs between versions in Airflow's task_instance table."""

from dataclasses import dataclass

from planner.limits.versions import behaviour_of


@dataclass(frozen=True)
class TaskInstanceTable:
    scheduled_at: str  # These three are names of columns.
    map_index: str
    is_current: str | None  # Set if the table keeps superseded attempts too, still scheduled or queued.


def task_instance_table(version: str | None) -> TaskInstanceTable:
    line = behaviour_of(version)[0].line
    return TaskInstanceTable(
        # Airflow 2 does not record when a task was scheduled. Its last update is the nearest thing.
        scheduled_at="scheduled_dttm" if line >= (3, 0) else "updated_at",
        map_index="region_index" if line >= (3, 4) else "map_index",
        is_current="working_set" if line >= (3, 4) else None,
    )
