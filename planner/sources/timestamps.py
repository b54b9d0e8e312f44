"""Columns of times, in the spellings that databases and spreadsheets give them. No zone means UTC."""

import re
from collections.abc import Callable, Iterable

import polars as pl

from planner.plan.problems import BadInput

USUAL = "%Y-%m-%dT%H:%M:%S%.f%#z"
DATES = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]
CLOCKS = [" %H:%M:%S%.f%#z", " %H:%M:%S%.f", " %H:%M%#z", " %H:%M", " %I:%M:%S%.f %p", " %I:%M %p"]
NUMERIC_DATE = r"(\d{1,2})[/-](\d{1,2})[/-]\d{4}"
EPOCH_RANGE = 1e9, 5e9


def day_comes_first(chunks: Iterable[str]) -> bool:
    """Settle what 01/02/2027 means from the file's other dates."""
    example = ""
    for chunk in chunks:
        for text, first, second in set(re.findall(rf"\b({NUMERIC_DATE}) ", chunk)):
            if max(int(first), int(second)) > 12:
                return int(first) > 12
            example = text if int(first) != int(second) else example
    if example:
        raise BadInput.because(f"A date such as {example} could be day or month first. Write dates as 2027-01-31.")
    return True


def to_seconds(texts: pl.Series, is_day_first: Callable[[], bool]) -> pl.Series:
    """Null where the text is null or cannot be read."""
    seconds = _parse(texts.str.replace(" ", "T", literal=True), USUAL)
    if seconds.null_count() == texts.null_count():
        return seconds
    plain = (
        texts.str.replace(r"(\d)T(\d)", "$1 $2")
        .str.replace(r"(:\d\d),(\d)", "$1.$2")
        .str.replace(r"\s*(UTC|GMT)$", "")
        .str.replace(r"\s+([+-]\d\d:?\d*)$", "$1")
        .str.replace_all(r"[,\s]+", " ")
    )
    number = plain.cast(pl.Float64, strict=False)
    for scale in (1, 1000):
        seconds = seconds.fill_null(
            (number / scale).set(~(number / scale).is_between(*EPOCH_RANGE).fill_null(False), None)
        )
    dates = DATES
    if plain.str.contains(f"^{NUMERIC_DATE} ").any():
        order = "%d/%m/%Y" if is_day_first() else "%m/%d/%Y"
        dates = [order, order.replace("/", "-")]
    has_full_year = plain.str.contains(r"^\d{4}|\d{4} ").fill_null(False)
    plain = plain.set(~has_full_year, None)
    for form in (date + clock for date in dates for clock in CLOCKS):
        if seconds.null_count() == texts.null_count():
            break
        seconds = seconds.fill_null(_parse(plain, form))
    return seconds


def _parse(texts: pl.Series, form: str) -> pl.Series:
    return texts.str.to_datetime(form, time_unit="us", time_zone="UTC", strict=False, cache=False).dt.epoch("us") / 1e6
