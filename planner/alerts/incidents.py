"""Waits during an incident are left out when thresholds are set. This finds incidents that nobody marked."""

from typing import NamedTuple

import numpy as np

from planner.alerts.ages import Mask, Waits
from planner.alerts.model import LEAST_PAGE

# A day whose worst wait is over this many times that of any other day is taken for an incident.
OUTLIER = 3
MOST_UNMARKED = 10
HALF_A_DAY = 43200


class Period(NamedTuple):
    start: float
    end: float


class _Outlier(NamedTuple):
    times_the_usual: float
    period: Period


def touching(waits: Waits, periods: list[Period]) -> Mask:
    found = np.zeros(waits.count, bool)
    for period in periods:
        found |= (waits.end >= period.start) & (waits.begin <= period.end)
    return found


def unmarked_incidents(resources: list[Waits], marked: list[Period], most: int) -> list[Period]:
    """Days that stand far above all others, the worst first."""
    found: list[Period] = []
    while len(found) < min(most, MOST_UNMARKED):
        outliers = []
        for waits in resources:
            outlier = _worst_day(waits.only(waits.served & ~touching(waits, marked + found)))
            if outlier:
                outliers.append(outlier)
        if not outliers:
            break
        found.append(max(outliers).period)
    return found


def _worst_day(waits: Waits) -> _Outlier | None:
    """The day around the longest wait, if it stands out."""
    lengths = waits.lengths
    longest = lengths.max(initial=0)
    if longest <= LEAST_PAGE:
        return None
    same_day = abs(waits.begin - waits.begin[lengths.argmax()]) < HALF_A_DAY
    usual = max(lengths[~same_day].max(initial=0), LEAST_PAGE / OUTLIER)
    if longest / usual <= OUTLIER:
        return None
    unusual = waits.only(same_day & (lengths > usual))
    return _Outlier(longest / usual, Period(unusual.begin.min(), unusual.end.max()))
