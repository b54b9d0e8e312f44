"""What a DAG's dates and the times of its runs do to the load."""

import pytest

from planner.layers.unmodelled import Unmodelled
from planner.limits.busy_times import ALL_DAY, BusyTimes
from planner.limits.version_changes import IS_HIT
from planner.limits.versions import DIFFERENCES, differences
from planner.plan.read import validate
from planner.rules.upgrade import compare_versions
from tests.helpers import dag, document, flagged, reviewed, task


def every_minute(**fields):
    return dag("d", task("t", pool="small", duration="10m"), schedule="* * * * *", **fields)


@pytest.mark.parametrize(
    ("dates", "is_overloaded"), [({}, True), ({"start_date": "2199-01-01"}, True), ({"end_date": "2020-01-01"}, False)]
)
def test_only_a_dag_that_has_ended_adds_no_load(dates, is_overloaded):
    result = reviewed(every_minute(**dates), pools={"small": 1})
    assert bool(flagged(result, "overloaded")) is is_overloaded
    assert bool(result.load.tasks) is is_overloaded


@pytest.mark.parametrize("version", ["2.11", "3.4"])
def test_the_backfill_of_a_dag_that_has_ended_is_its_only_load(version):
    backfills = [{"dag_id": "d", "runs": 3}]
    result = reviewed(every_minute(end_date="2020-01-01"), pools={"small": 1}, backfills=backfills, version=version)
    assert result.load.runs(result.deployment.dags[0]) == 3
    assert not flagged(result, "overloaded")
    assert not flagged(result, "backfill-crowding")


@pytest.mark.parametrize(
    ("fields", "spans"),
    [
        ({"schedule": "0 6 * * 1; 0 18 * * 2", "timezone": "+05:30"}, ((30, 40), (750, 760))),
        ({"schedule": "36h", "phase": "2020-01-01T01:00Z"}, ((60, 70), (780, 790))),
        ({"schedule": "1mo", "phase": "2020-01-01T01:00Z", "timezone": "Japan"}, ((60, 70),)),
        ({"schedule": "1d"}, ALL_DAY),
        ({"schedule": "@daily", "assets": "orders"}, ALL_DAY),
    ],
)
def test_busy_times(fields, spans):
    result = reviewed(dag("d", task("t", duration="10m"), **fields))
    assert BusyTimes(result.load).spans(result.deployment.dags[0]) == spans


def test_an_upgrade_names_the_dags_that_each_change_hits():
    dags = [
        dag("default_catchup", task("t"), schedule="@daily", data_intervals=True),
        dag("plain_cron", task("t"), schedule="@daily", catchup=True),
        dag("late", task("t", sla="1h")),
        dag("nested", task("t", not_modelled=[Unmodelled.SUB_DAG.value])),
        dag("consumer", task("t"), assets="a | b"),
        dag("needs_both", task("t"), assets="a & b"),
        dag("wide", task("t", map_count=40)),
        dag("capped", task("t", sensor="deferred", max_active_tis_per_dag=1)),
        dag("backs_off", task("t", retries=2, retry_backoff=3)),
    ]
    plan = validate(document(*dags, version="2.11", backfills=[{"dag_id": "late", "max_active_runs": 1}]))
    comparison = compare_versions(plan, "3.4")
    names = {text: name for name, text in differences("2.11", "3.4").items()}
    assert {names[row.change]: row.dags for row in comparison.changes if row.dags} == {
        "catches_up_by_default": ["default_catchup"],
        "has_data_intervals_by_default": ["plain_cron"],
        "has_slas": ["late"],
        "has_sub_dags": ["nested"],
        "batches_asset_events_by_default": ["consumer"],
        "counts_tasks_per_run": ["late", "wide"],
        "backfills_have_own_cap": ["late"],
        "task_caps_count_deferred": ["capped"],
        "backoff_takes_a_factor": ["backs_off"],
    }
    assert IS_HIT.keys() == DIFFERENCES.keys()
