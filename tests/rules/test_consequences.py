import pytest

from tests.helpers import dag, flagged, only, reviewed, task, verdicts

PARENTS = task("stuck", pool="nope"), task("fails", queue="nobody"), task("fine")
PARENTS += task("upstream_failed", "fails"), task("skipped", "fails", trigger_rule="all_skipped")


@pytest.mark.parametrize(
    ("rule", "parents", "runs"),
    [
        ("all_success", "fails fine", False),
        ("all_done", "stuck fine", False),
        ("all_done", "fails upstream_failed skipped", True),
        ("all_failed", "fails upstream_failed", True),
        ("all_failed", "fails stuck", False),
        ("one_success", "stuck fine", True),
        ("one_success", "stuck fails", False),
        ("one_failed", "upstream_failed", True),
        ("one_failed", "stuck", False),
        ("one_failed", "stuck fine", True),
        ("one_done", "fails", True),
        ("one_done", "upstream_failed", False),
        ("none_failed", "skipped", True),
        ("none_failed", "fails fine", False),
        ("none_failed_min_one_success", "skipped", False),
        ("none_failed_min_one_success", "skipped fine", True),
        ("none_skipped", "fails", True),
        ("none_skipped", "skipped", False),
        ("all_done_min_one_success", "fails fine", True),
        ("all_done_min_one_success", "fails", False),
        ("always", "stuck", True),
    ],
)
def test_trigger_rules(rule, parents, runs):
    result = reviewed(dag("d", task("child", *parents.split(), trigger_rule=rule), *PARENTS))
    assert (verdicts(result)["d/child"] != "blocked") == runs


@pytest.mark.parametrize("rule", ["one_failed", "all_failed", "all_skipped"])
def test_a_faulty_task_that_its_trigger_rule_skips_holds_nothing_up(rule):
    handler = task("b", "a", trigger_rule=rule, pool="nope")
    result = reviewed(dag("d", task("a"), handler, task("c", "b", trigger_rule="all_done"), task("e", "b")))
    assert verdicts(result) == {"d/a": "ok", "d/b": "blocked", "d/c": "ok", "d/e": "blocked"}
    assert "are skipped" in only(result, "blocked-upstream").consequence


def test_a_skipped_task_with_no_worker_holds_no_slots():
    assert not held(dag("d", task("a"), task("b", "a", trigger_rule="one_failed", queue="x", pool="p", pool_slots=4)))


def test_a_faulty_handler_of_a_sure_failure_is_reached():
    handler = task("b", "a", "fails", trigger_rule="one_failed", pool="nope")
    result = reviewed(dag("d", task("a"), task("fails", queue="x"), handler, task("c", "b", trigger_rule="all_done")))
    assert verdicts(result)["d/c"] == "blocked"


def test_a_child_that_runs_only_if_a_failure_ends_a_stuck_task_is_blocked():
    result = reviewed(dag("d", task("a"), task("b", "a", pool="nope"), task("c", "a", "b", trigger_rule="all_done")))
    assert verdicts(result)["d/c"] == "blocked"


def stuck(*upstream, **fields):
    return task("s", *upstream, **{"pool": "nope", "map_count": 2, "priority_weight": 9} | fields)


def narrow(*tasks):
    return dag("d", *tasks, max_active_tasks=2, max_active_runs=1, dagrun_timeout="1h")


def test_hidden_tasks_and_those_that_wait_on_them_are_at_risk():
    result = reviewed(narrow(stuck(), task("t"), task("u", "t", empty=True)), dag("e", task("w", waits_for="d/t")))
    assert flagged(result, "hidden-by-stuck-task") == ["d/t", "d/u", "e/w"]
    assert verdicts(result) == {"d/s": "blocked", "d/t": "at-risk", "d/u": "at-risk", "e/w": "at-risk"}


