"""Put a new reading on the stack. It replaces that source's own layer, and nothing else."""

from dataclasses import replace

from planner.layers.echoes import drop_echoes, remember_learnt
from planner.layers.kinds import HELM, SourceKind
from planner.layers.layer import ALL_OF, Layer, Stack, dag_of
from planner.layers.overruling import drop_outdated, overrule
from planner.plan.parts import SETTINGS, Parts, describe
from planner.wording import listing

PASTED, REQUEST_BODY, STANDARD_INPUT = "pasted text", "request body", "<stdin>"
# These do not say which file it was, so one such reading is not taken for a new version of another.
NAMELESS = (PASTED, REQUEST_BODY, STANDARD_INPUT)
# A plan has one layer of each of these. Their readers carry over what the earlier one still has to say.
ONE_OF_A_KIND = (HELM, (SourceKind.AIRFLOW,), (SourceKind.INSPECTION,), (SourceKind.HISTORY,), (SourceKind.PLAN_FILE,))


def accept(stack: Stack, layer: Layer, newly_read: Layer | None = None) -> Layer:
    """Give the layer as it now stands. `newly_read` is the part of it that was not carried over."""
    overrule(stack, newly_read or layer)
    earlier = _same_source(stack, layer)
    echoed = dict(earlier.echoed) if earlier else {}
    for other in list(stack.sources):
        if other.kind is layer.kind and other is not earlier:
            _give_way(stack, other, layer)
            for ref in other.echoed.keys() & layer.parts.keys() - other.parts.keys():
                echoed[ref] = other.echoed.pop(ref)
    if earlier:
        stack.sources.remove(earlier)
        layer = _after(earlier, layer)
        drop_outdated(stack.overruled, earlier, layer)
        layer.stored_as = earlier.stored_as
    layer.echoed = echoed
    drop_echoes(stack, layer)
    layer.is_new = True
    stack.sources.append(layer)
    return layer


def _same_source(stack: Stack, layer: Layer) -> Layer | None:
    for kinds in ONE_OF_A_KIND:
        if layer.kind in kinds:
            return stack.latest(*kinds)
    for other in stack.sources:
        if (other.kind, other.name) == (layer.kind, layer.name):
            return other
    return None


def _after(earlier: Layer, layer: Layer) -> Layer:
    """What becomes of a layer when its source is read again."""
    if layer.kind is SourceKind.HISTORY:
        remember_learnt(earlier, layer)
    if any(layer.kind in kinds for kinds in ONE_OF_A_KIND):
        return layer
    if layer.name in NAMELESS:
        return _joined(earlier, layer)
    if _is_another_file(earlier, layer):
        layer.notes.append(
            f"It does not look like a new version of the earlier {layer.name}, so both are kept. "
            "To replace that one, forget this source and import the file again."
        )
        return _joined(earlier, layer)
    if dropped := _no_longer_stated(earlier, layer):
        layer.notes.append(f"It replaces the earlier {layer.name}, and no longer has {listing(dropped, most=8)}.")
    return layer


def _is_another_file(earlier: Layer, layer: Layer) -> bool:
    """Files from different folders can have the same name."""
    if layer.is_override:
        return True
    before, now = earlier.parts.keys() - {SETTINGS}, layer.parts.keys() - {SETTINGS}
    if before or now:
        return bool(before and now) and before.isdisjoint(now)
    return bool(earlier.settings and layer.settings) and earlier.settings.keys().isdisjoint(layer.settings)


def _no_longer_stated(earlier: Layer, layer: Layer) -> list[str]:
    dropped = []
    for ref, before in earlier.parts.items():
        if ref == SETTINGS:
            for name, value in before.items():
                if value is not None and name not in layer.settings and name not in ALL_OF.values():
                    dropped.append(name)
        elif ref in layer.parts:
            for name, value in before.items():
                if value is not None and name not in layer.parts[ref]:
                    dropped.append(f"{name} of {describe(ref)}")
        elif ref[0] != "task" or ("dag", dag_of(ref)) in layer.parts:
            dropped.append(describe(ref))
    return dropped


def _joined(earlier: Layer, layer: Layer) -> Layer:
    _drop_what_is_covered(earlier, layer)
    return replace(
        layer,
        parts=_laid_over(earlier.parts, layer.parts),
        guesses=_laid_over(earlier.guesses, layer.guesses),
        complete=earlier.complete | layer.complete,
        complete_dags=earlier.complete_dags | layer.complete_dags,
        executors_in_use=sorted({*earlier.executors_in_use, *layer.executors_in_use}),
        memo=earlier.memo | layer.memo,
    )


def _laid_over(earlier: Parts, later: Parts) -> Parts:
    return earlier | {ref: earlier.get(ref, {}) | data for ref, data in later.items()}


def _give_way(stack: Stack, other: Layer, layer: Layer) -> None:
    """A newer export or file of the same kind takes over the lists that it has whole."""
    had_parts = bool(other.parts.keys() - {SETTINGS})
    _drop_what_is_covered(other, layer)
    has_settings = other.settings.keys() - layer.settings.keys()
    if had_parts and not (other.parts.keys() - {SETTINGS}) and not has_settings:
        stack.sources.remove(other)


def _drop_what_is_covered(earlier: Layer, layer: Layer) -> None:
    for parts in (earlier.parts, earlier.guesses):
        for ref in [ref for ref in parts if ref not in layer.may_exist]:
            if ref[0] in layer.complete or dag_of(ref) in layer.complete_dags:
                del parts[ref]
    earlier.complete -= layer.complete
    earlier.complete_dags -= layer.complete_dags
