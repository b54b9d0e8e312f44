"""Time zones. A plan holds one as a name in the tz database, or as a fixed offset such as +05:30."""

import re
from datetime import timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

from planner.wording import near_match

OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-])([01]?\d|2[0-3])(?::?([0-5]\d))?", re.ASCII | re.IGNORECASE)
# How Pendulum prints its zones, and so how Airflow's API gives them.
PRINTED_NAME = re.compile(r"Timezone\('(.*)'\)")
PRINTED_OFFSET = re.compile(r"FixedTimezone\((-?\d{1,5})\b.*\)", re.ASCII)
QUARTER_HOUR = 900
DAY = 86400


@lru_cache(maxsize=1)
def _names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()} | {"z": "UTC"}


def check_timezone(text: str) -> str:
    """Return the zone as it is stored."""
    name = text.strip()
    if name == "UTC":  # Listing the zones is slow, and most plans need no other.
        return name
    if printed := PRINTED_NAME.fullmatch(name):
        name = printed[1]
    if name.lower() in _names():
        return _names()[name.lower()]
    seconds = _offset_in(name)
    if seconds is not None and abs(seconds) < DAY and seconds % 60 == 0:
        return offset_name(seconds)
    near = near_match(name, _names().values()) or "Europe/Berlin"
    raise ValueError(f'{text!r:.60} is not a time zone. Use a name such as {near}, or an offset such as "+05:30".')


def _offset_in(text: str) -> int | None:
    if printed := PRINTED_OFFSET.fullmatch(text):
        return int(printed[1])
    # Serialized DAGs hold seconds. Other bare numbers are refused: YAML can read +10:00 as 600.
    if re.fullmatch(r"0|-?[1-9]\d{2,4}", text, re.ASCII):
        return int(text) if int(text) % QUARTER_HOUR == 0 else None
    written = OFFSET.fullmatch(text)
    if written is None:
        return None
    seconds = int(written[2]) * 3600 + int(written[3] or 0) * 60
    return -seconds if written[1] == "-" else seconds


def offset_name(seconds: int) -> str:
    if seconds == 0:
        return "UTC"
    hours, minutes = divmod(abs(seconds) // 60, 60)
    sign = "-" if seconds < 0 else "+"
    return f"{sign}{hours:02}:{minutes:02}"


def is_offset(stored: str) -> bool:
    return stored.startswith(("+", "-"))


def zone_named(stored: str) -> tzinfo:
    if is_offset(stored):
        return timezone(timedelta(seconds=_offset_in(stored) or 0))
    return ZoneInfo(stored)
