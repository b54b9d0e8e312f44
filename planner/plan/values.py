"""The kinds of value that a plan holds, and the spellings that each accepts."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from math import exp, log
from typing import Annotated, Any

import pytimeparse2
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
)

from planner.plan.intervals import Interval, split_months
from planner.plan.schedule import check_schedule
from planner.plan.zones import check_timezone

Z_95, WIDEST_SIGMA = 1.6449, 2
LARGEST_COUNT = 2**31 - 1
LONGEST_SECONDS = 3650 * 86400
NAME_PATTERN = r"^[^\x00-\x1f\x7f-\x9f]*$"
TEXT_PATTERN = r"^[^\x00]*$"
ID_PATTERN = r"^[^\x00-\x1f\x7f-\x9f/]*$"
ISO_DURATION = TypeAdapter(timedelta)
DATE_AND_TIME = TypeAdapter(datetime)
SECONDS_SCHEMA = {"type": ["number", "string"], "format": "seconds", "examples": ["5m"]}
SPREAD_SCHEMA = {
    "type": "object",
    "properties": {"median": SECONDS_SCHEMA, "p95": SECONDS_SCHEMA},
    "required": ["median", "p95"],
    "additionalProperties": False,
}


@lru_cache(maxsize=65536)
def _read_duration(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        if not text.upper().startswith("P"):
            return pytimeparse2.parse(text) if len(text) < 60 else None
    try:
        return ISO_DURATION.validate_python(text.upper()).total_seconds()
    except ValidationError:
        return None


def to_seconds(value: Any) -> float:
    seconds: Any = _read_duration(value.strip()) if isinstance(value, str) else value
    if type(seconds) not in (int, float):
        raise ValueError(f"{value!r:.60} is not a duration. Write seconds, or text such as 90s, 1h30m or PT5M.")
    if not 0 <= seconds <= LONGEST_SECONDS:
        raise ValueError(f"A duration must lie between 0 and 10 years, not {value!r:.60}.")
    return seconds


def to_signed_seconds(value: Any) -> float:
    if isinstance(value, str) and value.strip().startswith("-"):
        return -to_seconds(value.strip()[1:])
    if type(value) in (int, float) and value < 0:
        return -to_seconds(-value)
    return to_seconds(value)


def whole_if_possible(seconds: float) -> int | float:
    return int(seconds) if seconds == int(seconds) else seconds


@dataclass(frozen=True, slots=True)
class Duration:
    """How long a task runs. A fixed duration has both values equal."""

    median: float
    p95: float

    @property
    def sigma(self) -> float:
        """Durations are taken to be log-normal, with this spread."""
        return min(log(self.p95 / self.median) / Z_95, WIDEST_SIGMA) if self.p95 > self.median > 0 else 0

    @property
    def mean(self) -> float:
        return self.median if self.median == self.p95 else self.median * exp(self.sigma**2 / 2)

    def written(self) -> Any:
        median, p95 = whole_if_possible(self.median), whole_if_possible(self.p95)
        return median if median == p95 else {"median": median, "p95": p95}


@lru_cache(maxsize=65536, typed=True)
def _fixed_duration(value: str | float) -> Duration:
    return Duration(to_seconds(value), to_seconds(value))


def _task_duration(value: Any) -> Duration:
    if not isinstance(value, dict):
        return _fixed_duration(value if isinstance(value, str | int | float) else repr(value))
    if value.keys() != {"median", "p95"}:
        raise ValueError("A duration that varies takes the keys median and p95, both of them and no other.")
    duration = Duration(to_seconds(value["median"]), to_seconds(value["p95"]))
    if duration.p95 < duration.median:
        raise ValueError("p95 cannot be shorter than the median.")
    return duration


@lru_cache(maxsize=65536)
def _read_interval(text: str) -> Interval | None:
    if text.startswith("@") or ";" in text:
        return None
    months, rest = split_months(text)
    seconds = _read_duration(rest) if rest else 0
    return None if seconds is None else Interval(months, seconds)


def _schedule(value: str) -> str | None:
    value = " ".join(value.split())
    if value.lower() in ("", "none"):
        return None
    return check_schedule(value, _read_interval(value))


def _interval(value: str) -> str:
    interval = _read_interval(value.strip())
    if interval is None:
        raise ValueError(f"{value!r:.60} is not an interval. Write one such as 90m, 1d or 1mo.")
    return check_schedule(value, interval)


def _version(text: str) -> str:
    text = text.strip()
    if not re.fullmatch(r"[vV]?\d{1,3}(\.\d{1,3}([.+-]?[\w.+-]{0,40}))?", text, re.ASCII):
        raise ValueError(f"{text!r:.60} is not an Airflow version. Write it like 3.1 or 2.10.5.")
    return text.lstrip("vV")


def split_on_commas(value: Any) -> Any:
    """Read `a,b` as Celery reads its -q option: split, and not trimmed."""
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list):
        return value
    parts = []
    for item in items:
        if isinstance(item, str):
            parts += item.split(",")
        else:
            parts.append(item)
    return parts


def split_executors(value: Any) -> Any:
    names = split_on_commas(value)
    if not isinstance(names, list):
        return names
    return [name.strip() if isinstance(name, str) else name for name in names]


def split_and_trim(value: Any) -> Any:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _written_delays(delays: list[float]) -> Any:
    if len(delays) == 1:
        return whole_if_possible(delays[0])
    return [whole_if_possible(delay) for delay in delays]


def _in_utc(moment: datetime) -> datetime:
    if not 1970 <= moment.year <= 2200:
        raise ValueError("The year must lie between 1970 and 2200.")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _day_or_moment(value: Any) -> date:
    """A bare date stays one, because the DAG's time zone says when it begins and ends."""
    is_day = type(value) is date or (isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", value.strip()))
    try:
        moment = _in_utc(DATE_AND_TIME.validate_python(value.strip() if isinstance(value, str) else value))
    except ValidationError:
        raise ValueError(f"{value!r:.60} is not a date. Write 2027-03-01, or 2027-03-01T06:00Z.") from None
    return moment.date() if is_day else moment


def _written_date(value: date) -> str:
    return value.isoformat().replace("+00:00", "Z")


def _status(text: str) -> str:
    text = text.strip().lower()
    if not re.fullmatch(r"[1-5](\d\d|xx)", text, re.ASCII):
        raise ValueError(f"{text!r:.60} is not an HTTP status. Write one such as 429, or a class such as 5xx.")
    return text


Name = Annotated[str, StringConstraints(min_length=1, max_length=256, pattern=NAME_PATTERN)]
Id = Annotated[str, StringConstraints(min_length=1, max_length=250, pattern=ID_PATTERN)]
Count = Annotated[int, Field(ge=0, le=LARGEST_COUNT)]
PositiveCount = Annotated[int, Field(ge=1, le=LARGEST_COUNT)]
Seconds = Annotated[
    float, BeforeValidator(to_seconds), PlainSerializer(whole_if_possible), WithJsonSchema(SECONDS_SCHEMA)
]
SignedSeconds = Annotated[
    float,
    BeforeValidator(to_signed_seconds),
    PlainSerializer(whole_if_possible),
    WithJsonSchema({"anyOf": [{"type": "number"}, {"type": "string"}], "description": "Seconds, or text such as -1h."}),
]
TaskDuration = Annotated[
    Duration,
    PlainValidator(_task_duration),
    PlainSerializer(Duration.written),
    WithJsonSchema({"anyOf": [SECONDS_SCHEMA, SPREAD_SCHEMA]}),
]
Names = Annotated[list[Name], BeforeValidator(split_and_trim)]
Status = Annotated[str, AfterValidator(_status)]
Delays = Annotated[
    list[Seconds],
    Field(min_length=1, max_length=50),
    BeforeValidator(as_list),
    PlainSerializer(_written_delays),
    WithJsonSchema({"anyOf": [{"type": "array", "items": SECONDS_SCHEMA}, SECONDS_SCHEMA]}),
]
Moment = Annotated[datetime, AfterValidator(_in_utc)]
DayOrMoment = Annotated[
    date,
    PlainValidator(_day_or_moment),
    PlainSerializer(_written_date),
    WithJsonSchema({"type": "string", "examples": ["2027-03-01"]}),
]
IntervalText = Annotated[str, StringConstraints(max_length=500), AfterValidator(_interval)]
Schedule = Annotated[str, StringConstraints(max_length=2000), AfterValidator(_schedule)]
Timezone = Annotated[str, AfterValidator(check_timezone)]
Version = Annotated[str, AfterValidator(_version)]
