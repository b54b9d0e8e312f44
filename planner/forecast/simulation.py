"""Forecast a plan."""

from dataclasses import dataclass, field

from planner.forecast.causes import Causes, causes_of_waits
from planner.forecast.observed import Observed
from planner.forecast.options import ForecastOptions, coming_midnight
from planner.forecast.replications import COMPILING, Progress, replications, silent
from planner.forecast.results.forecast import ForecastResult
from planner.forecast.summary import summarise
from planner.forecast.tables import Tables
from planner.forecast.totals import Totals
from planner.forecast.window import Window
from planner.plan.problems import BadInput
from planner.plan.schedule import DAY
from planner.plan.schema import Plan
from planner.rules.review import Review, review


@dataclass
class Forecast:
    totals: Totals
    causes: Causes
    result: ForecastResult

    @property
    def review(self) -> Review:
        return self.totals.tables.review


@dataclass
class Simulator:
    """Forecasts plans over one stretch of time, and on the same random draws."""

    start: float
    days: float
    replications: int
    seed: int
    observed: Observed = field(default_factory=Observed)

    @classmethod
    def of(cls, options: ForecastOptions, observed: Observed) -> "Simulator":
        start = options.start or coming_midnight()
        return cls(start.timestamp(), options.days, options.replications, options.seed, observed)

    def tables(self, plan: Plan) -> Tables:
        return Tables(review(plan), Window(self.start, self.days * DAY, self.observed))

    def forecast(self, plan: Plan, progress: Progress = silent) -> Forecast:
        try:
            totals = Totals(self.tables(plan))
            for world in replications(totals.tables, self.seed, self.replications, progress):
                totals.add(world)
            causes = causes_of_waits(totals)
            return Forecast(totals, causes, summarise(totals, causes, self.seed))
        except MemoryError:  # The limits on a forecast's size cannot know how much this process may have.
            raise BadInput.because(
                "There is not enough memory for this forecast. Forecast fewer days, or smaller backfills."
            ) from None


def part_of(progress: Progress, done: float, size: float, title: str) -> Progress:
    """Progress for one step of a longer job."""

    def report(share: float, message: str) -> None:
        progress(done + size * share, COMPILING if message == COMPILING else title)

    return report
