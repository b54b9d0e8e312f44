"""Each file is a layer of its own, whatever the order in which files are imported."""

import json
from itertools import permutations

import pytest

from planner.store import models
from tests.helpers import DATA, dag, document, task
from tests.layers.site import Site, serialized

KEDA = (DATA / "inputs" / "values-official-keda.yaml").read_text()
COMMUNITY = (DATA / "inputs" / "values-community.yaml").read_text()
TASKS = "dag_id,task_id,queue\nbilling,send,invoices"


def scaling(site, name="worker"):
    group = site.get(f"workers/{name}")
    return group["queues"], group["concurrency"], group["replicas"], group["max_replicas"]


def inspection(*queues, hosts=("celery@pod-a1", "celery@pod-b2")):
    return json.dumps({host: [{"name": queue} for queue in queues] for host in hosts})


@pytest.mark.parametrize("names", [("values.yaml", "prod.yaml"), ("values.yaml", "values.yaml"), (None, None)])
def test_a_helm_override_changes_only_what_it_states(site, names):
    site.upload("tasks.csv", TASKS)
    site.upload(names[0], KEDA)
    site.type("workers/worker", concurrency=20)
    changes = site.upload(names[1], "scheduler: {replicas: 3}")["changes"]
    assert [(change["kind"], change["after"]["schedulers"]) for change in changes] == [("settings", 3)]
    site.upload(names[1], "workers: {replicas: 9, keda: {maxReplicaCount: 20}}")
    assert scaling(site) == (["default", "invoices"], 20, 0, 20)
    assert "no-worker" not in site.rules()


def test_an_override_alone_does_not_reset_the_workers_of_a_plan_file(site):
    groups = [{"name": "heavy", "queues": ["gpu"], "concurrency": 2, "replicas": 0, "max_replicas": 4}]
    site.replace_with(document(dag("d", task("t", queue="gpu")), workers=groups, name="prod"))
    site.upload("prod.yaml", "airflowVersion: 3.1.0\nscheduler: {replicas: 3}")
    assert site.export()["workers"] == groups


@pytest.mark.parametrize("name", ["values.yaml", None])
def test_a_new_version_of_helm_values_takes_away_what_it_no_longer_says(site, name):
    site.upload("tasks.csv", TASKS)
    site.upload(name, KEDA)
    site.upload(name, KEDA.partition("workers:\n")[0] + "workers: {replicas: 2}")
    assert scaling(site) == (["default"], 12, 2, None)
    assert "no-worker" in site.rules()


def test_nothing_secret_is_kept_of_helm_values(site):
    values = """
    executor: CeleryExecutor
    env: [{name: DB_PASSWORD, value: FAKESECRET}]
    config: {webserver: {secret_key: FAKESECRET}}
    workers:
      args: [bash, -c, "export KEY=FAKESECRET; airflow celery worker -q a --broker FAKESECRET"]
      keda: {enabled: true, query: "SELECT 1 -- FAKESECRET"}
      extraEnv: "- {name: TOKEN, value: FAKESECRET}"
    """
    site.upload("values.yaml", values)
    assert scaling(site)[0] == ["a"]
    assert "FAKESECRET" not in str([list(model.objects.values()) for model in (models.Source, models.LayerPiece)])


@pytest.mark.parametrize("pools_first", [False, True])
def test_pools_from_helm_stay_beside_a_pools_file(site, pools_first):
    files = [("values.yaml", COMMUNITY), ("pools.json", (DATA / "inputs" / "pools-keyed.json").read_text())]
    answers = [site.upload(*file) for file in (reversed(files) if pools_first else files)]
    assert site.has("pools/billing_db")
    assert site.has("pools/ledger_db")
    assert pools_first or "so the plan keeps them" in answers[1]["sources"][0]["notes"][-1]


@pytest.mark.parametrize("config", ["[operators]\ndefault_queue = batch", "[core]\nparallelism = 8"])
def test_an_inspection_keeps_a_groups_range_whatever_the_default_queue_is_called(site, config):
    site.add("workers", name="main", replicas=1, max_replicas=10)
    site.upload("airflow.cfg", config)
    site.upload("queues.json", inspection("batch", hosts=["celery@pod-a1"]))
    assert site.export()["workers"] == [{"name": "main", "queues": ["batch"], "max_replicas": 10}]


def test_the_order_of_imports_does_not_matter_between_ranks(api):
    files = [
        ("airflow.cfg", "[core]\nparallelism = 7\n[celery]\nworker_concurrency = 5\n[operators]\ndefault_queue = b"),
        ("values.yaml", "executor: CeleryExecutor\nconfig: {core: {parallelism: 9}}\nworkers: {keda: {enabled: true}}"),
        ("queues.json", inspection("b", "extra")),
    ]
    for number, order in enumerate(permutations(files)):
        site = Site(api, f"order {number}")
        for file in order:
            site.upload(*file)
        assert (site.get("settings")["parallelism"], site.get("workers")["count"]) == (9, 1)
        assert scaling(site) == (["b", "extra"], 5, 0, 10)


