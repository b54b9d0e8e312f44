"""Bulk writes. Plain `executemany` is several times faster than building a model for each row."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from hashlib import blake2b
from pathlib import Path
from typing import Any

from django.db import connection, models
from pydantic_core import to_json

import planner
from planner.store.models import Plan, PlanRow

Row = dict[str, Any]
Tables = dict[type[PlanRow], dict[str, Row]]


def stamp(value: Any) -> int:
    return int.from_bytes(blake2b(to_json(value), digest_size=8).digest(), signed=True)


@cache
def code_stamp() -> int:
    files = sorted(Path(planner.__file__).parent.rglob("*.py"))
    return stamp([file.read_text("utf-8") for file in files])


def insert(model: type[models.Model], columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    names = ", ".join(map(connection.ops.quote_name, columns))
    marks = ", ".join(["%s"] * len(columns))
    _run(f"INSERT INTO {model._meta.db_table} ({names}) VALUES ({marks})", _encoded(model, columns, rows))


def delete(model: type[models.Model], column: str, values: Iterable[Any]) -> None:
    _run(f"DELETE FROM {model._meta.db_table} WHERE {column} = %s", [[value] for value in values])


def sync(model: type[PlanRow], plan: Plan, wanted: Mapping[str, Row]) -> None:
    """Make the plan's rows in this table the wanted ones, by key, writing only those that differ.

    Every wanted row has the same columns in the same order.
    """
    found = model.objects.filter(plan=plan).values_list("key", "stamp", "pk")
    left_over = {key: (old_stamp, row_id) for key, old_stamp, row_id in found}
    added = []
    changed = []
    for key, row in wanted.items():
        new_stamp = stamp(row)
        if key not in left_over:
            added.append([*row.values(), new_stamp, key, plan.pk])
            continue
        old_stamp, row_id = left_over.pop(key)
        if old_stamp != new_stamp:
            changed.append([*row.values(), new_stamp, row_id])
    delete(model, "id", [row_id for _, row_id in left_over.values()])
    if not wanted:
        return
    columns = [*next(iter(wanted.values())), "stamp"]
    assignments = ", ".join(f"{connection.ops.quote_name(column)} = %s" for column in columns)
    _run(f"UPDATE {model._meta.db_table} SET {assignments} WHERE id = %s", _encoded(model, columns, changed))
    insert(model, [*columns, "key", "plan_id"], added)


def _encoded(model: type[models.Model], columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[Any]:
    json_fields = {field.name for field in model._meta.fields if isinstance(field, models.JSONField)}
    places = [index for index, column in enumerate(columns) if column in json_fields]
    if not places:
        return list(rows)
    encoded = [list(row) for row in rows]
    for row in encoded:
        for place in places:
            if row[place] is not None:
                row[place] = to_json(row[place]).decode()
    return encoded


def _run(sql: str, rows: list[Any]) -> None:
    if rows:
        with connection.cursor() as cursor:
            cursor.executemany(sql, rows)
