"""The upgrade preview and the replay of alerts, as jobs."""

from typing import Any

from planner.limits.usage import usage
from planner.rules.review import review
from planner.rules.upgrade import compare_versions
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
    for finding in comparison["findings_added"] + comparison["findings_cleared"]:
        del finding["tasks"][MOST_ROWS:]
    return {key: value[:MOST_ROWS] if isinstance(value, list) else value for key, value in comparison.items()}


def replay(job: models.Job, progress: Progress) -> dict[str, Any]:
    progress(0.2, "Fitting on earlier history and replaying on later")
    result = review(plans.load(job.plan, job.revision))
    return alerts.replay_stored(job.plan, result, usage(result.load), job.arguments["days"])
