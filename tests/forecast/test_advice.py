"""Advice lets blocked tasks in, blames the right limit, and does not take away what it asks for."""

import pytest

from planner.forecast.changes import changed
from planner.forecast.results.forecast import wait_key
from planner.plan.read import validate
from tests.forecast.test_questions import SIMULATOR, advice
from tests.forecast.test_simulation import ONCE, minutes, plan_of
from tests.helpers import dag, document

EDGE = {"executors": ["EdgeExecutor"], "workers": [{"name": "edge", "concurrency": 2}]}
STOPPED = {"workers": [{"name": "w", "replicas": 0}]}
BLOCKS = {
    "Raise pool p from 6 to 7": ({"pool": "p", "pool_slots": 7}, {}, {}),
    "Raise pool p from 6 to 40": ({"pool": "p", "pool_slots": 40}, {}, {}),
    "Raise pool shut from 0 to 2": ({"pool": "shut", "pool_slots": 2}, {}, {}),
    "Create pool gone with 1 slot": ({"pool": "gone"}, {}, {}),
    "Raise the concurrency of workers edge from 2 to 3": ({"pool_slots": 3}, {}, EDGE),
    "Give workers w a replica": ({}, {}, STOPPED),
    "Start a worker on queue gpu": ({"queue": "gpu"}, {}, {}),
    "Run a triggerer": ({"sensor": "deferred"}, {}, {"triggerers": 0}),
    "Raise schedulers from 0 to 1": ({}, {}, {"schedulers": 0}),
    "Raise max_active_runs of d from 0 to 1": ({}, {"max_active_runs": 0}, {}),
    "Raise max_active_tasks of d from 0 to 1": ({}, {"max_active_tasks": 0}, {}),
    "Raise max_active_tis_per_dag of d/t from 0 to 1": ({"max_active_tis_per_dag": 0}, {}, {}),
    "Raise pool p from 6 to 7, and raise the concurrency of workers edge from 2 to 7": (
        {"pool": "p", "pool_slots": 7},
        {},
        EDGE,
    ),
}


@pytest.mark.parametrize("goal", [{}, {"wait_goal": 60}])
@pytest.mark.parametrize("change", BLOCKS)
def test_advice_offers_the_least_that_lets_a_blocked_task_run(change, goal):
    task_fields, dag_fields, settings = BLOCKS[change]
    blocked = dag("d", minutes("t", 5, **task_fields), deadline="1h", **ONCE, **dag_fields)
    plan = plan_of(blocked, pools={"p": 6, "shut": 0}, **settings)
    answer = advice(plan, **goal)
    best = answer.suggestions[0]
    assert (answer.goal_met, best.change, best.meets_goal) == (False, change, True)
    assert answer.summary.startswith(change)
    assert SIMULATOR.forecast(changed(plan, best.changes)).result.ok


def test_a_blocked_task_outside_the_goal_is_named_and_offered_its_slot():
    dags = (
        dag("kept", minutes("t", 5), deadline="1h", **ONCE),
        dag("d", minutes("t", 5, pool="p", pool_slots=3), **ONCE),
    )
    answer = advice(plan_of(*dags, pools={"p": 2}))
    assert answer.goal_met
    assert "Apart from that, 1 task can never run" in answer.summary
    assert [step.change for step in answer.suggestions] == ["Raise pool p from 2 to 3"]


def test_a_wait_goal_is_not_met_by_work_that_is_failed_before_it_has_passed():
    answer = advice(plan_of(dag("d", minutes("t", 5, queue="gpu"), **ONCE)), wait_goal=7200, resource="gpu")
    assert (answer.goal_met, answer.suggestions[0].change) == (False, "Start a worker on queue gpu")


def test_what_a_suggestion_needs_is_not_offered_for_shrinking():
    fan = dag("d", minutes("t", 10, pool="p", map_count=12), max_active_tasks=3, deadline="25m", **ONCE)
    plan = plan_of(fan, pools={"p": 20}, workers=[{"name": "w", "concurrency": 2, "replicas": 5}])
    answer = advice(plan)
    assert [step.change for step in answer.suggestions] == ["Raise max_active_tasks of d from 3 to 6"]
    assert [step.change for step in answer.could_shrink] == [
        "Shrink pool p from 20 to 6",
        "Shrink workers w from 5 replicas to 3",
    ]


def test_runs_that_are_held_back_are_blamed_on_max_active_runs():
    together = dag("d", minutes("t", 20), max_active_runs=1, deadline="30m", triggered_at=["2027-01-04T01:00:00Z"] * 2)
    answer = advice(plan_of(together))
    assert answer.suggestions[0].change == "Raise max_active_runs of d from 1 to 2"
    assert {entry.why for entry in answer.no_help} == {"It changes nothing. The bottleneck is max_active_runs of d."}


def test_a_task_that_is_longer_than_its_deadline_is_not_blamed_on_the_scheduler():
    answer = advice(plan_of(dag("d", minutes("t", 90), deadline="1h", **ONCE)))
    assert {entry.why for entry in answer.no_help} == {
        "It changes nothing. The bottleneck is the run time of the tasks themselves."
    }


def test_advice_offers_a_token_that_outlasts_the_queue():
    pair = dag("d", minutes("t", 8, map_count=2), deadline="1h", **ONCE)
    plan = plan_of(pair, workers=[{"name": "w", "concurrency": 1}], version="3.1", task_token_lifetime="5m")
    meeting = [step.change for step in advice(plan).suggestions if step.meets_goal]
    assert "Raise task_token_lifetime from 5m to 10m" in meeting


def test_a_pool_with_policies_is_raised_where_they_give_it_most():
    policies = [{"recurrence": "0 20 * * *", "slots": 2}, {"recurrence": "0 8 * * *", "slots": 1}]
    heavy = dag("d", minutes("t", 5, pool="p", pool_slots=4), deadline="1h", **ONCE)
    plan = validate(document(heavy) | {"pools": [{"name": "p", "slots": 2, "policies": policies}]})
    best = advice(plan).suggestions[0]
    assert (best.change, best.meets_goal) == ("Raise pool p from 2 to 4", True)
    assert [policy.slots for policy in changed(plan, best.changes).pools[0].policies] == [4, 1]


def test_the_rate_of_pods_is_blamed_and_raised():
    wide = dag("d", minutes("t", 1, map_count=100), deadline="5m", max_active_tasks=100, **ONCE)
    plan = plan_of(wide, executors=["KubernetesExecutor"], parallelism=100, scheduler_delay=5, workers=[])
    best = advice(plan).suggestions[0]
    assert (best.changes[0].field, best.meets_goal) == ("worker_pods_creation_batch_size", True)
    causes = SIMULATOR.forecast(plan).causes[wait_key("queued", "default")]
    assert next(iter(causes)).title == "the rate at which pods are made"


def test_more_triggerers_are_offered_when_they_are_full():
    sensors = dag("d", minutes("t", 1, sensor="deferred", waits_for="up", map_count=2), deadline="1h", **ONCE)
    up = dag("up", minutes("first", 1), minutes("then", 1, upstream=["first"], sensor="deferred"), **ONCE)
    best = advice(plan_of(sensors, up, triggerer_capacity=2)).suggestions[0]
    assert (best.change, best.meets_goal) == ("Raise triggerers from 1 to 2", True)
