"""An Edge task takes its pool_slots from one replica. Each plan is also checked on Celery, where it takes one slot."""

import pytest

from planner.limits.longest_waits import scheduled_waits
from planner.limits.usage import usage
from tests.helpers import dag, flagged, only, reviewed, task

EDGE, CELERY = "EdgeExecutor", "CeleryExecutor"


def on(executor, *dags, concurrency=8, replicas=1, **fields):
    workers = [{"name": "w", "queues": ["default", "other"], "concurrency": concurrency, "replicas": replicas}]
    return reviewed(*dags, executors=[executor], workers=workers, **fields)


@pytest.mark.parametrize(("executor", "connections"), [(EDGE, 4), (CELERY, 16)])
def test_workers_bound_a_dependencys_connections(executor, connections):
    users = dag("d", task("t", map_count=16, pool_slots=3, uses=["db"]))
    result = on(executor, users, replicas=2, dependencies=[{"name": "db", "max_concurrency": 4}])
    assert result.dependencies[0].connections == connections
    assert bool(flagged(result, "dependency-overload")) == (executor == CELERY)


def test_workers_fill_only_as_much_of_a_pool_as_they_have_slots():
    heavy = dag("d", task("t", pool="p", pool_slots=3))
    assert "only 6 can ever be in use" in only(on(EDGE, heavy, pools={"p": 20}), "stranded-capacity").message
    assert "pool p" not in [finding.subject for finding in on(CELERY, heavy, pools={"p": 20}).findings]


def deadlocks(executor, sensors, sensor_slots, work_slots, **fields):
    waiting = dag("d", task("t", sensor="poke", waits_for="e", map_count=sensors, pool_slots=sensor_slots))
    return bool(flagged(on(executor, waiting, dag("e", task("t", pool_slots=work_slots)), **fields), "wait-deadlock"))


@pytest.mark.parametrize(
    ("sensors", "sensor_slots", "work_slots", "fields", "expected"),
    [
        pytest.param(2, 4, 1, {"parallelism": 4}, True, id="the workers fill before a smaller parallelism"),
        pytest.param(5, 1, 4, {}, True, id="the free slots are too few for the awaited task"),
        pytest.param(4, 1, 4, {}, False, id="they are just enough"),
        pytest.param(4, 3, 3, {"replicas": 2}, True, id="the free slots are on different replicas"),
        pytest.param(3, 3, 2, {}, False, id="heavy sensors cannot take the last slots"),
    ],
)
def test_sensors_that_fill_the_workers(sensors, sensor_slots, work_slots, fields, expected):
    assert deadlocks(EDGE, sensors, sensor_slots, work_slots, **fields) == expected
    assert not deadlocks(CELERY, sensors, sensor_slots, work_slots, **fields)


@pytest.mark.parametrize(("executor", "delayed"), [(EDGE, ["e/heavy"]), (CELERY, [])])
def test_a_backfill_that_leaves_room_only_for_light_tasks(executor, delayed):
    scheduled = dag("e", task("heavy", pool_slots=4), task("light"), schedule="@daily")
    result = on(executor, dag("d", task("t")), scheduled, backfills=[{"dag_id": "d", "max_active_runs": 5}])
    assert flagged(result, "backfill-crowding") == delayed


@pytest.mark.parametrize(("executor", "overloaded"), [(EDGE, ["d/t"]), (CELERY, [])])
def test_slots_that_no_task_fits_in_do_no_work(executor, overloaded):
    """One task of 5 slots runs at a time on a worker of 8, and each hour brings 90 minutes of them."""
    hourly = dag("d", task("t", map_count=3, pool_slots=5, duration="30m"), schedule="@hourly")
    assert flagged(on(executor, hourly), "overloaded") == overloaded


@pytest.mark.parametrize(("executor", "seconds"), [(EDGE, 240), (CELERY, 120)])
def test_workers_set_the_pace_at_which_a_pool_drains(executor, seconds):
    result = on(executor, dag("d", task("t", map_count=12, pool="p", pool_slots=4, duration=60)), pools={"p": 16})
    (wait,) = scheduled_waits(result.load, usage(result.load).pools).values()
    assert wait.seconds == seconds


def test_queues_that_share_workers_are_not_promised_more_than_there_is():
    dags = [dag(queue, task("t", queue=queue, map_count=2, pool_slots=4)) for queue in ("default", "other")]
    assert [queue.share for queue in usage(on(EDGE, *dags, parallelism=4).load).queues] == [4, 4]


@pytest.mark.parametrize(("executor", "late"), [(EDGE, ["heavy/t"]), (CELERY, [])])
def test_the_busiest_time_is_the_one_with_most_slots_asked_for(executor, late):
    light = dag("light", task("t", map_count=8, duration="6m"), schedule="0 0 * * *")
    heavy = dag("heavy", task("t", map_count=4, pool_slots=8, duration="6m"), schedule="0 12 * * *")
    assert flagged(on(executor, light, heavy), "queued-timeout") == late
