"""Paths in Airflow's REST API."""

from typing import Any, NamedTuple
from urllib.parse import quote


def segment(name: str) -> str:
    # A name that is only dots would be read as a step up the path.
    return quote(name, safe="") if name.strip(".") else "%2E" * len(name)


class Address(NamedTuple):
    """Where Airflow keeps one task instance."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    region_id: str | None = None
    region_index: int | None = None

    @property
    def run_path(self) -> str:
        return f"/dags/{segment(self.dag_id)}/dagRuns/{segment(self.run_id)}"

    @property
    def task_path(self) -> str:
        return f"{self.run_path}/taskInstances/{segment(self.task_id)}"

    @property
    def path(self) -> str:
        return self.task_path if self.map_index < 0 else f"{self.task_path}/{self.map_index}"

    @property
    def region(self) -> dict[str, Any]:
        """Query parameters. Without them, Airflow 3.4 answers 400 for a task in a loop."""
        if self.region_id is None:
            return {}
        return {"region_id": self.region_id, "region_index": self.region_index}
