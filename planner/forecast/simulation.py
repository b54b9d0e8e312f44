"""Forecast a plan."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from planner.forecast.observed import Observed
from planner.forecast.options import coming_midnight
from planner.forecast.replications import COMPILING, Progress, replications, silent
from planner.forecast.summary import summarise
from planner.forecast.tables import Tables
from planner.forecast.totals import Totals
from planner.forecast.window import Window
from planner.plan.problems import BadInput
from planner.plan.schema import Plan
from planner.rules.review import review


@dataclass
class Forecast:
    totals: Totals
    result: dict[str, Any]


@dataclass
class Simulator:
    """Forecasts plans over one stretch of time, and on the same random draws."""

    start: float
    days: float
    replications: int
    seed: int
    observed: Observed = field(default_factory=Observed)

    @classmethod
    def of(cls, options: Mapping[str, Any], observed: Observed) -> "Simulator":
        start = datetime.fromisoformat(options["start"] or coming_midnight()).timestamp()
        return cls(start, options.get("days", 1), options["replications"], options["seed"], observed)

    def tables(self, plan: Plan) -> Tables:
        return Tables(review(plan), Window(self.start, self.days * 86400, self.observed))

    def forecast(self, plan: Plan, progress: Progress = silent) -> Forecast:
        try:
            totals = Totals(self.tables(plan))
            for world in replications(totals.tables, self.seed, self.replications, progress):
                totals.add(world)
            return Forecast(totals, summarise(totals, self.seed))
        except MemoryError:  # The limits on a forecast's size cannot know how much this process may have.
            raise BadInput.because(
                "There is not enough memory for this forecast. Forecast fewer days, or smaller backfills."
            ) from None


def part_of(progress: Progress, done: float, size: float, title: str) -> Progress:
    """Progress for one step of a longer job."""
    return lambda share, message: progress(done + size * share, message if message == COMPILING else title)
