"""The step between the runs of an interval schedule: a fixed time, or calendar months."""

import re
from calendar import monthrange
from dataclasses import dataclass
from datetime import datetime, timedelta

import pytimeparse2

from planner.wording import exact_span

DAY = 86400
MEAN_MONTH = 365.2425 * DAY / 12
IN_WORDS = re.compile(
    r"(?:(?P<years>\d{1,4}) ?(?:years?|yrs?|ys?)(?![a-z])[, ]*)?"
    r"(?:(?P<months>\d{1,4}) ?(?:months?|mths?|mos?)(?![a-z])[, ]*)?(?P<rest>.*)",
    re.ASCII | re.IGNORECASE,
)
IN_ISO_8601 = re.compile(r"P(?:(?P<years>\d{1,4})Y)?(?:(?P<months>\d{1,4})M)?(?P<rest>.*)", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class Interval:
    """As in Airflow, steps are taken in UTC, and a day that a month lacks becomes its last."""

    months: int
    seconds: float

    @property
    def mean_seconds(self) -> float:
        return self.months * MEAN_MONTH + self.seconds

    def after(self, moment: datetime) -> datetime:
        return months_later(moment, self.months) + timedelta(seconds=self.seconds)

    def before(self, moment: datetime) -> datetime:
        return months_later(moment, -self.months) - timedelta(seconds=self.seconds)

    def __str__(self) -> str:
        years, months = divmod(self.months, 12)
        text = ""
        if years:
            text += f"{years}y"
        if months:
            text += f"{months}mo"
        if self.seconds or not text:
            text += exact_span(self.seconds)
        return text


def months_later(moment: datetime, months: int) -> datetime:
    year, months_into_year = divmod(moment.year * 12 + moment.month - 1 + months, 12)
    month = months_into_year + 1
    return moment.replace(year=year, month=month, day=min(moment.day, monthrange(year, month)[1]))


def split_months(text: str) -> tuple[int, str]:
    """The calendar months with which a duration begins, and the rest of it."""
    in_iso = IN_ISO_8601.fullmatch(text)
    found = in_iso or IN_WORDS.fullmatch(text)
    if found is None:
        return 0, text
    months = int(found["years"] or 0) * 12 + int(found["months"] or 0)
    if in_iso and found["rest"]:
        return months, "P" + found["rest"]
    return months, found["rest"]


def interval_of(stored: str) -> Interval:
    months, rest = split_months(stored)
    return Interval(months, float(pytimeparse2.parse(rest or "0s")))
