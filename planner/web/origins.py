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

WORDS = {
    Basis.STATED: "{}",
    Basis.GUESSED: "Assumed from {}",
    Basis.OBSERVED: "Seen in attempts, from {}",
    Basis.LEARNT: "Learnt from history",
}
# These are shown even at their defaults, since most findings rest on them.
ALWAYS_SHOWN = ("pool", "pool_slots")


@dataclass
class Shown:
    value: str
    origin: str
    url: str = ""
    read_at: datetime | None = None


@dataclass
class OriginRow:
    field: str
    used: Shown
    unused: list[Shown]


def origin_rows(plan: models.Plan, ref: Ref) -> list[OriginRow]:
    try:
        data = stored_part(plan, *ref)
    except Missing:
        return []
    stack = layers.load(plan, {dag_of(ref)})
    read_at = dict(plan.sources.values_list("pk", "read_at"))
    naming = KINDS[ref[0]].key_fields if ref[0] in KINDS else ("name", "partial")
    values = {name: value for name, value in with_defaults(ref[0], data).items() if name not in naming}
    rows = []
    for found in origins_of(ref, values, stack):
        is_typed = found.used.basis is Basis.TYPED and found.used.author
        if found.field in data or found.field in ALWAYS_SHOWN or found.unused or is_typed:
            shown = [_shown(plan, found.field, origin, stack, read_at) for origin in (found.used, *found.unused)]
            rows.append(OriginRow(found.field, shown[0], shown[1:]))
    return rows


def _shown(plan: models.Plan, field: str, origin: Origin, stack: Stack, read_at: dict[int, datetime]) -> Shown:
    value = "not set" if origin.value is None else written(field, origin.value)
    if origin.basis is None:
        return Shown(value, "The default")
    if origin.author:
        return Shown(value, f"Typed by {origin.author}", links.page("revisions", plan))
    source = origin.source or stack.latest(SourceKind.PLAN_FILE)
    if source is None or source.stored_as is None or (origin.source is None and not source.memo.get(GAVE_ALL)):
        return Shown(value, "Stored in the plan", links.page("revisions", plan))
    url = f"{links.page('sources', plan)}#source-{source.stored_as}"
    return Shown(value, WORDS.get(origin.basis, "{}").format(source.title), url, read_at.get(source.stored_as))
