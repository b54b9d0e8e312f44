"""Syncing a plan from its Airflow."""

import time
from typing import Any

from planner.plan.parts import change_json
from planner.rules.report import headline
from planner.sources.airflow.client import AirflowError
from planner.sources.airflow.deployment import Progress, read_deployment
from planner.store import models
from planner.store.connections import connection_of, opened
from planner.store.plans import Edit
from planner.store.sources import import_sources

FIRST_SYNC_DAYS = 30
# Each sync rereads this much history, in case the two clocks differ.
OVERLAP = 600
MOST_CHANGES = 100


def sync(job: models.Job, progress: Progress) -> dict[str, Any]:
    """Nothing is saved until everything has been read."""
    plan, preview, started = job.plan, job.arguments["dry_run"], time.time()
    connection = connection_of(plan)
    unchanged = models.Connection.objects.filter(pk=connection.pk, url=connection.url)
    since = connection.history_until or started - min(FIRST_SYNC_DAYS, plan.history_days) * 86400
    try:
        with opened(connection) as client:
            pools = list(models.Pool.objects.filter(plan=plan).values_list("key", flat=True))
            fragment = read_deployment(client, since - OVERLAP, progress, pools)
    except AirflowError as error:
        unchanged.update(error=str(error))
        raise
    progress(0.95, "Checking the plan")
    imported = import_sources(Edit(plan, job.author, dry_run=preview), [fragment])
    unchanged.update(error="", **({} if preview else {"history_until": started}))
    outcome = imported.outcome
    return {
        "summary": headline(outcome.review.tally()),
        "revision": outcome.revision and outcome.revision.number,
        "change_count": len(outcome.changes),
        "changes": [change_json(change) for change in outcome.changes[:MOST_CHANGES]],
        "effects": outcome.effects,
        "sources": imported.sources(),
    }
