"""Template filters that write names, numbers and times for people."""

import re
from datetime import datetime
from math import inf
from typing import Literal

from django import template
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from planner import wording
from planner.forecast import headlines

register = template.Library()
register.filter("count", wording.count)
register.filter("resource_kind", wording.resource_kind)

NO_VALUE = "—"
# A template passes "" for a key that is absent.
OptionalNumber = float | Literal[""] | None
# At either end, several together, or any but the ordinary space.
HIDDEN_SPACES = re.compile(r"^\s+|\s+$|\s{2,}|[^\S ]")


@register.filter
def spaces(name: str) -> str:
    """Make visible the spaces that a page would otherwise hide."""
    return HIDDEN_SPACES.sub(lambda match: "␣" * len(match[0]), name)


@register.filter
def ticks(text: str) -> SafeString:
    """Show `this` as code."""
    pieces = []
    for position, piece in enumerate(text.split("`")):
        is_code = position % 2 == 1
        pieces.append(format_html("<code>{}</code>", piece) if is_code else piece)
    return format_html_join("", "{}", [(piece,) for piece in pieces])


@register.filter
def span(seconds: OptionalNumber) -> str:
    if seconds is None or seconds == "":
        return NO_VALUE
    return wording.span(seconds)


@register.filter
def exact_span(seconds: OptionalNumber) -> str:
    if seconds is None or seconds == "":
        return NO_VALUE
    return wording.exact_span(seconds)


@register.filter
def percent(share: OptionalNumber) -> str:
    if share is None or share == "":
        return NO_VALUE
    return headlines.percent(share)


@register.filter
def number(value: float | None) -> str:
    if value is None or value == inf:
        return "no limit"
    return f"{value:,.1f}".removesuffix(".0")


@register.filter
def when(moment: datetime | str | None) -> str:
    if not moment:
        return NO_VALUE
    if isinstance(moment, str):
        moment = datetime.fromisoformat(moment)
    return f"{moment:%a %d %b %Y, %H:%M} UTC"


@register.filter
def ago(moment: datetime) -> str:
    seconds = (timezone.now() - moment).total_seconds()
    if seconds < 60:
        return "just now"
    return f"{wording.span(seconds, units=1)} ago"
