"""A DAG's time zone from its next run time. The REST API gives the server's zone for every DAG."""

from dataclasses import dataclass
from datetime import datetime, time, timedelta
from functools import lru_cache

from croniter import croniter

from planner.plan.schedule import DAY, crons_of, day_fields, times_of_day
from planner.plan.zones import QUARTER_HOUR, offset_name, zone_named

HOUR = 3600
# Offsets that are not whole hours are stood for by a zone that has them, where there is one.
ODD_ZONES = (
    "Asia/Kolkata",
    "Asia/Tehran",
    "Asia/Kabul",
    "Asia/Kathmandu",
    "Asia/Yangon",
    "Australia/Darwin",
    "Australia/Adelaide",
    "America/St_Johns",
)
# The nearest to UTC come first. These names have the opposite sign.
WHOLE_HOURS = [f"Etc/GMT{-hours:+}" for hours in sorted(range(-12, 15), key=abs) if hours]
OTHER_OFFSETS = [
    offset_name(seconds) for seconds in sorted(range(-12 * HOUR, 14 * HOUR, QUARTER_HOUR), key=abs) if seconds % HOUR
]


@dataclass(frozen=True)
class LikelyZone:
    name: str
    is_one_of_several: bool  # Others fit as well, and would give other run times.


def depends_on_zone(schedule: str) -> bool:
    """Whether its times differ between zones that are whole hours apart."""
    return any(cron.split()[1:5] != ["*"] * 4 for cron in crons_of(schedule))


def zone_by_next_run(schedule: str, next_run: datetime, start: datetime | None, server_zone: str) -> LikelyZone | None:
    """A zone in which the schedule fires at that time."""
    if start and _is_midnight(start, server_zone) and _fires_at(schedule, next_run, server_zone):
        return LikelyZone(server_zone, is_one_of_several=False)
    fitting = _zones_that_fit(schedule, next_run, server_zone)
    if not fitting:
        return None
    if not depends_on_zone(schedule):
        return LikelyZone(fitting[0], is_one_of_several=False)
    # A DAG takes its zone from its start date, which is nearly always a midnight.
    if start and not _fires_at(schedule, start, server_zone):
        for daylight_saving in (0, HOUR, -HOUR):
            for zone in fitting:
                if _is_midnight(start + timedelta(seconds=daylight_saving), zone):
                    return LikelyZone(zone, is_one_of_several=False)
    times_in_utc = {_times_in_utc(schedule, next_run, zone) for zone in fitting}
    return LikelyZone(fitting[0], is_one_of_several=len(times_in_utc) > 1)


@lru_cache(maxsize=4096)
def _zones_that_fit(schedule: str, next_run: datetime, server_zone: str) -> list[str]:
    """The likeliest comes first. Rarer offsets are tried only if no common one fits."""
    for zones in ((server_zone, "UTC", *WHOLE_HOURS), ODD_ZONES, OTHER_OFFSETS):
        if fitting := [zone for zone in zones if _fires_at(schedule, next_run, zone)]:
            return fitting
    return []


def _is_midnight(moment: datetime, zone: str) -> bool:
    return moment.astimezone(zone_named(zone)).time() == time()


@lru_cache(maxsize=4096)
def _fires_at(schedule: str, moment: datetime, zone: str) -> bool:
    local = moment.astimezone(zone_named(zone)).replace(tzinfo=None)
    midnight = datetime.combine(local, time())
    for cron in crons_of(schedule):
        if (local - midnight).total_seconds() in times_of_day(cron):
            days = croniter(f"0 0 {day_fields(cron)}", midnight - timedelta(seconds=1))
            if days.get_next(datetime) == midnight:
                return True
    return False


def _times_in_utc(schedule: str, moment: datetime, zone: str) -> frozenset[float]:
    offset = moment.astimezone(zone_named(zone)).utcoffset() or timedelta()
    return frozenset((seconds - offset.total_seconds()) % DAY for seconds in times_of_day(*crons_of(schedule)))
