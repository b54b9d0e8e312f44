"""What a plan's Airflow can add to the evidence of a case."""

from dataclasses import dataclass
from typing import Any

from planner.sources.airflow.attempt import fill_in
from planner.sources.airflow.client import AirflowError
from planner.store import models
from planner.store.connections import opened


@dataclass
class LiveEvidence:
    evidence: dict[str, Any]
    error: str = ""  # Why Airflow could not be asked, or did not tell everything.


def ask_airflow(plan: models.Plan, stated: dict[str, Any]) -> LiveEvidence:
    connection = models.Connection.objects.filter(plan=plan).first()
    if connection is None:
        return LiveEvidence(stated)
    try:
        with opened(connection) as client:
            return LiveEvidence(fill_in(client, stated))
    except AirflowError as error:
        return LiveEvidence(stated, str(error))
