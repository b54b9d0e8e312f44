"""What a reader gives: a layer, and what comes with it but is not kept in it."""

from dataclasses import dataclass, fields

import polars as pl

from planner.layers.layer import Layer


@dataclass(eq=False)
class Reading(Layer):
    attempts: pl.DataFrame | None = None
    # Set where the layer also holds what was read earlier: only this much can overrule what people typed.
    newly_read: Layer | None = None

    def copy(self) -> Layer:
        """The layer as it is now. Adding parts to the reading afterwards does not change it."""
        layer = Layer(**{field.name: getattr(self, field.name) for field in fields(Layer)})
        layer.parts = {ref: dict(data) for ref, data in self.parts.items()}
        layer.guesses, layer.observed = dict(self.guesses), dict(self.observed)
        layer.complete, layer.complete_dags = set(self.complete), set(self.complete_dags)
        layer.may_exist = set(self.may_exist)
        return layer
