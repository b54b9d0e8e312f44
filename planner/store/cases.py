"""Triage cases."""

from typing import Any

from planner.store import models, plans
from planner.store.live_evidence import ask_airflow
from planner.triage.diagnosis import diagnose
from planner.triage.evidence import identified
from planner.triage.ticket import as_markdown


def open_case(plan: models.Plan, stated: dict[str, Any], author: str) -> models.Case:
    """If Airflow cannot be reached, the case is made from what was stated, and says so."""
    live = ask_airflow(plan, identified(stated))
    evidence, live_error = identified(live.evidence), live.error
    diagnosis = diagnose(plans.load(plan), evidence)
    if live_error:
        diagnosis["because"].append(f"Airflow could not be asked: {live_error}")
    return plan.cases.create(
        author=author,
        revision=plan.revision,
        attempt=diagnosis["attempt"],
        boundary=diagnosis["boundary"],
        summary=diagnosis["summary"],
        evidence=evidence,
        diagnosis=diagnosis,
    )


def ticket(case: models.Case) -> str:
    byline = (
        f"Opened by {case.author} at {case.created_at:%Y-%m-%d %H:%M} UTC, on revision {case.revision} of the plan."
    )
    return as_markdown(case.diagnosis, case.evidence, byline)
