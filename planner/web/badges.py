"""Badges and gauges, for templates and for table cells."""

from django import template
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from planner.alerts.model import Alert

register = template.Library()

# A tone is a CSS class. Any other status is "plain".
STATUSES_BY_TONE = {
    "bad": ("error", "blocked", "unserved", "missing", "capacity problem", "failed", "never start", "page"),
    "warn": ("warning", "at-risk", "closed", "stale", "expired", "inactive", "hit", "overloaded", "warn"),
    "doubt": ("unknown", "incomplete"),
    "good": ("ok", "served", "done", "met"),
}
ICONS = {"bad": "✕", "warn": "▲", "doubt": "?", "good": "✓", "plain": "•"}
ALERT_FLAGS = ("capacity_problem", "overridden", "few_samples", "assumed_durations")


@register.filter
def tone(status: str) -> str:
    for name, statuses in STATUSES_BY_TONE.items():
        if status in statuses:
            return name
    return "plain"


@register.filter
def badge(status: str) -> SafeString:
    css_class = tone(status)
    icon = ICONS[css_class]
    return format_html('<span class="badge {}"><i aria-hidden="true">{}</i>{}</span>', css_class, icon, status)


@register.filter
def alert_flags(alert: Alert | dict[str, object]) -> SafeString:
    """A table's row holds its alert as JSON."""
    fields = alert if isinstance(alert, dict) else vars(alert)
    badges = [badge(flag.replace("_", " ")) for flag in ALERT_FLAGS if fields.get(flag)]
    return format_html_join(" ", "{}", [(html,) for html in badges])


@register.simple_tag
def gauge(demand: float, slots: float) -> SafeString:
    """A bar of demand, with what lies beyond the slots in another colour."""
    scale = 100 / (max(demand, slots) or 1)
    return format_html(
        '<svg class="gauge" viewBox="0 0 100 8" preserveAspectRatio="none" aria-hidden="true">'
        '<rect class="over" width="{over}" height="8"/><rect class="room" width="{room}" height="8"/>'
        '<rect class="used" width="{used}" height="8"/></svg>',
        over=f"{demand * scale:.1f}",
        room=f"{slots * scale:.1f}",
        used=f"{min(demand, slots) * scale:.1f}",
    )
