"""The order of a plan's parts. A part that is removed and comes back has its old place, so an export is as it was."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from django.db import connection
from django.db.models import BigIntegerField, QuerySet
from django.db.models.functions import Coalesce

from planner.plan.parts import Change
from planner.store import models, rows

Row = TypeVar("Row", bound=models.PartRow)
PLACE = Coalesce("first_id", "id", output_field=BigIntegerField())


def in_order(parts: QuerySet[Row]) -> QuerySet[Row]:
    return parts.order_by(PLACE, "id")


@contextmanager
def kept(plan: models.Plan, changes: list[Change]) -> Iterator[None]:
    """Wraps the writing of the changed parts' rows."""
    _note_removed(plan, {change.ref for change in changes if change.after is None})
    yield
    _put_back(plan, {change.ref for change in changes if change.before is None})


def _note_removed(plan: models.Plan, removed: set[tuple[str, str]]) -> None:
    places = []
    for kind in {kind for kind, _ in removed}:
        for key, place in models.PART_MODELS[kind].objects.filter(plan=plan).values_list("key", PLACE):
            if (kind, key) in removed:
                places.append((plan.pk, kind, key, place))
    rows.insert(models.RemovedPart, ["plan_id", "kind", "key", "first_id"], places)


def _put_back(plan: models.Plan, added: set[tuple[str, str]]) -> None:
    if not added:
        return
    returned = []
    places = defaultdict(list)
    for pk, kind, key, first_id in plan.removed_parts.values_list("pk", "kind", "key", "first_id"):
        if (kind, key) in added:
            returned.append(pk)
            places[kind].append((first_id, plan.pk, key))
    for kind, values in places.items():
        update = f"UPDATE {models.PART_MODELS[kind]._meta.db_table} SET first_id = %s WHERE plan_id = %s AND key = %s"
        with connection.cursor() as cursor:
            cursor.executemany(update, values)
    rows.delete(models.RemovedPart, "id", returned)