@pytest.mark.parametrize(
    ("tasks", "settings", "hidden"),
    [
        ([stuck(), task("t")], {"version": "3.2"}, ["d/t"]),
        ([stuck(), task("t")], {"version": "3.1"}, []),
        ([stuck(), task("t")], {"max_tis_per_query": 2}, []),
        ([stuck(), task("t")], {"pools": {"nope": 0}}, []),
        ([stuck(pool_slots=2), task("t")], {"pools": {"nope": 1}}, ["d/t"]),
        ([stuck(), task("t", priority_weight=10)], {}, []),
        ([stuck(), task("t", empty=True)], {}, []),
        ([task("a"), stuck("a"), task("t", "a"), task("early")], {}, ["d/t"]),
        ([task("a"), stuck("a", trigger_rule="one_failed"), task("t", "a")], {}, []),
        ([task("a"), stuck("a"), task("t", "a", trigger_rule="one_failed")], {}, []),
    ],
)
def test_stuck_instances_hide_only_what_they_are_ranked_ahead_of(tasks, settings, hidden):
    assert flagged(reviewed(narrow(*tasks), **settings), "hidden-by-stuck-task") == hidden


def test_a_stranded_task_points_to_the_root_cause_and_takes_its_severity():
    result = reviewed(dag("d", task("a", pool="shut"), task("b", "a"), task("c", "b")), pools={"shut": 0})
    finding = only(result, "blocked-upstream")
    assert (finding.cause.rule, finding.severity) == ("closed-limit", "warning")
    assert finding.message.startswith("d/b and d/c depend on d/a")


def test_a_stuck_task_stops_its_dag_and_says_when():
    stuck = dag("d", task("a"), task("b", pool="nope"), schedule="@hourly", max_active_runs=3)
    finding = only(reviewed(stuck), "run-slots-exhausted")
    assert [task.name for task in finding.tasks] == ["d/a"]
    assert "after 3 runs" in finding.message
    assert "about 3h" in finding.message


@pytest.mark.parametrize(
    "ends",
    [
        dag("d", task("a"), task("b", pool="nope"), dagrun_timeout="1h"),
        dag("d", task("a"), task("b", queue="nobody")),
        dag("d", task("a"), task("b", pool="nope"), schedule="@once"),
        dag("d", task("a"), task("b", queue="nobody"), task("c", "b", pool="nope")),
    ],
)
def test_runs_that_end_exhaust_nothing(ends):
    assert not flagged(reviewed(ends), "run-slots-exhausted")


def held(stuck, victim_slots=1, pool=4, **settings):
    result = reviewed(stuck, dag("other", task("t", pool="p", pool_slots=victim_slots)), pools={"p": pool}, **settings)
    return "other/t" in flagged(result, "held-by-stuck-task")


def unserved(task_id="s", **fields):
    return task(task_id, queue="nobody", **{"pool": "p"} | fields)


def test_a_stuck_task_crowds_out_only_what_no_longer_fits():
    assert held(dag("d", unserved(pool_slots=3)), victim_slots=2)
    assert not held(dag("d", unserved(pool_slots=3)), victim_slots=1)
    assert not held(dag("d", unserved(pool_slots=3), unserved("s2", pool_slots=2)), victim_slots=1)


def test_stuck_tasks_pile_up_only_as_fast_as_the_schedule_brings_them():
    assert held(dag("d", unserved(), schedule="*/5 * * * *"))
    assert not held(dag("d", unserved(), schedule="*/5 * * * *", max_active_runs=3))
    assert not held(dag("d", unserved(), schedule="@daily"))
    assert not held(dag("d", unserved(map_count=9), paused=True))


def test_a_task_that_is_never_queued_holds_nothing():
    assert not held(dag("d", unserved(pool_slots=5)))


def test_stuck_tasks_can_fill_parallelism():
    wide = dag("d", unserved(pool="default_pool", map_count=40), max_active_tasks=40)
    assert held(wide)
    assert not held(wide, schedulers=2)


def test_a_task_that_precedes_the_stuck_one_is_not_held_by_it():
    chain = dag("d", task("first", pool="p"), unserved() | {"upstream": ["first"]})
    assert not flagged(reviewed(chain, pools={"p": 1}), "held-by-stuck-task")


def test_a_stuck_task_can_take_the_last_place_in_its_dag():
    full = dag("d", unserved(pool="default_pool"), task("t"), max_active_tasks=1)
    assert flagged(reviewed(full), "held-by-stuck-task") == ["d/t"]
