"""Triage cases."""

from typing import Any

from planner.store import models, plans
from planner.store.live_evidence import ask_airflow
from planner.triage.diagnosis import diagnose
from planner.triage.evidence import identified
from planner.triage.ticket import as_markdown


def draft_case(plan: models.Plan, stated: dict[str, Any], author: str) -> models.Case:
    """A case that is not saved yet. If Airflow cannot be reached, it is made from what was stated, and says so."""
    live = ask_airflow(plan, identified(stated))
    diagnosis = diagnose(plans.load(plan), identified(live.evidence))
    evidence = diagnosis.pop("evidence")
    if live.error:
        diagnosis["because"].append(f"Airflow could not tell everything. {live.error}")
    return models.Case(
        plan=plan,
        author=author,
        revision=plan.revision,
        attempt=diagnosis["attempt"],
        boundary=diagnosis["boundary"],
        summary=diagnosis["summary"],
        evidence=evidence,
        diagnosis=diagnosis,
    )


def open_case(plan: models.Plan, stated: dict[str, Any], author: str) -> models.Case:
    case = draft_case(plan, stated, author)
    case.save()
    return case


def ticket(case: models.Case) -> str:
    byline = (
        f"Opened by {case.author} at {case.created_at:%Y-%m-%d %H:%M} UTC, on revision {case.revision} of the plan."
    )
    return as_markdown(case.diagnosis | {"evidence": case.evidence}, byline)
