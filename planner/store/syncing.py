"""Syncing a plan from its Airflow."""

import time
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet

from planner.layers.drafts import Draft
from planner.layers.kinds import SourceKind
from planner.layers.losses import MassRemoval, mass_removal
from planner.plan.parts import ChangeReport, Parts
from planner.plan.problems import BadInput
from planner.rules.headlines import READ_IN_PART, of_reviews
from planner.serializing import as_json
from planner.sources.airflow.client import AirflowError
from planner.sources.airflow.deployment import Progress, read_deployment
from planner.sources.intake import Intake
from planner.store import layers, models, rows
from planner.store.connections import connection_of, opened
from planner.store.edits import Edit
from planner.store.effects import Effects
from planner.store.plans import Missing
from planner.store.sources import SourceReport, import_sources

FIRST_SYNC_DAYS = 30
# Each sync rereads this much history, in case the two clocks differ.
OVERLAP = 600
MOST_CHANGES = 100


@dataclass
class SyncResult:
    summary: str
    revision: int | None  # None after a preview, or if nothing changed.
    change_count: int
    changes: list[ChangeReport]  # The first few.
    effects: Effects
    overruled: list[str]
    sources: list[SourceReport]
    left_unread: list[str]
    mass_removal: str | None  # A warning, if it removes most of the plan.
    allow_removals: int  # The number that lets such a sync through.


@dataclass
class Guard:
    """Stops a sync that would remove most of the plan, unless a person has allowed that many removals."""

    allowed: int
    is_preview: bool
    is_first_sync: bool
    found: MassRemoval | None = None

    def __call__(self, old: Parts, draft: Draft) -> None:
        self.found = mass_removal(old, draft.parts, self.is_first_sync)
        if self.found and self.found.size > self.allowed and not self.is_preview:
            raise BadInput.because(
                f"{self.found} Nothing was saved. If they are really gone, preview a sync and confirm it, "
                f"or POST to sync/?allow_removals={self.found.size}."
            )


def arguments(dry_run: bool, allow_removals: int = 0) -> dict[str, Any]:
    return {"dry_run": dry_run} | ({"allow_removals": allow_removals} if allow_removals else {})


def sync(job: models.Job, progress: Progress) -> dict[str, Any]:
    connection = connection_of(job.plan)
    unchanged = models.Connection.objects.filter(pk=connection.pk, url=connection.url)
    try:
        result = _sync(job, connection, progress)
    except (AirflowError, BadInput) as error:
        unchanged.update(error=str(error)[:5000])
        raise
    if not (job.arguments["dry_run"] and result.allow_removals):
        unchanged.update(error="")
    return as_json(result)


def _sync(job: models.Job, connection: models.Connection, progress: Progress) -> SyncResult:
    """Nothing is saved until Airflow has been read."""
    plan, is_preview, started = job.plan, job.arguments["dry_run"], time.time()
    since = max(connection.history_until or started - FIRST_SYNC_DAYS * 86400, started - plan.history_days * 86400)
    stack = layers.load(plan, set())
    pools = {
        key for layer in (stack.held, stack.overruled, *stack.sources) for kind, key in layer.parts if kind == "pool"
    }
    with opened(connection) as client:
        reading = read_deployment(client, since - OVERLAP, progress, pools)
    progress(0.95, "Checking the plan")
    unchanged = models.Connection.objects.filter(pk=connection.pk, url=connection.url)
    if not unchanged.exists():
        raise Missing("The connection was changed while Airflow was being read, so nothing was saved.")
    guard = Guard(job.arguments.get("allow_removals", 0), is_preview, stack.latest(SourceKind.AIRFLOW) is None)
    imported = import_sources(Edit(plan, job.author, dry_run=is_preview), Intake(live=reading), guard)
    outcome = imported.outcome
    if is_preview:
        rows.insert(
            models.PreviewedChange, ["job_id", *models.Change.COLUMNS], models.Change.rows(job.pk, outcome.changes)
        )
    elif reading.has_all_history:
        unchanged.update(history_until=started)
    return SyncResult(
        summary=of_reviews([outcome.review]).given(READ_IN_PART if outcome.is_read_in_part else "").text,
        revision=outcome.revision.number if outcome.revision else None,
        change_count=len(outcome.changes),
        changes=[ChangeReport.of(change) for change in outcome.changes[:MOST_CHANGES]],
        effects=outcome.effects,
        overruled=outcome.overruled,
        sources=imported.sources,
        left_unread=reading.left_unread[:MOST_CHANGES],
        mass_removal=str(guard.found) if guard.found else None,
        allow_removals=guard.found.size if guard.found else 0,
    )


def changes_of(job: models.Job) -> QuerySet[Any]:
    """All that a sync changed, or that a preview would."""
    if number := (job.result or {}).get("revision"):
        return models.Change.objects.filter(revision__plan=job.plan, revision__number=number, is_quiet=False)
    return job.previewed_changes.all()


def failure(plan: models.Plan) -> str:
    """Why the last sync failed, however it did. A preview that works does not make up for it."""
    connection = models.Connection.objects.filter(plan=plan).first()
    if connection is None:
        return ""
    ended = plan.jobs.filter(kind="sync", status__in=("done", "failed"), arguments__dry_run=False)
    last = ended.values_list("status", "message").first()
    return last[1] if last and last[0] == "failed" else connection.error
