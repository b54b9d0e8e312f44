"""Template tags and filters, available in every template."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from math import inf
from typing import Any

from django import template
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from planner import wording
from planner.forecast import headlines
from planner.plan.parts import KINDS
from planner.rules.finding import VERDICTS
from planner.store import jobs, models, staleness, syncing
from planner.store.roles import role_of
from planner.web import diffs, links, suggestions
from planner.web.origins import origin_rows

register = template.Library()
register.filter("role", lambda user: role_of(user).name)
register.filter("count", wording.count)
register.filter("resource_kind", wording.resource_kind)
register.filter("why_stale", staleness.why_stale)
register.simple_tag(links.page, name="page")
register.simple_tag(suggestions.in_use, name="names_in_use")

TABS = (
    "Overview",
    "Tasks",
    "DAGs",
    "Pools",
    "Routing",
    "Dependencies",
    "Backfills",
    "Forecast",
    "Alerts",
    "Waiting",
    "History",
    "Sources",
    "Revisions",
)
STALE_AFTER = timedelta(days=7)
MOST_CHANGES_SHOWN = 100
TONES = {
    "bad": ("error", "blocked", "unserved", "missing", "capacity problem", "failed", "never start", "page"),
    "warn": ("warning", "at-risk", "closed", "stale", "expired", "inactive", "hit", "overloaded", "warn"),
    "doubt": ("unknown", "incomplete"),
    "good": ("ok", "served", "done", "met"),
}
ICONS = {"bad": "✕", "warn": "▲", "doubt": "?", "good": "✓", "plain": "•"}


@register.filter
def tone(status: str) -> str:
    return next((name for name, statuses in TONES.items() if status in statuses), "plain")


@register.filter
def badge(status: str) -> SafeString:
    kind = tone(status)
    return format_html('<span class="badge {}"><i aria-hidden="true">{}</i>{}</span>', kind, ICONS[kind], status)


@register.filter
def spaces(name: str) -> str:
    """Make visible the spaces that a page would otherwise hide."""
    return re.sub(r"^\s+|\s+$|\s{2,}|[^\S ]", lambda run: "␣" * len(run[0]), name)


@register.simple_tag
def gauge(demand: float, capacity: float) -> str:
    """A bar of demand, with what lies beyond the capacity in another colour."""
    scale = 100 / (max(demand, capacity) or 1)
    return format_html(
        '<svg class="gauge" viewBox="0 0 100 8" preserveAspectRatio="none" aria-hidden="true">'
        '<rect class="over" width="{}" height="8"/><rect class="room" width="{}" height="8"/>'
        '<rect class="used" width="{}" height="8"/></svg>',
        *(f"{width * scale:.1f}" for width in (demand, capacity, min(demand, capacity))),
    )


@register.filter
def alert_flags(alert: Any) -> SafeString:
    facts = alert if isinstance(alert, dict) else vars(alert)
    flags = ("capacity_problem", "overridden", "few_samples", "assumed_durations")
    return format_html_join(" ", "{}", ((badge(flag.replace("_", " ")),) for flag in flags if facts.get(flag)))


@register.filter
def ticks(text: str) -> SafeString:
    """Show `this` as code."""
    pieces = enumerate(text.split("`"))
    return format_html_join("", "{}", ((format_html("<code>{}</code>", p) if n % 2 else p,) for n, p in pieces))


@register.filter
def span(seconds: Any) -> str:
    return "—" if seconds in (None, "") else wording.span(seconds)


@register.filter
def exact_span(seconds: Any) -> str:
    return "—" if seconds in (None, "") else wording.exact_span(seconds)


@register.filter
def percent(share: Any) -> str:
    return "—" if share in (None, "") else headlines.percent(share)


@register.filter
def when(moment: str | None) -> str:
    return f"{datetime.fromisoformat(moment):%a %d %b %Y, %H:%M} UTC" if moment else "—"


@register.filter
def number(value: float | None) -> str:
    return "no limit" if value in (None, inf) else f"{value:,.1f}".removesuffix(".0")


@register.simple_tag(takes_context=True)
def fix_url(context: Any, finding: models.Finding, fix: dict[str, Any]) -> str:
    return links.fix_form(context["plan"], fix, finding.key, context["request"].get_full_path())


@register.simple_tag(takes_context=True)
def waive_url(context: Any, finding: models.Finding) -> str:
    plan, back = context["plan"], context["request"].get_full_path()
    if finding.waiver:
        return links.page("edit", plan, "waiver", key=KINDS["waiver"].key(finding.waiver), next=back)
    until = (timezone.now() + timedelta(days=90)).date().isoformat()
    return links.add_form(plan, "waiver", {"rule": finding.rule, "resource": finding.resource, "until": until}, back)


@register.simple_tag
def tabs(plan: models.Plan) -> list[tuple[str, str, str]]:
    listed = [(label.lower(), label, links.page(label.lower(), plan)) for label in TABS]
    return [*listed, ("settings", "Settings", links.page("edit", plan, "settings"))]


@register.simple_tag
def verdict_counts(plan: models.Plan) -> list[tuple[str, int]]:
    return [
        (name, number)
        for name in (*VERDICTS, "waived", "paused")
        if (number := plan.verdicts[name]) or name in VERDICTS
    ]


@register.simple_tag
def add_url(plan: models.Plan, kind: str, **values: Any) -> str:
    return links.add_form(plan, kind, values)


@register.inclusion_tag("parts/origins.html")
def origins(plan: models.Plan, kind: str, key: str) -> dict[str, Any]:
    """Each value of a part, with where it came from."""
    return {"plan": plan, "rows": origin_rows(plan, (kind, key))}


@register.filter
def ago(moment: datetime) -> str:
    seconds = (timezone.now() - moment).total_seconds()
    return "just now" if seconds < 60 else f"{wording.span(seconds, units=1)} ago"


@register.inclusion_tag("parts/freshness.html")
def freshness(plan: models.Plan) -> dict[str, Any]:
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
def changes(listed: Sequence[Any]) -> dict[str, Any]:
    """The first few, and the rest folded away."""
    every = list(diffs.readable(listed[: diffs.CHANGES_PER_PAGE]))
    return {
        "changes": every[:MOST_CHANGES_SHOWN],
        "folded": every[MOST_CHANGES_SHOWN:],
        "beyond": len(listed) - len(every),
    }


@register.simple_tag(takes_context=True)
def just_saved(context: Any) -> models.Revision | None:
    """The revision that this user made a moment ago. It is shown once."""
    revision = context["request"].session.pop("saved", None)
    return revision and models.Revision.objects.filter(plan=context["plan"], pk=revision).first()
