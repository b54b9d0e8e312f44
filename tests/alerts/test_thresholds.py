import pytest

from planner.alerts.thresholds import suggest
from planner.limits.usage import usage
from tests.helpers import dag, reviewed, task


def suggestions(*dags, **fields):
    result = reviewed(*dags, **fields)
    load = result.load
    return suggest(result, usage(load))


def alert(resource, *dags, **fields):
    return next(found for found in suggestions(*dags, **fields).alerts if found.resource == resource)


def minutes(found):
    return found.normal_wait_s / 60, found.warn_after_s / 60, found.page_after_s / 60


def test_twelve_tasks_in_a_pool_of_four():
    found = alert("p", dag("d", *(task(f"t{n}", pool="p", duration="5m") for n in range(12))), pools={"p": 4})
    assert minutes(found) == (10, 12.5, 20)
    assert (found.state, found.basis, found.assumed_durations) == ("scheduled", "configuration", False)
    assert "2 waves × 5m = 10m" in found.reason


def test_assumed_durations_are_owned_up_to():
    found = alert("p", dag("d", task("t", pool="p", map_count=12)), pools={"p": 4})
    assert minutes(found) == (10, 12.5, 20)
    assert found.assumed_durations
    assert "assumed" in found.reason


def test_a_chain_never_waits_for_itself():
    chain = [task("t0", pool="p"), *(task(f"t{n}", f"t{n - 1}", pool="p") for n in range(1, 12))]
    assert minutes(alert("p", dag("d", *chain), pools={"p": 1})) == (0, 2, 5)


@pytest.mark.parametrize(
    ("in_task", "in_dag", "settings", "normal"),
    [
        ({"pool_slots": 3}, {}, {}, 11),
        ({"duration": {"median": "1m", "p95": "3m"}}, {}, {}, 6),
        ({}, {"max_active_tasks": 2}, {}, 5),
        ({"max_active_tis_per_dag": 1}, {}, {}, 11),
        ({}, {}, {"parallelism": 3}, 3),
        ({}, {}, {"workers": [{"name": "w", "concurrency": 2}]}, 4),
    ],
)
def test_a_wait_in_scheduled_counts_whichever_limit_binds(in_task, in_dag, settings, normal):
    mapped = dag("d", task("t", **{"pool": "p", "map_count": 12, "duration": "1m"} | in_task), **in_dag)
    assert minutes(alert("p", mapped, pools={"p": 4}, **settings))[0] == normal


def test_a_throttled_pool_does_not_blunt_the_others():
    dags = dag("a", task("t", pool="p", map_count=500), max_active_tasks=500), dag("b", task("t"))
    assert minutes(alert("default_pool", *dags, pools={"p": 2})) == (0, 2, 5)


def test_a_queue_waits_only_for_what_the_pools_admit_and_for_start_up():
    workers = [{"name": "w", "concurrency": 2, "replicas": 0, "max_replicas": 1, "startup": "1m"}]
    mapped = dag("d", task("t", pool="p", map_count=99, duration="2m"))
    assert minutes(alert("default", mapped, pools={"p": 4}, workers=workers)) == (3, 3.75, 6)


@pytest.mark.parametrize(("duration", "problem"), [("6m", False), ("1h", True)])
def test_queued_thresholds_fire_before_the_timeout(duration, problem):
    workers = [{"name": "w", "concurrency": 1}]
    found = alert("default", dag("d", task("t", map_count=2, duration=duration)), workers=workers)
    assert found.warn_after_s < found.page_after_s + found.for_s < 600
    assert found.capacity_problem == problem == ("capacity problem" in found.reason)


def test_a_short_timeout_overrides_the_minimums():
    assert alert("default", dag("d", task("t")), task_queued_timeout=60).page_after_s < 60


def test_what_can_never_run_gets_no_threshold():
    found = suggestions(dag("d", task("a", queue="reports"), task("b", pool="nope")))
    assert {item.resource for item in found.unwatched} == {"reports", "nope"}
    assert {item.resource for item in found.alerts} == {"default", "default_pool"}


def test_a_long_task_counts_in_full_wherever_it_stands():
    first = dag("a", task("prep", pool="p", duration=10), task("long", "prep", pool="p", duration="4h"))
    assert alert("p", first, dag("b", task("s", pool="p", duration=10)), pools={"p": 1}).normal_wait_s == 4 * 3600


def test_one_long_task_takes_only_its_own_slot():
    tasks = task("long", pool="p", duration="3h"), task("short", pool="p", map_count=100, duration="1m")
    assert minutes(alert("p", dag("d", *tasks, max_active_tasks=200), pools={"p": 4}))[0] == 33


def test_a_queue_waits_for_the_tasks_of_queues_that_share_its_workers():
    both = dag("d", task("s", queue="a", map_count=2, duration="3h"), task("t", queue="b", duration=5))
    workers = [{"name": "w", "queues": ["a", "b"], "concurrency": 2}]
    assert [alert(queue, both, workers=workers).normal_wait_s for queue in "ab"] == [5, 3 * 3600]


def test_edge_workers_take_whole_tasks():
    heavy = dag("d", task("t", pool_slots=3, map_count=4, duration="1m"))
    found = alert("default", heavy, workers=[{"name": "w", "concurrency": 4}], executors=["EdgeExecutor"])
    assert "4 tasks can arrive together, and 1 at a time" in found.reason


@pytest.mark.parametrize("startup", [0, "90s"])
@pytest.mark.parametrize(("deadline", "blamed"), [("40m", {"p"}), ("61m", {"p"}), ("4h", set()), ("8m", set())])
def test_only_what_causes_the_wait_is_a_capacity_problem(deadline, blamed, startup):
    # Six waves of 10 minutes. No capacity would meet a deadline of 8.
    tight = dag("d", task("t", pool="p", map_count=12, duration="10m"), deadline=deadline)
    workers = [{"name": "w", "concurrency": 50, "replicas": 0, "max_replicas": 1, "startup": startup}]
    found = suggestions(tight, pools={"p": 2}, workers=workers).alerts
    assert {own.resource for own in found if own.capacity_problem} == blamed
    assert all(own.page_after_s >= 300 for own in found if own.state == "queued")


@pytest.mark.parametrize(
    ("width", "backfills", "fix"),
    [
        (1, [{"dag_id": "d", "max_active_runs": 10**9}], "lower the backfill's"),
        (50_000, [], "less work"),
    ],
)
def test_an_endless_backlog_is_a_capacity_problem_and_pages_within_a_week(width, backfills, fix):
    work = dag("d", task("t", pool="p", duration="10m", map_count=width), schedule="@daily")
    found = suggestions(work, pools={"p": 3}, backfills=backfills, version="3.1")
    (alert,) = [alert for alert in found.alerts if alert.resource == "p"]
    week = 7 * 86400
    assert (alert.warn_after_s, alert.page_after_s, alert.normal_wait_s) == (0.8 * week, week, week)
    assert (alert.no_progress_after_s, alert.capacity_problem) == (1200, True)
    assert "more than 7d" in alert.reason
    assert fix in alert.reason
