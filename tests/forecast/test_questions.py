"""What if, the backfill planner, and advice."""

import shlex

import pytest

from planner.forecast.advice import Adviser
from planner.forecast.backfill import plan_backfill
from planner.forecast.changes import changed
from planner.forecast.observed import Observed
from planner.forecast.options import AdviceOptions, BackfillOptions, PlanChange
from planner.forecast.replications import silent
from planner.forecast.results.advice import NoHelp
from planner.forecast.scenario import compare
from planner.forecast.simulation import Simulator
from planner.plan.problems import BadInput
from planner.serializing import from_json
from tests.forecast.test_simulation import ONCE, START, minutes, plan_of
from tests.helpers import dag, task

SIMULATOR = Simulator(START, 2, 4, 1)
BURST = dag("d", minutes("t", 5, pool="p", map_count=12, uses=["db"]), **ONCE)


def burst(budget=None, **fields):
    return plan_of(BURST, pools={"p": 2}, dependencies=[{"name": "db", "max_concurrency": budget}], **fields)


def test_a_scenario_is_compared_on_the_same_draws_with_its_findings():
    apart = dag("e", task("t", duration={"median": 60, "p95": 600}), schedule="@hourly")
    plan = plan_of(BURST, apart, pools={"p": 2}, dependencies=[{"name": "db", "max_concurrency": 3}])
    result = compare(plan, [PlanChange(kind="pool", name="p", field="slots", value="6")], SIMULATOR, silent)
    assert result.summary == "The p95 wait for pool p goes from 25m to 5m"
    assert [finding.rule for finding in result.findings_added] == ["dependency-overload"]
    assert next(row.difference_s for row in result.dags if row.dag_id == "e") == pytest.approx(0, abs=0.02)


def test_losing_a_worker_group_and_raising_the_load():
    assert (
        "never start"
        in compare(burst(), [PlanChange(kind="worker", name="general", remove=True)], SIMULATOR, silent).summary
    )
    (heavier,) = changed(burst(), [PlanChange(kind="load", value=2)]).dags[0].tasks
    assert (heavier.map_count, heavier.duration.median) == (24, 300)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (PlanChange(kind="dag", name="x", field="schedule"), "no DAG x"),
        (PlanChange(kind="pool", name="p", field="slots", value="many"), "whole number"),
    ],
)
def test_a_bad_change_is_named(change, message):
    with pytest.raises(BadInput, match=rf"changes\[0\].*{message}"):
        changed(burst(), [change])


def backfill(start, budget=None, **fields):
    dags = (
        dag("old", minutes("t", 60, pool="p", uses=["db"]), schedule="0 12 * * *"),
        dag("reports", minutes("t", 10, pool="p"), schedule="0 6 * * *", deadline="20m"),
    )
    plan = plan_of(*dags, **{"pools": {"p": 4}, "dependencies": [{"name": "db", "max_concurrency": budget}]} | fields)
    dates = {"from_date": "2026-10-01T00:00:00Z", "to_date": "2026-10-31T00:00:00Z"}
    return plan_backfill(
        plan,
        from_json(BackfillOptions, {"dag_id": "old", "start": f"2027-01-04T{start}:00Z", "replications": 3, **dates}),
        Observed(),
        silent,
    )


def test_a_backfill_leaves_room_for_a_deadline():
    result = backfill("01:30")
    assert (result.runs, result.max_active_runs, result.ends[:16]) == (30, 3, "2027-01-04T11:30")
    assert shlex.split(result.command)[:3] + shlex.split(result.command)[-2:] == [
        "airflow",
        "backfill",
        "create",
        "--max-active-runs",
        "3",
    ]


def test_a_backfill_that_ends_in_time_may_take_everything():
    result = backfill("08:00")
    assert result.max_active_runs == 30
    assert [row.dag_id for row in result.delays] == ["old"]


def test_a_backfill_is_held_to_the_budget():
    assert backfill("08:00", budget=3).max_active_runs == 2


def test_when_no_setting_can_work():
    result = backfill("01:30", pools={"p": 1})
    assert (result.max_active_runs, result.command) == (None, None)
    assert "No setting can work" in result.summary


def advice(plan, **goal):
    return Adviser(plan, AdviceOptions(**goal), SIMULATOR, silent).advise()


def test_advice_finds_the_pool_and_says_why_workers_do_not_help():
    result = advice(burst(), wait_goal=660)
    assert result.suggestions[0].change == "Raise pool p from 2 to 4"
    assert (
        NoHelp(change="Adding workers to general", why="It changes nothing. The bottleneck is pool p.")
        in result.no_help
    )
    assert [entry.change for entry in result.could_shrink] == ["Shrink workers general from 2 replicas to 1"]


@pytest.mark.parametrize(("budget", "offered"), [(3, ["Raise pool p from 2 to 3"]), (2, [])])
def test_advice_never_passes_a_budget(budget, offered):
    result = advice(burst(budget), wait_goal=60)
    assert [entry.change for entry in result.suggestions] == offered
    assert "against a budget" in str(result)


def test_a_wait_that_only_moves_to_the_queue_is_no_gain():
    result = advice(
        burst(workers=[{"name": "w", "concurrency": 2}], task_queued_timeout="1d"), wait_goal=60, resource="p"
    )
    assert not any(entry.meets_goal for entry in result.suggestions)


def test_staggering_meets_deadlines():
    dags = [dag(f"d{n}", minutes("t", 10, pool="p", uses=["db"]), deadline="15m", **ONCE) for n in range(4)]
    result = advice(plan_of(*dags, pools={"p": 1}, dependencies=[{"name": "db", "max_concurrency": 1}]))
    assert result.suggestions[0].change == "Spread 4 DAGs that start together over 60 minutes"
