"""Triage cases."""

from planner.serializing import Json, as_json, from_json
from planner.store import models, plans
from planner.store.live_evidence import ask_airflow
from planner.triage.diagnosis import diagnose
from planner.triage.evidence import identified
from planner.triage.ticket import as_markdown
from planner.triage.verdict import Report


def draft_case(plan: models.Plan, stated: Json, author: str) -> models.Case:
    """A case that is not saved yet. If Airflow cannot be reached, it is made from what was stated, and says so."""
    live = ask_airflow(plan, identified(stated))
    report = diagnose(plans.load(plan), live.evidence)
    if live.error:
        report.because.append(f"Airflow could not tell everything. {live.error}")
    diagnosis = as_json(report)
    return models.Case(
        plan=plan,
        author=author,
        revision=plan.revision,
        attempt=report.attempt,
        boundary=report.boundary,
        summary=report.summary,
        evidence=diagnosis.pop("evidence"),
        diagnosis=diagnosis,
    )


def report_of(case: models.Case) -> Report:
    return from_json(Report, case.diagnosis | {"evidence": case.evidence})


def open_case(plan: models.Plan, stated: Json, author: str) -> models.Case:
    case = draft_case(plan, stated, author)
    case.save()
    return case


def ticket(case: models.Case) -> str:
    byline = (
        f"Opened by {case.author} at {case.created_at:%Y-%m-%d %H:%M} UTC, on revision {case.revision} of the plan."
    )
    return as_markdown(report_of(case), byline)
