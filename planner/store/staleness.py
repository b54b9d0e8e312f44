"""Whether a job's result still holds, by what that kind of job reads."""

from planner.plan.parts import Data
from planner.store import models, rows

# Changes to these parts leave a forecast as true as it was.
WITHOUT_LOAD = ("waiver", "alert_override", "incident")
UNREAD_PARTS = {"replay": ("waiver",), "upgrade": ("alert_override", "incident")}


def history_stamp(plan: models.Plan) -> int:
    """A day that changes is stored as a new row, so the ids tell one history from another."""
    days = list(plan.history.order_by("pk").values_list("pk", flat=True))
    return rows.stamp(days) if days else 0


def why_stale(job: models.Job) -> str:
    """A sentence, or nothing if the result holds."""
    plan = job.plan
    if job.revision != plan.revision and _plan_changed(job):
        return f"This is for revision {job.revision}, and the plan is now at {plan.revision}."
    if job.kind != "sync" and job.history_stamp != history_stamp(plan):
        return "The history has changed since this was run."
    return ""


def _plan_changed(job: models.Job) -> bool:
    if job.kind == "sync":
        return True
    since = models.Change.objects.filter(revision__plan=job.plan, revision__number__gt=job.revision)
    unread_parts = UNREAD_PARTS.get(job.kind, WITHOUT_LOAD)
    if since.exclude(kind__in=["settings", *unread_parts]).exists():
        return True
    settings = since.filter(kind="settings").values_list("before", "after")
    return any(_settings_read(job, before) != _settings_read(job, after) for before, after in settings)


def _settings_read(job: models.Job, settings: Data | None) -> Data:
    unread = {"name"}
    # A forecast also sets alert thresholds, and those depend on this setting.
    if job.kind not in ("replay", "forecast"):
        unread.add("false_pages_per_week")
    return {name: value for name, value in (settings or {}).items() if name not in unread}
