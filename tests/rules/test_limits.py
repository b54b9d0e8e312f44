from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from planner.limits import order
from planner.limits.usage import usage
from tests.helpers import ceiling, dag, reviewed, task

ROOMY = {"parallelism": 999, "workers": [{"name": "w", "concurrency": 999}], "pools": {"default_pool": -1, "p": 7}}


@pytest.mark.parametrize(
    ("in_task", "settings", "expected"),
    [
        ({}, {}, (2, "max_active_runs")),
        ({"map_count": 99}, {}, (32, "max_active_tasks")),
        ({"map_count": 99}, {"version": "2.11"}, (16, "max_active_tasks")),
        ({"map_count": 99}, {"backfills": [{"dag_id": "d"}]}, (192, "max_active_tasks")),
        ({}, {"backfills": [{"dag_id": "d", "runs": 3}]}, (5, "max_active_runs with backfill")),
        ({"map_count": 99, "pool": "p", "pool_slots": 2}, {}, (3, "pool p")),
        ({"map_count": 99, "max_active_tis_per_dag": 3}, {}, (3, "max_active_tis_per_dag")),
        ({"map_count": 99, "max_active_tis_per_dagrun": 3}, {}, (6, "max_active_tis_per_dagrun")),
        ({"map_count": 99}, {"parallelism": 5, "schedulers": 2}, (10, "parallelism")),
        ({}, {"executors": ["SequentialExecutor"], "version": "2.10"}, (1, "SequentialExecutor")),
        ({}, {"executors": ["SequentialExecutor"], "version": "3.1"}, (2, "max_active_runs")),
        (
            {"map_count": 99},
            {"workers": [{"name": "a", "concurrency": 2, "max_replicas": 3}, {"name": "b", "concurrency": 1}]},
            (7, "workers on queue default"),
        ),
        (
            {"map_count": 99, "pool_slots": 3},
            {"executors": ["EdgeExecutor"], "workers": [{"name": "a", "replicas": 2}]},
            (4, "workers on Edge queue default"),
        ),
        ({"empty": True, "pool": "nope"}, {}, (2, "max_active_runs")),
        ({"pool": "p", "pool_slots": 8}, {}, (0, "pool p")),
    ],
)
def test_the_ceiling_and_the_limit_that_binds(in_task, settings, expected):
    assert ceiling(reviewed(dag("d", task("t", **in_task), max_active_runs=2), **ROOMY | settings), "d/t") == expected


def demand(*tasks, **fields):
    return usage(reviewed(dag("d", *tasks, **fields)).load).pools[0].demand


def test_peak_demand_follows_task_order_and_dag_limits():
    assert demand(task("a"), task("b", "a", pool_slots=2), task("c", "b")) == 2
    assert demand(task("a"), task("b", "a", pool_slots=2), task("c", "a")) == 3
    assert demand(task("a"), task("b"), task("c", "a", "b", trigger_rule="one_success", pool_slots=2)) >= 3
    assert demand(task("a", map_count=50), max_active_tasks=5) == 5
    assert demand(task("a", duration="150m"), schedule="@hourly") == 3
    assert demand(task("a"), paused=True) == 0


def test_a_group_on_two_queues_is_counted_once():
    tasks = task("a", queue="a", map_count=12), task("b", queue="b", map_count=4)
    result = reviewed(dag("d", *tasks), workers=[{"name": "w", "queues": ["a", "b", "a"], "concurrency": 8}])
    assert [queue.share for queue in usage(result.load).queues] == [6, 2]


@st.composite
def weighted_dags(draw):
    size = draw(st.integers(1, 9))
    parents = [draw(st.sets(st.integers(0, index - 1), max_size=3)) if index else () for index in range(size)]
    weights = draw(st.lists(st.integers(0, 5), min_size=size, max_size=size))
    return [task(str(index), *map(str, own)) for index, own in enumerate(parents)], weights


@given(weighted_dags())
def test_the_heaviest_overlap_matches_brute_force(drawn):
    nodes = reviewed(dag("d", *drawn[0])).deployment.tasks
    weights = {node: weight for node, weight in zip(nodes, drawn[1], strict=True) if weight}
    ordered = {node: order.relatives(node) for node in weights}
    overlapping = [
        list(group)
        for size in range(len(weights) + 1)
        for group in combinations(weights, size)
        if all(b not in ordered[a] for a, b in combinations(group, 2))
    ]
    heaviest = max(sum(map(weights.get, group)) for group in overlapping)
    found = order.ExactOrder(nodes).heaviest_overlap(weights)
    assert found in overlapping
    assert sum(map(weights.get, found)) == heaviest
    assert sum(map(weights.get, order.Chains(nodes).heaviest_overlap(weights))) >= heaviest


def test_stages_of_a_very_large_dag_do_not_add_up():
    first = [task(f"a{n}") for n in range(order.LARGEST_EXACT_DAG)]
    second = [task(f"b{n}", "join") for n in range(order.LARGEST_EXACT_DAG)]
    join = task("join", *(entry["task_id"] for entry in first))
    assert demand(*first, join, *second, max_active_tasks=99999) == order.LARGEST_EXACT_DAG
