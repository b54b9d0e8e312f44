"""Reading and locking stored plans. Changes to them are in `edits.py`."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction
from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast
from pydantic_core import from_json

from planner.layers.kinds import SourceKind
from planner.layers.layer import dag_of
from planner.plan import schema
from planner.plan.parts import SETTINGS, Change, Data, Parts, Ref, describe, join
from planner.plan.read import validate
from planner.store import layers, models, ordering


class Missing(Exception):
    """The part or revision that was asked for does not exist."""


def named(name: str) -> models.Plan:
    """The stored plan of this name, or else a new one that is not saved yet."""
    return models.Plan.objects.filter(name=name).first() or models.Plan(name=name)


@contextmanager
def locked(plan: models.Plan, unless: bool = False) -> Iterator[None]:
    """A transaction in which nobody else can change the plan. `plan` is brought up to date first."""
    if unless:
        yield
        return
    with transaction.atomic():
        if plan.pk:
            plan.refresh_from_db(from_queryset=models.Plan.objects.select_for_update())
        yield


def stored_parts(plan: models.Plan) -> Parts:
    """The parts at one revision, read without a lock. `plan` is brought up to that revision."""
    if not plan.pk:
        return {}
    while True:
        revision = plan.revision
        parts = _read_parts(plan)
        plan.refresh_from_db()
        if plan.revision == revision:  # Otherwise it changed while we read.
            return parts


def _read_parts(plan: models.Plan) -> Parts:
    parts = {SETTINGS: plan.settings}
    for kind, model in models.PART_MODELS.items():
        stored = ordering.in_order(model.objects.filter(plan=plan))
        # Pydantic parses JSON much faster than Django's field does.
        for key, data in stored.values_list("key", Cast("data", TextField())):
            parts[kind, key] = from_json(data)
    return parts


def load(plan: models.Plan, revision: int | None = None) -> schema.Plan:
    """The plan as it is, or as it was at a revision."""
    parts = stored_parts(plan)
    if revision is not None:
        _undo(plan, parts, changes_since(plan, revision))
    return validate(join(parts))


def _undo(plan: models.Plan, parts: Parts, changes: list[Change]) -> None:
    """Revisions do not hold values learnt from history, so a part that comes back gets today's."""
    if not changes:
        return
    history = layers.load(plan, {dag_of(change.ref) for change in changes}).latest(SourceKind.HISTORY)
    learnt = history.learnt if history else {}
    for change in changes:
        if change.before is None:
            del parts[change.ref]
        else:
            parts[change.ref] = learnt.get(change.ref, {}) | change.before


def change_rows_since(plan: models.Plan, number: int) -> QuerySet[models.Change]:
    """The newest comes first."""
    later = models.Change.objects.filter(revision__plan=plan, revision__number__range=(number + 1, plan.revision))
    return later.order_by("-id")


def changes_since(plan: models.Plan, number: int) -> list[Change]:
    return [Change(*row) for row in change_rows_since(plan, number).values_list("kind", "key", "before", "after")]


def stored_part(plan: models.Plan, kind: str, key: str) -> Data:
    if kind == "settings":
        return plan.settings
    if "\0" not in key:  # PostgreSQL refuses even to look for one.
        row = models.PART_MODELS[kind].objects.filter(plan=plan, key=key).first()
        if row:
            return row.data
    return unlisted_part((kind, key))


def unlisted_part(ref: Ref) -> Data:
    """Every deployment has the default pool, so it can be read and edited before a plan lists it."""
    if ref == ("pool", schema.DEFAULT_POOL):
        return {"name": schema.DEFAULT_POOL, "slots": schema.DEFAULT_POOL_SLOTS}
    raise Missing(f"There is no {describe(ref)} in this plan.")
