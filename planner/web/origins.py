"""The table of a part's values, with where each came from."""

from dataclasses import dataclass
from datetime import datetime

from planner.layers.kinds import SourceKind
from planner.layers.layer import GAVE_ALL, Stack, dag_of
from planner.layers.origins import Origin, origins_of
from planner.layers.overlay import Basis
from planner.plan.parts import KINDS, Ref, with_defaults
from planner.plan.showing import written
from planner.store import layers, models
from planner.store.plans import Missing, stored_part
from planner.web import links

ORIGIN_TEXTS = {
    Basis.STATED: "{}",
    Basis.GUESSED: "Assumed from {}",
    Basis.OBSERVED: "Seen in attempts, from {}",
    Basis.LEARNT: "Learnt from history",
}
# These are shown even at their defaults, since most findings rest on them.
ALWAYS_SHOWN = ("pool", "pool_slots")


@dataclass
class ValueWithOrigin:
    value: str
    origin: str
    url: str = ""
    read_at: datetime | None = None


@dataclass
class OriginRow:
    field: str
    used: ValueWithOrigin
    unused: list[ValueWithOrigin]


def origin_rows(plan: models.Plan, ref: Ref) -> list[OriginRow]:
    try:
        data = stored_part(plan, *ref)
    except Missing:
        return []
    stack = layers.load(plan, {dag_of(ref)})
    read_at = dict(plan.sources.values_list("pk", "read_at"))
    kind, _ = ref
    left_out = KINDS[kind].key_fields if kind in KINDS else ("name", "partial")
    values = {name: value for name, value in with_defaults(kind, data).items() if name not in left_out}
    rows = []
    for found in origins_of(ref, values, stack):
        is_typed = found.used.basis is Basis.TYPED and found.used.author
        if found.field in data or found.field in ALWAYS_SHOWN or found.unused or is_typed:
            used = _described(plan, found.field, found.used, stack, read_at)
            unused = [_described(plan, found.field, origin, stack, read_at) for origin in found.unused]
            rows.append(OriginRow(found.field, used, unused))
    return rows


def _described(
    plan: models.Plan, field: str, origin: Origin, stack: Stack, read_at: dict[int, datetime]
) -> ValueWithOrigin:
    value = "not set" if origin.value is None else written(field, origin.value)
    if origin.basis is None:
        return ValueWithOrigin(value, "The default")
    if origin.author:
        return ValueWithOrigin(value, f"Typed by {origin.author}", links.page("revisions", plan))
    source = origin.source
    if source is None:
        plan_file = stack.latest(SourceKind.PLAN_FILE)
        if plan_file and plan_file.memo.get(GAVE_ALL):
            source = plan_file
    if source is None or source.stored_as is None:
        return ValueWithOrigin(value, "Stored in the plan", links.page("revisions", plan))
    url = f"{links.page('sources', plan)}#source-{source.stored_as}"
    return ValueWithOrigin(
        value, ORIGIN_TEXTS.get(origin.basis, "{}").format(source.title), url, read_at.get(source.stored_as)
    )
