"""A DAG's time zone from its next run time. The REST API gives the server's zone for every DAG."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from croniter import croniter

from planner.plan.schedule import cron_of

# Offsets that are not whole hours have no neutral name, so each is stood for by a zone that has it.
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


def depends_on_zone(schedule: str | None) -> bool:
    cron = schedule and cron_of(schedule)
    return bool(cron) and str(cron).split()[1:5] != ["*"] * 4


@lru_cache(maxsize=4096)
def zone_by_next_run(schedule: str, next_run: str, server_zone: str) -> str | None:
    """A zone in which the schedule fires at that time: the server's, if it is one."""
    try:
        moment = datetime.fromisoformat(next_run).astimezone(UTC)
    except ValueError:
        return None
    cron = str(cron_of(schedule))
    for zone in (server_zone, "UTC", *WHOLE_HOURS, *ODD_ZONES):
        local = moment.astimezone(ZoneInfo(zone)).replace(tzinfo=None)
        if croniter(cron, local - timedelta(seconds=1)).get_next(datetime) == local:
            return zone
    return None