def test_what_was_typed_for_inspected_workers_follows_them_to_new_pods_and_a_new_name(site):
    site.upload(None, json.dumps({"celery@pod-a1": {"pool": {"max-concurrency": 3}}}))
    site.upload(None, inspection("default", hosts=["celery@pod-a1"]))
    site.type("workers/pod-a1", startup="2m")
    site.upload(None, inspection("default", hosts=["celery@next-c3", "celery@next-d4"]))
    site.upload(None, "Error: No nodes replied within time constraint")
    site.upload("values.yaml", "executor: CeleryExecutor\nworkers: {replicas: 1}")
    (group,) = site.export()["workers"]
    assert group == {"name": "worker", "queues": ["default"], "concurrency": 3, "replicas": 2, "startup": 120}


@pytest.mark.parametrize("names", [("rows.json", "rows.json"), ("monday.json", "friday.json"), (None, None)])
def test_rows_that_are_imported_again_drop_a_cap_that_was_removed(site, names):
    capped = {"task_id": "t", "max_active_tis_per_dag": 1, "reschedule": True}
    site.upload(names[0], serialized("d", capped, max_active_runs=1, _max_active_tasks=0))
    site.upload(names[1], serialized("d", {"task_id": "t"}))
    assert site.export()["dags"] == [{"dag_id": "d", "tasks": [{"task_id": "t"}]}]


def test_a_table_replaces_its_earlier_self_but_no_other_table(site):
    site.upload("pools.csv", "name,slots\nlake,1\nold,2")
    site.upload(None, "name,slots\npasted,3")
    site.upload(None, "name,slots\npasted_too,4")
    site.upload("pools.csv", "name,slots\nlake,5")
    site.upload("pools.csv", "name,slots\nof_another_team,6")
    pools = {pool["name"]: pool["slots"] for pool in site.export()["pools"]}
    assert pools == {"lake": 5, "pasted": 3, "pasted_too": 4, "of_another_team": 6}


def test_a_default_never_replaces_a_stated_value_and_a_stated_default_does(site):
    site.add("workers", name="airflow-worker", concurrency=4, replicas=3)
    site.type("settings", parallelism=64)
    services = "services:\n  scheduler: {command: scheduler}\n  airflow-worker: {command: celery worker}"
    site.upload("compose.yaml", services)
    site.upload("airflow.cfg", "[core]\nparallelism = 32")
    assert (scaling(site, "airflow-worker"), site.get("settings")["parallelism"]) == ((["default"], 4, 3, None), 32)
    site.upload("airflow.cfg", "[core]\nmax_active_runs_per_dag = 2")
    assert site.get("settings")["parallelism"] == 32


def test_forgetting_a_file_brings_back_what_it_replaced(site, web):
    site.replace_with(document(dag("d", task("t", duration=5)), pools={"own": 2}, name="prod"))
    before = site.export()
    site.upload("wrong.csv", "name,slots\ndefault_pool,1")
    assert not site.has("pools/own")
    assert "pool own" in web.get(f"{site.pages}/sources/{site.source('Table of pools')['id']}/forget/").text
    site.delete(f"sources/{site.source('Table of pools')['id']}")
    assert site.export() == before


def test_a_restore_puts_the_export_back_in_its_order(site):
    dags = [dag(name, task("z"), task("a", "z"), task("m")) for name in ("z", "a", "m")]
    site.replace_with(document(*dags, pools={"z": 1, "a": 2, "m": 3}, name="prod"))
    before = site.api.get(f"{site.url}/export/?format=yaml").text
    for path in ("pools/z", "tasks/a/z", "dags/z"):
        site.delete(path)
    site.type("dags/a", dag_id="renamed")
    site.add("revisions/2/restore")
    assert site.api.get(f"{site.url}/export/?format=yaml").text == before


def test_a_preview_lists_removals_first_all_of_them_and_nothing_that_stays_the_same(site, web):
    old = [dag(f"d{number}", task("kept"), task("dropped")) for number in range(150)]
    site.replace_with(document(*old, name="prod", version="2.10"))
    tasks = [{"task_id": "kept", "queue": "default"}, {"task_id": "new"}]
    rows = json.dumps([json.loads(serialized(f"d{n}", *tasks, max_active_runs=16))[0] for n in range(150)])
    changes = site.upload(None, rows, "?dry_run=true")["changes"]
    assert [change["action"] for change in changes] == ["removed"] * 150 + ["added"] * 150
    page = web.post("/plans/import/", {"text": rows, "plan": "prod"}).text
    assert page.index("d149/dropped") < page.index("d0/new") < page.index("d149/new")
    assert "queue:" not in page


def test_nothing_is_called_unknown_that_another_source_or_a_person_gave(site):
    compose = (DATA / "inputs" / "docker-compose.yaml").read_text()
    site.upload("airflow.cfg", "[core]\nmax_active_runs_per_dag = 16")
    assert list(site.upload("compose.yaml", compose)["sources"][0]["unknown"]) == ["workers.worker-tenant.queues"]
    site.type("workers/worker-tenant", queues=["acme"])
    assert site.upload("compose.yaml", compose, "?dry_run=true")["sources"][0]["unknown"] == {}
    assert site.source("Docker Compose")["unknown"] == {}
