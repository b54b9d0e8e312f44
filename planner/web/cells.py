"""The columns and cells that the tables are made of."""

from collections.abc import Iterable
from typing import TypeVar

from django.db.models import F, Model, OrderBy, QuerySet
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from django_tables2 import Column

from planner.web.badges import gauge
from planner.web.formatting import number, spaces
from planner.wording import count

Row = TypeVar("Row", bound=Model)

ONE_LINE = {"td": {"class": "one-line"}}
NAME = {"td": {"class": "name"}}
PROSE = {"td": {"class": "prose"}}


def numeric(title: str, orderable: bool = True) -> Column:
    return Column(title, attrs={"cell": {"class": "number"}}, empty_values=(), orderable=orderable)


def computed(
    title: str, order_by: tuple[str, ...] | None = None, attrs: dict[str, dict[str, str]] | None = None
) -> Column:
    """A column that its table's render method fills. It can be sorted only if it has `order_by`."""
    return Column(title, empty_values=(), orderable=order_by is not None, order_by=order_by, attrs=attrs)


def linked_name(url: str, name: str) -> SafeString:
    return format_html('<a class="name" href="{}">{}</a>', url, spaces(name))


def chips(contents: Iterable[str]) -> SafeString:
    return format_html_join(" ", '<span class="chip">{}</span>', [(content,) for content in contents])


def name_chips(names: Iterable[str]) -> SafeString:
    return chips(spaces(name) for name in names)


def demand_of_slots(demand: float, slots: float) -> SafeString:
    return format_html("{} {} of {}", gauge(demand, slots), number(demand), count(slots, "slot"))


def blanks_last(rows: QuerySet[Row], field: str, is_descending: bool) -> QuerySet[Row]:
    """Left to themselves, SQLite and PostgreSQL put them at opposite ends."""
    return rows.order_by(OrderBy(F(field), descending=is_descending, nulls_last=True), "key")
