"""The simulation against a real cluster, against theory, against SimPy, and against its own limits."""

import statistics
from collections import Counter
from datetime import UTC, datetime
from math import factorial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planner.forecast.kernel.states import Outcome, RunState
from planner.forecast.replications import replicate
from planner.forecast.simulation import Simulator
from planner.limits.dependencies import dependency_usage
from planner.plan.read import validate
from tests.forecast import simpy_model
from tests.forecast.accuracy import errors
from tests.forecast.test_simulation import START, plan_of
from tests.helpers import dag, document, task


@pytest.mark.parametrize("seed", [1, 2])
def test_against_a_real_cluster_under_load(seed):
    found = errors(seed)
    assert found.median_run < 0.1
    assert found.worst_run < 0.5
    assert found.waits < 0.2


def test_against_an_m_m_c_queue():
    servers, load, service = 3, 2.1, 100
    arrivals = START + np.cumsum(np.random.default_rng(1).exponential(service / load, 40_000))
    # An exponential service time is a geometric number of short tries, which in-task retries give.
    tries = {
        "duration": 1,
        "retries": 10_000,
        "retry_delay": 0,
        "retry_style": "in-task",
        "failures": [{"error": "E", "rate": 0.99}],
    }
    poisson = dag(
        "d",
        task("t", pool="p", **tries),
        triggered_at=[datetime.fromtimestamp(t, UTC) for t in arrivals],
        max_active_runs=999,
    )
    result = Simulator(START, 23, 4, 1).forecast(plan_of(poisson, pools={"p": servers})).result
    queueing = load**servers / factorial(servers) / (1 - load / servers)
    erlang_c = queueing / (queueing + sum(load**n / factorial(n) for n in range(servers)))
    assert result.waits[0].mean_s == pytest.approx(erlang_c * service / (servers - load), rel=0.06)


@pytest.mark.slow
def test_against_an_independent_simpy_model():
    stated = simpy_model.workload(dags=60, tasks=10, pools=3, slots=3, workers=2)
    stated["airflow"] |= {"scheduler_delay": 0.01, "start_delay": 0}
    plan = validate(stated)
    theirs = [simpy_model.simulate(plan, START, 2, seed) for seed in range(20)]
    waits = Simulator(START, 2, 100, 1).forecast(plan).result.waits
    expected = [statistics.mean(sample for run in theirs for sample in run[w.state, w.resource]) for w in waits]
    # One resource's mean moves by a tenth from one set of seeds to the next, and their sum by far less.
    assert [wait.mean_s for wait in waits] == pytest.approx(expected, rel=0.15)
    assert sum(wait.mean_s for wait in waits) == pytest.approx(sum(expected), rel=0.05)


def test_the_seed_alone_decides_the_result():
    plan = validate(simpy_model.workload(dags=30, tasks=10, pools=2, slots=2, workers=2))
    first, again, other = (Simulator(START, 2, 5, seed).forecast(plan).result.waits for seed in (1, 1, 2))
    assert first == again != other


@st.composite
def deployments(draw):
    small, cap = st.integers(1, 4), st.none() | st.integers(1, 3)

    def one_task(index):
        return task(
            f"t{index}",
            *(f"t{parent}" for parent in (draw(st.sets(st.integers(0, index - 1), max_size=2)) if index else ())),
            pool=draw(st.sampled_from("ab")),
            pool_slots=draw(st.integers(1, 2)),
            queue=draw(st.sampled_from("xy")),
            map_count=draw(small),
            max_active_tis_per_dag=draw(cap),
            max_active_tis_per_dagrun=draw(cap),
            priority_weight=draw(small),
            duration={"median": 60 * draw(small), "p95": 400},
            sensor=draw(st.sampled_from([None, None, "reschedule", "deferred"])),
            uses=["db"],
        )

    dags = [
        dag(
            f"d{n}",
            *map(one_task, range(draw(small))),
            schedule="*/10 * * * *",
            catchup=True,
            max_active_runs=draw(small),
            max_active_tasks=draw(small),
        )
        for n in range(draw(st.integers(1, 3)))
    ]
    plan = document(
        *dags,
        workers=[
            {"name": "both", "queues": ["x", "y"], "concurrency": draw(small)},
            {"name": "x", "queues": ["x"], "concurrency": 1, "replicas": 0, "max_replicas": 2},
        ],
        version=draw(st.sampled_from(["2.11", "3.1", "3.4"])),
        parallelism=draw(st.integers(1, 8)),
        task_queued_timeout="1d",
        dependencies=[{"name": "db"}],
        backfills=[{"dag_id": "d0", "runs": 3, "max_active_runs": draw(small)}],
    )
    return validate(
        plan
        | {
            "pools": [
                {"name": name, "slots": 1 + draw(small), "include_deferred": draw(st.booleans())} for name in "ab"
            ]
        }
    )


@settings(max_examples=120)
@given(deployments())
def test_no_limit_is_passed_and_no_attempt_is_lost(plan):
    tables = Simulator(START, 1 / 24, 1, 1).tables(plan)
    world = replicate(tables, 1, 0, traced=True)
    log = world.log[: world.clock[0].logged]
    assert len(log) == world.clock[0].attempts == tables.instances
    assert (log["outcome"] == Outcome.SUCCESS).all()
    assert (world.runs["state"] == RunState.ENDED).all()
    assert not any([*world.limits["used"], *world.limits["held"], *world.groups["busy"]])

    def most_at_once(rows, begin, weigh=lambda row: 1):
        return max((sum(weigh(o) for o in rows if o[begin] <= row[begin] < o.ended_at) for row in rows), default=0)

    holding = [row for row in log if not tables.deployment.tasks[row.task].frees_slots]
    assert most_at_once(holding, "queued_at") <= plan.airflow.parallelism
    assert (world.groups["peak"] <= world.groups["concurrency"] * world.groups["max_replicas"]).all()
    for pool in tables.pools:
        own = [row for row in holding if tables.deployment.tasks[row.task].lane.pool is pool]
        assert most_at_once(own, "queued_at", lambda row: tables.deployment.tasks[row.task].pool_slots) <= pool.capacity
    for index in Counter(row.task for row in holding):
        assert (
            most_at_once([row for row in holding if row.task == index], "started_at")
            <= tables.review.verdicts[index].max_concurrent
        )
    assert world.dependencies[0].peak <= dependency_usage(tables.review.load, every_run_slot=True)[0].connections
