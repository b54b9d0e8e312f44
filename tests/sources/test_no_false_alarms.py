"""A file is believed only as far as it was understood."""

from datetime import UTC, datetime, timedelta

import pytest

from planner.plan.problems import BadInput
from planner.rules.review import review
from tests.helpers import verdicts
from tests.layers.site import Site, serialized
from tests.sources.reading import imported, remarks, unknowns, workers
from tests.sources.test_live import read
from tests.stand_in import StandIn, serving

TASKS = "dag_id,task_id,queue\nd,plain,default\nd,heavy,gpu"
START = """
x-airflow: &airflow
  image: apache/airflow:2.10.5
  environment: {AIRFLOW__CORE__EXECUTOR: CeleryExecutor, AIRFLOW__CELERY__WORKER_CONCURRENCY: 4}
services:
  db: {image: "postgres:16"}
  cron: {<<: *airflow, command: scheduler, depends_on: {first: {condition: service_completed_successfully}}}
  first: {<<: *airflow, entrypoint: /bin/bash, command: [-c, "mkdir -p /logs && ./prepare.sh"]}
  site: {<<: *airflow, command: webserver}
  monitor: {<<: *airflow, command: celery flower}
  airflow-cli: {<<: *airflow, profiles: [debug], command: [bash, -c, airflow]}
  shop: {image: "shop:1", command: celery worker -q gpu}
"""
WORKER = "  plain: {<<: *airflow, command: celery worker}\n"


def judged(*files):
    found = verdicts(review(imported(*files, TASKS).plan))
    return found["d/plain"], found["d/heavy"]


def test_a_queue_has_no_worker_only_if_every_service_was_understood():
    assert judged(START + WORKER) == ("ok", "blocked")


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("  big: {<<: *airflow, command: [/opt/run.sh, big]}", "it is not clear what big starts"),
        ("  big: {<<: *airflow}", "it is not clear what big starts"),
        ("  big: {<<: *airflow, command: 'bash -c \"airflow db check && ./big.sh\"'}", "what big starts"),
        ("  big: {extends: {file: common.yml, service: base}}", "a file that was not given (common.yml)"),
        ("include: [{path: [gpu/compose.yml]}]", "the included file gpu/compose.yml was not given"),
    ],
)
def test_what_was_not_understood_leaves_the_workers_partial(more, cause):
    merged = imported(START + WORKER + more)
    assert judged(START + WORKER + more) == ("ok", "unknown")
    assert cause in merged.read[0].questions[0].how


def test_celery_with_no_worker_in_the_file_is_unknown():
    assert judged(START) == ("unknown", "unknown")


@pytest.mark.parametrize(
    "service",
    [
        "{<<: *airflow, command: worker -q gpu}",
        "{<<: *airflow, command: 'sh -c \"airflow triggerer & exec airflow celery worker -q gpu\"'}",
        "{extends: middle, command: celery worker -q gpu}\n  middle: {extends: {service: plain}, scale: 0}\n  x: {}",
    ],
)
def test_ways_to_start_a_worker(service):
    assert workers(imported(f"{START}{WORKER}  big: {service}"))["big"][:2] == (["gpu"], 4)


def test_services_that_extend_each_other_are_refused():
    with pytest.raises(BadInput, match="circle"):
        imported(START + "  a: {extends: b}\n  b: {extends: a}")


@pytest.mark.parametrize(
    ("keys", "executors", "verdict"),
    [
        ("image: 'apache/airflow:2.9.3'", ["SequentialExecutor"], "ok"),
        ("image: 'apache/airflow:3.0.6'", ["LocalExecutor"], "ok"),
        ("image: 'apache/airflow:3.0.6', env_file: .env", None, "unknown"),
        ("image: 'apache/airflow:3.0.6', volumes: ['./airflow.cfg:/opt/airflow/airflow.cfg']", None, "unknown"),
        ("build: .", None, "unknown"),
    ],
)
def test_an_unstated_executor_is_the_versions_default_or_unknown(keys, executors, verdict):
    compose = f"services:\n  cron: {{command: scheduler, {keys}}}"
    assert imported(compose).settled.stated["settings", ""].get("executors") == executors
    assert judged(compose) == (verdict, verdict)
    assert judged(compose, "[core]\nexecutor = CeleryExecutor") == ("unknown", "unknown")


HOST = "services:\n  plain: {image: 'apache/airflow:2.10.5', command: celery worker -q gpu -c 1}"


def test_a_whole_file_for_another_machine_adds_its_workers_and_an_override_merges():
    assert sorted(workers(imported(START + WORKER, HOST)).values()) == [(["default"], 4, 1), (["gpu"], 1, 1)]
    override = "services:\n  plain: {command: celery worker -q gpu -c 1}"
    assert workers(imported(START + WORKER, override)) == {"plain": (["gpu"], 1, 1)}


