"""Importing an export does not make the values of history and sources a person's own."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from planner.sources.airflow import client
from tests.layers.site import serialized, task_in, without_dags
from tests.sources.reading import imported, remarks, unknowns
from tests.sources.test_live import read
from tests.stand_in import TOKEN, StandIn, serving

TASKS = "dag_id,task_id\nsales,load"


def history(runs, minutes, prefix="r", width=0):
    start = datetime.now(UTC) - timedelta(days=1)
    lines = ["dag_id,run_id,task_id,map_index,try_number,state,started_at,ended_at"]
    for run in range(runs):
        for index in range(width) or [-1]:
            lines.append(f"sales,{prefix}{run},load,{index},1,success,{start},{start + timedelta(minutes=minutes)}")
    return "\n".join(lines)


def plan_with(**task):
    return {"name": "prod", "dags": [{"dag_id": "sales", "tasks": [{"task_id": "load", **task}]}]}


def test_an_old_export_does_not_freeze_what_history_taught_then(site):
    site.upload("tasks.csv", TASKS)
    site.upload("monday.csv", history(2, minutes=2, width=2))
    old = site.export()
    site.upload("friday.csv", history(60, minutes=30, prefix="s", width=5))
    site.replace_with(old)
    task = site.get("tasks/sales/load")
    assert (task["duration"], task["map_count"]) == (1800, 5)


def test_a_typed_value_that_history_once_had_stays_typed_and_imports_name_the_contradiction(site):
    site.upload("tasks.csv", TASKS)
    site.upload("monday.csv", history(1, minutes=2))
    site.type("tasks/sales/load", duration="2m")
    answer = site.upload("friday.csv", history(60, minutes=30, prefix="s"))
    said = "sales/load (duration 2m, history says 30m)"
    assert said in answer["sources"][-1]["notes"][-1]
    assert said in site.replace_with(site.export())["notes"][-1]
    assert said in site.upload("plan.json", json.dumps(site.export()))["sources"][0]["notes"][0]
    assert site.get("tasks/sales/load")["duration"] == 120


@pytest.mark.parametrize(
    ("task", "runs", "said"),
    [
        ({"duration": "1h"}, 6, "duration 1h, history says 10m"),
        ({"map_count": 30}, 6, "map_count 30, history says 3"),
        ({"map_count": 1}, 6, "map_count 1, history says 3"),
        ({"duration": "12m", "map_count": 4}, 6, None),
        ({"duration": "1h", "map_count": 30}, 1, None),
    ],
)
def test_only_enough_history_that_clearly_differs_is_a_contradiction(task, runs, said):
    notes = remarks(imported(history(runs, minutes=10, width=3), onto=plan_with(**task)))
    assert said in notes if said else "contradicts" not in notes


@pytest.fixture
def two_dags(site, transactional_db):
    with serving(StandIn()) as airflow:
        airflow.body("/dags")["dags"] = [
            dag for dag in airflow.body("/dags")["dags"] if dag["dag_id"] in ("healthy", "mapped")
        ]
        airflow.instances[:] = []
        site.put("connection", url=airflow.url, token=TOKEN, poll=False)
        yield airflow


def test_what_an_export_only_repeated_goes_when_airflow_drops_it(site, two_dags):
    details = two_dags.body("/dags/healthy/details")
    details.update(timetable_summary="0 9 * * *", owners=["finance"])
    site.sync()
    export = site.export()
    export["dags"][0]["deadline"] = 900
    site.replace_with(export)
    details.update(timetable_summary="0 10 * * *")
    site.sync()
    details.update(timetable_summary=None, owners=["airflow"])
    for _ in range(2):  # The second time, the file is out of date.
        site.sync()
        dag = site.get("dags/healthy")
        assert (dag["schedule"], dag["owner"], dag["deadline"]) == (None, None, 900)
        site.replace_with(export)


def test_a_pool_goes_with_its_table_unless_a_plan_file_had_it_first(site):
    site.replace_with({"name": "prod", "pools": [{"name": "first", "slots": 1, "description": "x"}]})
    site.upload("pools.csv", "name,slots,description\nfirst,1,x\nechoed,2,y\nstays,3,z")
    site.replace_with(site.export())
    site.upload("pools.csv", "name,slots\nstays,3")
    assert site.export()["pools"] == [{"name": "first", "slots": 1, "description": "x"}, {"name": "stays", "slots": 3}]


def test_a_backfill_returns_with_its_dag_after_an_export_and_import(site, two_dags):
    site.sync()
    site.add("backfills", dag_id="mapped", runs=12)
    with without_dags(two_dags, "mapped"):
        site.sync()
        site.replace_with(site.export())
        site.replace_with(site.export())
    site.sync()
    assert site.get("backfills/mapped")["runs"] == 12


def test_pools_that_cannot_be_read_stay_complete(site, two_dags, monkeypatch):
    monkeypatch.setattr(client, "LONGEST_DELAY", 0)
    task_in(two_dags, "healthy", "train")["pool"] = "never_made"
    site.sync()
    two_dags.faults["/pools"] = [500] * 1000
    assert site.sync()["result"]["left_unread"]
    assert "missing-pool" in site.rules()


@pytest.mark.parametrize(("summary", "schedule"), [("Asset", "Asset"), ("Working days", "unknown")])
def test_a_typed_schedule_outranks_assets_and_unknown_timetables(site, two_dags, summary, schedule):
    two_dags.body("/dags/healthy/details")["timetable_summary"] = summary
    site.sync()
    assert site.get("dags/healthy")["schedule"] == schedule
    assert ("When healthy runs" in site.source("Airflow")["unknown"]) == (schedule == "unknown")
    site.type("dags/healthy", schedule="@hourly")
    site.sync()
    assert site.get("dags/healthy")["schedule"] == "@hourly"


@pytest.mark.parametrize(
    ("row", "schedule"),
    [
        ({"timetable": {"__type": "airflow.timetables.simple.NullTimetable", "__var": {}}}, None),
        ({"timetable": {"__type": "airflow.timetables.simple.OnceTimetable", "__var": {}}}, "@once"),
        ({"timetable": {"__type": "airflow.timetables.simple.DatasetTriggeredTimetable", "__var": {}}}, "Asset"),
        ({"timetable": {"__type": "plugins.WorkingDays", "__var": {}}}, "unknown"),
        ({"timetable": {"__type": "DeltaTriggerTimetable", "__var": {"delta": {"months": 1, "days": 2}}}}, "unknown"),
        ({"schedule_interval": "Dataset"}, "Asset"),
    ],
)
def test_serialized_rows_tell_manual_from_assets_from_unknown(row, schedule):
    merged = imported(serialized("d", {"task_id": "t"}, **row))
    assert merged.plan.dags[0].schedule == schedule
    assert ("When d runs" in unknowns(merged)) == (schedule == "unknown")


def test_the_command_says_that_a_plan_file_has_a_schedule_and_airflow_has_none():
    with serving(StandIn()) as airflow:
        airflow.body("/dags")["dags"] = [{"dag_id": "healthy"}]
        merged = imported(live=read(airflow), onto={"dags": [{"dag_id": "healthy", "schedule": "@weekly"}]})
    assert merged.plan.dags[0].schedule == "@weekly"
    assert "healthy (@weekly in the plan, none in Airflow)" in remarks(merged)
