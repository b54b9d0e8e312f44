import pytest

from planner.limits.busy_times import BusyTimes
from tests.helpers import dag, reviewed, task


@pytest.mark.parametrize(
    ("waiting", "awaited", "spans"),
    [
        pytest.param("0 6 * * *", "0 1,7,20 * * *", ((360, 431),), id="the nearest run is later"),
        pytest.param("0 6 * * *", "0 5,12 * * *", ((360, 371),), id="the nearest run has ended"),
        pytest.param("30 23 * * *", "0 1,12 * * *", ((0, 71), (1410, 1440)), id="the nearest run is tomorrow's"),
        pytest.param("10 0 * * *", "0 12,23 * * *", ((10, 21),), id="the nearest run was yesterday's"),
    ],
)
def test_a_sensors_run_stays_open_until_the_nearest_awaited_run_ends(waiting, awaited, spans):
    result = reviewed(
        dag("waiting", task("t", duration="1m"), schedule=waiting),
        dag("awaited", task("t", duration="10m"), schedule=awaited),
    )
    sensor, work = result.deployment.dags
    busy_times = BusyTimes(result.load)
    busy_times.wait_for(sensor, [work])
    assert busy_times.spans(sensor) == spans