@pytest.mark.parametrize("order", [("head", "host", "head"), ("host", "head", "host")])
def test_machines_that_are_imported_one_by_one_keep_each_others_workers(api, order):
    site = Site(api)
    for name in order:
        site.upload(f"{name}.yml", {"head": START + WORKER, "host": HOST}[name])
    assert sorted(group["queues"] for group in site.export()["workers"]) == [["default"], ["gpu"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("scheduler:\n  interval: 10\ntriggerer:\n  threads: 3", "none of the files"),
        ("core: {executor: LocalExecutor}\nscheduler: {heartbeat: 5}", "none of the files"),
        ("executor: CeleryExecutor\nworker: {replicaCount: 2}", "Bitnami"),
        ('POOL = "x"\n\nwith DAG("d") as dag:\n    pass', "line 3: This begins as a .env file does"),
    ],
)
def test_other_files_are_refused_and_gain_no_worker(content, message):
    with pytest.raises(BadInput, match=message):
        imported(content)


def test_small_helm_values_have_the_charts_own_worker():
    merged = imported("data: {metadataSecretName: db}\nextraEnvFrom: '- secretRef: {name: more}'")
    assert (workers(merged), merged.plan.is_complete("workers")) == ({"worker": (["default"], 16, 1)}, True)
    assert unknowns(merged) == ["Settings that come from extraEnvFrom"]


@pytest.mark.parametrize(
    ("content", "version"),
    [
        ("services:\n  s: {image: 'corp/airflow:2.8.1-build4', command: scheduler}", "2.8"),
        ("services:\n  s: {build: ., command: scheduler}\n  w: {build: ., command: webserver}", "2"),
        ("services:\n  s: {build: ., command: scheduler}\n  w: {build: ., command: api-server}", "3"),
        ("[core]\ndag_concurrency = 3\n[webserver]\nweb_server_port = 8080", "2"),
        ("[core]\nparallelism = 3\n[execution_api]\njwt_audience = a", "3"),
        ("apiServer: {replicas: 2}\nworkers: {replicas: 2}", "3"),
        (serialized("d", {"task_id": "t"}), "2"),
    ],
)
def test_a_version_is_inferred_and_said_but_never_replaces_a_stated_one(content, version):
    merged = imported(content)
    assert merged.plan.airflow.version == version
    assert f"taken to be Airflow {version}, because of" in remarks(merged)
    assert imported(content, onto={"airflow": {"version": "3.2"}}).plan.airflow.version == "3.2"


@pytest.mark.parametrize(
    ("schedule", "next_run", "zone", "unknown"),
    [
        ("0 5 * * *", "2027-01-04T05:00:00Z", "UTC", None),
        ("0 5 * * 1-5", "2027-01-04T10:00:00Z", "Etc/GMT+5", "When daylight saving moves healthy"),
        ("0 5 * * 1", "2027-01-03T20:00:00Z", "Etc/GMT-9", "When daylight saving moves healthy"),
        ("0 5 * * *", "2027-01-03T23:30:00Z", "Asia/Kolkata", "When daylight saving moves healthy"),
        ("0 5 * * *", None, "UTC", "The time zone of healthy"),
        ("*/10 * * * *", None, "UTC", None),
    ],
)
def test_a_sync_works_the_zone_out_from_the_next_run_or_says_that_it_cannot(schedule, next_run, zone, unknown):
    with serving(StandIn()) as airflow:
        airflow.body("/dags")["dags"] = [{"dag_id": "healthy"}]
        airflow.body("/dags/healthy/details").update(timetable_summary=schedule, next_dagrun_run_after=next_run)
        merged = imported(live=read(airflow))
    assert merged.plan.dags[0].timezone == zone
    assert [what for what in unknowns(merged) if "healthy" in what] == ([unknown] if unknown else [])


@pytest.mark.parametrize(("minutes_ago", "triggerers"), [(None, 0), (600, 0), (2, 1)])
def test_an_unhealthy_triggerer_counts_only_while_it_may_be_restarting(minutes_ago, triggerers):
    heartbeat = minutes_ago and (datetime.now(UTC) - timedelta(minutes=minutes_ago)).isoformat()
    with serving(StandIn()) as airflow:
        airflow.body("/dags")["dags"] = []
        airflow.body("/monitor/health")["triggerer"] = {"status": "unhealthy", "latest_triggerer_heartbeat": heartbeat}
        assert imported(live=read(airflow)).plan.airflow.triggerers == triggerers
