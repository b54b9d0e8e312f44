"""The upgrade preview and the replay of alerts, as jobs."""

from typing import Any

from planner.limits.usage import usage
from planner.rules.review import review
from planner.rules.upgrade import compare_versions
from planner.serializing import as_json
from planner.sources.airflow.deployment import Progress
from planner.store import alerts, headlines, models, plans

MOST_ROWS = 200


def upgrade(job: models.Job, progress: Progress) -> dict[str, Any]:
    progress(0.2, "Checking the plan under both versions")
    comparison = compare_versions(
        plans.load(job.plan, job.revision),
        job.arguments["to_version"],
        job.arguments["from_version"],
        headlines.gap_in(job.plan),
    )
    for findings in (comparison.findings_added, comparison.findings_cleared):
        del findings[MOST_ROWS:]
        for finding in findings:
            del finding.tasks[MOST_ROWS:]
    for changes in (comparison.dags, comparison.pools, comparison.dependencies):
        del changes[MOST_ROWS:]
    for change in comparison.changes:
        del change.dags[MOST_ROWS:]
    del comparison.notes[MOST_ROWS:]
    return as_json(comparison)


def replay(job: models.Job, progress: Progress) -> dict[str, Any]:
    progress(0.2, "Setting thresholds from earlier history, and trying them on later history")
    result = review(plans.load(job.plan, job.revision))
    return as_json(alerts.replay_stored(job.plan, result, usage(result.load), job.arguments["days"]))
