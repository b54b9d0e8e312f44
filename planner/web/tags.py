"""Template tags that look things up in a plan. They are available in every template."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from django import template
from django.utils import timezone

from planner.plan.parts import KINDS
from planner.rules.finding import VERDICTS
from planner.store import jobs, models, staleness, syncing
from planner.store.roles import role_of
from planner.web import diffs, links, suggestions
from planner.web.origins import origin_rows

register = template.Library()
register.filter("role", lambda user: role_of(user).name)
register.filter("why_stale", staleness.why_stale)
register.simple_tag(links.page, name="page")
register.simple_tag(suggestions.in_use, name="names_in_use")

# The label of each tab, by the name of its page.
TABS = {
    "overview": "Overview",
    "tasks": "Tasks",
    "dags": "DAGs",
    "pools": "Pools",
    "routing": "Routing",
    "dependencies": "Dependencies",
    "backfills": "Backfills",
    "forecast": "Forecast",
    "alerts": "Alerts",
    "waiting": "Waiting",
    "history": "History",
    "sources": "Sources",
    "revisions": "Revisions",
}
STALE_AFTER = timedelta(days=7)
MOST_CHANGES_SHOWN = 100
SUGGESTED_WAIVER_LENGTH = timedelta(days=90)


class Tab(NamedTuple):
    name: str
    label: str
    url: str


@register.simple_tag(takes_context=True)
def fix_url(context: template.Context, finding: models.Finding, fix: dict[str, Any]) -> str:
    return links.fix_form(context["plan"], fix, finding.key, context["request"].get_full_path())


@register.simple_tag(takes_context=True)
def waive_url(context: template.Context, finding: models.Finding) -> str:
    plan = context["plan"]
    back = context["request"].get_full_path()
    if finding.waiver:
        return links.page("edit", plan, "waiver", key=KINDS["waiver"].key(finding.waiver), next=back)
    until = (timezone.now() + SUGGESTED_WAIVER_LENGTH).date().isoformat()
    return links.add_form(plan, "waiver", {"rule": finding.rule, "resource": finding.resource, "until": until}, back)


@register.simple_tag
def tabs(plan: models.Plan) -> list[Tab]:
    listed = [Tab(name, label, links.page(name, plan)) for name, label in TABS.items()]
    listed.append(Tab("settings", "Settings", links.page("edit", plan, "settings")))
    return listed


@register.simple_tag
def verdict_counts(plan: models.Plan) -> list[tuple[str, int]]:
    counts: list[tuple[str, int]] = [(verdict, plan.verdicts[verdict]) for verdict in VERDICTS]
    for name in ("waived", "paused"):
        if plan.verdicts[name]:
            counts.append((name, plan.verdicts[name]))
    return counts


@register.simple_tag
def add_url(plan: models.Plan, kind: str, **values: str) -> str:
    return links.add_form(plan, kind, values)


@register.inclusion_tag("parts/origins.html")
def origins(plan: models.Plan, kind: str, key: str) -> dict[str, object]:
    """Each value of a part, with where it came from."""
    return {"plan": plan, "rows": origin_rows(plan, (kind, key))}


@register.inclusion_tag("parts/freshness.html")
def freshness(plan: models.Plan) -> dict[str, object]:
    """When the plan was last read from a source, and whether that worked."""
    jobs.fail_silent_jobs()
    sources = list(plan.sources.defer("claims", "questions", "notes"))
    newest = sources[0] if sources else None
    return {
        "plan": plan,
        "newest": newest,
        "stale": newest and timezone.now() - newest.read_at > STALE_AFTER,
        "error": syncing.failure(plan),
        "read_in_part": [source for source in sources if source.left_unread],
    }


@register.inclusion_tag("parts/changes.html")
def changes(listed: Sequence[diffs.AnyChange]) -> dict[str, object]:
    """The first few, and the rest folded away."""
    readable = [diffs.readable(change) for change in listed[: diffs.CHANGES_PER_PAGE]]
    return {
        "changes": readable[:MOST_CHANGES_SHOWN],
        "folded": readable[MOST_CHANGES_SHOWN:],
        "beyond": len(listed) - len(readable),
    }


@register.simple_tag(takes_context=True)
def just_saved(context: template.Context) -> models.Revision | None:
    """The revision that this user made a moment ago. It is shown once."""
    revision_id = context["request"].session.pop("saved", None)
    if revision_id is None:
        return None
    return models.Revision.objects.filter(plan=context["plan"], pk=revision_id).first()
