"""Syncs lose nothing that people typed, and nothing that other sources know better."""

import json
from datetime import UTC, datetime

import pytest

from planner.sources.airflow import client
from planner.store import models
from tests.layers.site import serialized, task_in, without_dags


def type_values(site):
    site.type("dags/healthy", deadline="1h", owner="analytics")
    site.type("tasks/healthy/train", duration="7m")


def typed_values(site):
    dag = site.get("dags/healthy")
    return dag["deadline"], dag["owner"], site.get("tasks/healthy/train")["duration"]


def listed(airflow, dag_id):
    return next(dag for dag in airflow.body("/dags")["dags"] if dag["dag_id"] == dag_id)


def test_typed_values_return_with_a_dag_that_was_omitted_or_stale(site, airflow):
    type_values(site)
    before = site.export()
    with without_dags(airflow, "healthy"):
        site.sync()
        assert not site.has("dags/healthy")
    site.sync()
    assert (typed_values(site), site.export()) == ((3600, "analytics", 420), before)
    listed(airflow, "healthy")["is_stale"] = True
    site.sync()
    site.replace_with(site.export())  # An export cannot hold them just now.
    listed(airflow, "healthy")["is_stale"] = False
    site.sync()
    assert typed_values(site) == (3600, "analytics", 420)


def test_a_sync_that_would_remove_most_of_the_plan_waits_for_a_person(site, airflow, web):
    type_values(site)
    before = site.export()
    with without_dags(airflow):
        job = site.sync()
        assert (job["status"], site.export()) == ("failed", before)
        failed = web.get(f"{site.pages}/jobs/{job['id']}/").text
        assert 'form="preview-sync" name="preview"' in failed
        assert f'id="preview-sync" action="{site.pages}/sync/"' in failed
        preview = site.sync("?dry_run=true")
        removals = preview["result"]["allow_removals"]
        assert "This sync would remove" in web.get(f"{site.pages}/").text
        assert f'name="allow_removals" value="{removals}"' in web.get(f"{site.pages}/jobs/{preview['id']}/").text
        assert site.sync(f"?allow_removals={removals - 1}")["status"] == "failed"
        assert site.sync(f"?allow_removals={removals}")["status"] == "done"
        assert "dags" not in site.export()
        assert "sync failed" not in web.get(f"{site.pages}/").text
    site.sync()
    assert site.export() == before


def test_a_schedule_typed_on_an_unscheduled_dag_stays_until_airflow_has_one(site, airflow):
    site.type("dags/checkpoints", schedule="0 4 * * *")
    site.upload("rows.json", serialized("checkpoints", {"task_id": "t"}))
    site.sync()
    assert site.get("dags/checkpoints")["schedule"] == "0 4 * * *"
    airflow.body("/dags/checkpoints/details")["timetable_summary"] = "0 9 * * *"
    site.sync()
    assert site.get("dags/checkpoints")["schedule"] == "0 9 * * *"


def test_a_schedule_that_airflow_drops_does_not_live_on_in_older_layers(site, airflow):
    details = airflow.body("/dags/checkpoints/details")
    details["timetable_summary"] = "0 9 * * *"
    site.upload("rows.json", serialized("checkpoints", {"task_id": "t"}, schedule_interval="0 9 * * *"))
    site.replace_with(site.export())
    site.sync()
    details["timetable_summary"] = None
    site.sync()
    assert site.get("dags/checkpoints")["schedule"] is None


@pytest.mark.parametrize(
    ("stated", "zone"), [("Europe/Berlin", "Europe/Berlin"), ("CET", "CET"), (-18000, "Etc/GMT+5")]
)
@pytest.mark.slow
def test_a_sync_keeps_the_zone_and_the_empty_tasks_of_serialized_rows(site, airflow, stated, zone):
    task_in(airflow, "healthy", "train")["class_ref"] = {"module_path": "company.markers", "class_name": "Milestone"}
    airflow.instances[:] = []
    site.upload("rows.json", serialized("healthy", {"task_id": "train", "_is_empty": True}, timezone=stated))
    site.sync()
    assert (site.get("dags/healthy")["timezone"], site.get("tasks/healthy/train")["empty"]) == (zone, True)
    task_in(airflow, "healthy", "train")["class_ref"] = {"module_path": "airflow.operators.bash", "class_name": "B"}
    site.sync()
    assert not site.get("tasks/healthy/train")["empty"]


def test_what_attempts_showed_outlasts_the_sync_that_saw_them(site, airflow):
    assert not site.get("tasks/empty_markers/with_callback")["empty"]
    airflow.instances[:] = []
    assert site.sync()["result"]["changes"] == []


def test_a_fix_made_only_here_holds_until_airflow_is_read_and_the_revision_says_so(site, airflow, web):
    site.type("pools/warehouse", slots=50)
    site.upload("tasks.csv", "dag_id,task_id,duration\nhealthy,train,3m")
    assert site.get("pools/warehouse")["slots"] == 50
    site.sync()
    revision = site.revisions()[0]
    assert site.get("pools/warehouse")["slots"] == 4
    assert revision["summary"].endswith("which replaced 1 value typed by hand")
    assert revision["overruled"] == ["slots of pool warehouse: owner typed 50, and it is now 4."]
    assert revision["overruled"][0] in web.get(f"{site.pages}/revisions/{revision['number']}/").text


