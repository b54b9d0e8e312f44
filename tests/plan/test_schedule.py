import pytest

from planner.plan.schedule import ASSETS, UNKNOWN, cadence, check_schedule, most_ticks_within
from planner.wording import span

HOUR, DAY = 3600, 86400


@pytest.mark.parametrize(
    ("schedule", "seconds", "runs"),
    [
        ("@hourly", HOUR, 1),
        ("@hourly", HOUR + 1, 2),
        ("* * * * *", 4 * HOUR, 240),
        ("0,5 * * * *", 30 * 60, 2),
        ("0 9-17 * * *", DAY, 9),
        ("0 0 * * 1-5", 7 * DAY, 5),
        ("0 0 * * 0", 8 * DAY, 2),
        ("30m", 2 * HOUR, 4),
        ("@once", DAY, 1),
        (None, DAY, 1),
    ],
)
def test_overlapping_runs(schedule, seconds, runs):
    assert most_ticks_within(schedule, seconds) == runs


@pytest.mark.parametrize(
    ("written", "stored"), [("Asset", ASSETS), ("asset", ASSETS), ("DATASET", ASSETS), ("Unknown", UNKNOWN)]
)
def test_assets_and_unknown_timetables_are_schedules_without_ticks(written, stored):
    assert check_schedule(written, None) == stored
    assert cadence(stored) is None


def test_the_mean_gap_counts_days_without_ticks():
    assert cadence("0 6 * * 1-5").mean_gap == pytest.approx(1.4 * DAY, rel=0.03)


@pytest.mark.parametrize(
    ("seconds", "text"), [(0, "0s"), (0.5, "0.5s"), (750, "12m30s"), (3600, "1h"), (3661, "1h1m"), (86410, "1d")]
)
def test_spans(seconds, text):
    assert span(seconds) == text
