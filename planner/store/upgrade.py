"""The upgrade preview as a job: it reviews the whole plan twice."""

from typing import Any

from planner.rules.upgrade import compare_versions
from planner.sources.airflow.deployment import Progress
from planner.store import models, plans

MOST_ROWS = 200


def preview(job: models.Job, progress: Progress) -> dict[str, Any]:
    progress(0.2, "Checking the plan under both versions")
    comparison = compare_versions(plans.load(job.plan), job.arguments["to_version"], job.arguments["from_version"])
    for finding in comparison["findings_added"] + comparison["findings_cleared"]:
        del finding["tasks"][MOST_ROWS:]
    return {key: value[:MOST_ROWS] if isinstance(value, list) else value for key, value in comparison.items()}