def test_the_running_system_outranks_files_and_the_import_says_so(site, airflow):
    live = site.get("settings")["parallelism"]
    values = "airflow:\n  config: {AIRFLOW__CORE__PARALLELISM: 999}\n  pools: [{name: planned, slots: 1}]"
    notes = " ".join(site.upload("values.yaml", values)["sources"][0]["notes"])
    assert (site.get("settings")["parallelism"], site.has("pools/planned")) == (live, False)
    assert f"parallelism (999 here, {live} there)" in notes
    assert "does not have pool planned" in notes
    site.delete(f"sources/{site.source('Airflow')['id']}")
    assert (site.get("settings")["parallelism"], site.has("pools/planned")) == (999, True)


def test_what_history_teaches_makes_no_revision(site, airflow):
    revisions, durations = len(site.revisions()), set()
    model = next(i for i in airflow.instances if (i["dag_id"], i["task_id"]) == ("healthy", "train"))
    for number in range(1, 4):
        end = datetime.fromisoformat(model["start_date"]).timestamp() + 600 * number
        airflow.instances.append(
            model | {"dag_run_id": f"r{number}", "end_date": str(datetime.fromtimestamp(end, UTC))}
        )
        assert site.sync()["result"]["revision"] is None
        durations.add(json.dumps(site.get("tasks/healthy/train")["duration"]))
    assert (len(site.revisions()), len(durations)) == (revisions, 3)


def test_a_learnt_value_lies_beneath_a_typed_one_even_if_that_is_the_default(site, airflow):
    learnt = site.get("tasks/mapped/fixed")
    assert site.type("tasks/mapped/fixed", map_count=1, duration=5)["outcome"]["change_count"] == 1
    site.sync()
    assert (learnt["map_count"], site.get("tasks/mapped/fixed")["map_count"]) == (4, 1)
    site.type("tasks/mapped/fixed", map_count=None, duration=None)
    assert site.get("tasks/mapped/fixed") == learnt


def test_a_tasks_page_says_where_each_value_came_from(site, airflow, web):
    site.upload("tasks.csv", "dag_id,task_id,queue,requires\nhealthy,train,gpu,cuda")
    site.type("tasks/healthy/train", max_active_tis_per_dag=2)
    page = web.get(f"{site.pages}/task/?key=healthy/train")
    rows = {row.field: row for row in page.context["rows"]}
    assert {name: rows[name].used.origin for name in ("queue", "requires", "max_active_tis_per_dag", "duration")} == {
        "queue": f"Airflow ({airflow.url})",
        "requires": "Table of tasks (tasks.csv)",
        "max_active_tis_per_dag": "Typed by owner",
        "duration": "Learnt from history",
    }
    assert "Not used: gpu. Table of tasks (tasks.csv)" in page.text


def test_odd_values_cost_only_themselves(site, airflow):
    task_in(airflow, "healthy", "train").update(retries=99999, queue=None, pool_slots=2, priority_weight=2**40)
    airflow.body("/dags/mapped/details")["max_active_runs"] = -1
    notes = " ".join(site.sync()["result"]["sources"][0]["notes"])
    train = site.get("tasks/healthy/train")
    assert (train["retries"], train["queue"], train["pool_slots"]) == (10_000, None, 2)
    assert site.get("dags/mapped")["max_active_runs"] == 0
    assert "The priority_weight of the task healthy/train was left out" in notes


@pytest.mark.parametrize("path", ["/dags/healthy/tasks", "/dags/healthy/details", "/pools", "/config", "/backfills"])
@pytest.mark.slow
def test_what_cannot_be_read_stays_as_it_was_and_the_overview_says_so(site, airflow, web, monkeypatch, path):
    monkeypatch.setattr(client, "LONGEST_DELAY", 0)
    before = site.export()
    task_in(airflow, "mapped", "fixed")["retries"] = 7
    airflow.faults[path] = [500] * 1000
    job = site.sync()
    assert (job["status"], site.get("tasks/mapped/fixed")["retries"]) == ("done", 7)
    assert "answered 500" in job["result"]["left_unread"][0]
    assert "was read only in part" in web.get(f"{site.pages}/").text
    site.type("tasks/mapped/fixed", retries=None)
    assert site.export() == before
    del airflow.faults[path]
    site.sync()
    assert "was read only in part" not in web.get(f"{site.pages}/").text


@pytest.mark.parametrize("cause", ["refused", "crash", "silence"])
@pytest.mark.slow
def test_every_failed_sync_shows_on_the_overview(site, airflow, web, monkeypatch, cause):
    if cause == "refused":
        airflow.faults["/dags"] = [400]
        site.sync()
    elif cause == "crash":
        with monkeypatch.context() as patch:
            patch.setattr("planner.store.edits.review", lambda plan: 1 / 0)
            site.sync()
    else:
        site.api.post(f"{site.url}/sync/")
        models.Job.objects.filter(status="queued").update(status="running", heard_at=datetime(2020, 1, 1, tzinfo=UTC))
    assert "The last sync failed" in web.get(f"{site.pages}/").text
    site.sync("?dry_run=true")
    assert "The last sync failed" in web.get(f"{site.pages}/").text


def test_the_pools_export_keeps_descriptions_and_teams(site, airflow):
    airflow.body("/pools")["pools"][1].update(description="Six connections\nat most", team_name="ml")
    site.sync()
    exported = site.get("export/pools")
    assert exported["warehouse"] == {
        "slots": 4,
        "description": "Six connections\nat most",
        "include_deferred": False,
        "team_name": "ml",
    }
    assert "team_name" not in exported["frozen"]
