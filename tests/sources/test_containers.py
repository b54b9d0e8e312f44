"""A container is understood only if every command in it is."""

import json

import pytest

from planner.plan.problems import BadInput
from tests.layers.site import Site
from tests.sources.reading import imported, named, remarks, workers
from tests.sources.test_no_false_alarms import START, WORKER, judged


def with_service(**keys):
    own = ", ".join(f"{key}: {json.dumps(value)}" for key, value in keys.items())
    return f"{START}{WORKER}  more: {{<<: *airflow, {own}}}\n"


def script(text):
    return {"command": ["bash", "-c", text]}


@pytest.mark.parametrize(
    ("keys", "verdict"),
    [
        ({"command": "celery worker -c 2 $EXTRA"}, "unknown"),
        ({"command": "airflow ${ROLE}"}, "unknown"),
        ({"command": "celery worker", "env_file": [{"path": "big.env"}]}, "unknown"),
        ({"command": "celery worker", "volumes": ["./big.cfg:/opt/airflow/airflow.cfg"]}, "unknown"),
        ({"command": "celery worker", "entrypoint": ["/usr/bin/tini", "--", "/boot"]}, "unknown"),
        (script("airflow db check && honcho start"), "unknown"),
        (script("airflow dag-processor & ./test"), "unknown"),
        (script("source /etc/site; airflow celery worker"), "unknown"),
        (script("echo 'never closed; airflow celery worker -q gpu"), "unknown"),
        (script("logger next run is airflow celery worker -q other"), "unknown"),
        (script("AIRFLOW__OPERATORS__DEFAULT_QUEUE=gpu airflow celery worker"), "ok"),
        (script("export A=1 AIRFLOW__OPERATORS__DEFAULT_QUEUE=gpu\nexec airflow celery worker"), "ok"),
        (script("until nc -z db 5432; do sleep 1; done; sudo -u airflow airflow celery worker --queue gpu"), "ok"),
        ({"command": "./wait.sh db:5432 airflow celery worker -q gpu"}, "ok"),
        ({"command": "celery worker -H $HOST -q other", "env_file": "big.env"}, "blocked"),
        (script("AIRFLOW__OPERATORS__DEFAULT_QUEUE=gpu airflow version; airflow celery worker"), "blocked"),
        (script("printf '%s' airflow celery worker -q gpu >/tmp/hint 2>&1"), "blocked"),
        (script("# Don't: airflow celery worker -q gpu\nchown -R $$(id -u):0 /logs/{a,b}"), "blocked"),
    ],
)
def test_a_queue_has_no_worker_only_if_no_command_could_start_one(keys, verdict):
    assert judged(with_service(**keys)) == ("ok", verdict)


@pytest.mark.parametrize(
    ("service", "verdict"),
    [
        ("{build: ./trainer}", "unknown"),
        ("{image: 'registry.example.org/trainer:2', env_file: site.env}", "unknown"),
        ("{image: 'redis:7', env_file: site.env}", "blocked"),
    ],
)
def test_an_image_of_the_teams_own_may_be_a_worker(service, verdict):
    assert judged(f"{START}{WORKER}  more: {service}") == ("ok", verdict)


def test_an_env_file_that_the_scheduler_shares_leaves_the_queue_known():
    shared = (START + WORKER).replace("  image: apache", "  env_file: ['${PATH_TO_ENV:-.env}']\n  image: apache")
    assert judged(shared) == ("ok", "blocked")


def test_an_env_file_counts_only_for_the_services_that_name_it():
    compose = with_service(command="celery worker", env_file="conf/big.env")
    assert workers(named({"compose.yml": compose, ".env": "AIRFLOW_UID=1"}))["more"][0] is None
    given = workers(named({"compose.yml": compose, "big.env": "AIRFLOW__OPERATORS__DEFAULT_QUEUE=gpu"}))
    assert given["more"][0] == ["gpu"]


RELEASE = "airflowVersion: 3.1.0\nexecutor: CeleryExecutor\n"
TEMPLATED = """
workers:
  command: ~
  args:
    - bash
    - -c
    - |-
      exec \\
      airflow celery worker
      {{- if ne .Values.workers.queue "default" }}
      {{- " -q " }}{{ .Values.workers.queue }}
      {{- end }}
flower: {args: [bash, -c, 'exec airflow {{ .Values.new | ternary "celery flower" "flower" }}']}
"""


@pytest.mark.parametrize(
    ("values", "verdict"),
    [
        ("workers: {command: [python, /boot.py]}", "unknown"),
        ("workers: {args: [bash, -c, 'airflow celery worker & airflow celery worker -q gpu']}", "unknown"),
        ("workers: {celery: {extraContainers: [{name: second, image: 'corp/airflow:3'}]}}", "unknown"),
        ("workers: {}\nscheduler: {extraContainers: [{name: a, args: [celery, worker, -q, gpu]}]}", "unknown"),
        ("workers: {}\nextraObjects: ['spec: {containers: [{{ include \"gpu\" . }}]}']", "unknown"),
        ("workers: {extraContainers: [{name: proxy, image: 'sql-proxy:2', args: [--port=5432]}]}", "blocked"),
        ("workers: {command: [/usr/bin/dumb-init, --, /entrypoint]}", "blocked"),
        ("extraManifests: [{kind: Job, spec: {containers: [{image: airflow, args: [./seed.sh]}]}}]", "blocked"),
        (TEMPLATED, "blocked"),
    ],
)
def test_helm_values_list_all_workers_only_if_every_container_was_understood(values, verdict):
    assert judged(RELEASE + values)[1] == verdict


def test_an_override_that_removes_a_sidecar_removes_the_doubt():
    base = RELEASE + "workers: {extraContainers: [{name: gpu-worker, image: trainer}]}"
    assert judged(base, "workers: {extraContainers: []}") == ("ok", "blocked")


@pytest.mark.parametrize(
    "values",
    [
        "workers: {replicas: 2, threads: 4}",
        "workers: {replicas: 2}\nsidekiq: {enabled: true}",
        "shop: {workers: {replicas: 2}}",
    ],
)
def test_values_for_another_chart_are_refused(values):
    with pytest.raises(BadInput, match=r"do not look like values for Airflow's chart|none of the files"):
        imported(values)


@pytest.mark.parametrize(
    ("override", "scaling"),
    [
        ("keda: {maxReplicaCount: 7}", (1, 7)),
        ("hpa: {minReplicaCount: 2}", (2, 4)),
        ("autoscaling: {maxReplicas: 9}", (1, 9)),
    ],
)
def test_an_override_of_a_scaler_applies_to_a_group_that_scales_in_a_plan_file(override, scaling):
    values = f"workers: {{{override}}}"
    (group,) = imported(values, onto={"workers": [{"name": "worker", "max_replicas": 4}]}).plan.workers
    assert (group.replicas, group.max_replicas) == scaling
    fixed = imported(values, onto={"workers": [{"name": "worker"}]})
    assert fixed.plan.workers[0].max_replicas is None
    assert "enabled, so the rest" in remarks(fixed)


def notes(answer):
    return " ".join(answer["sources"][0]["notes"])


def test_a_partial_file_of_the_same_name_is_an_override_and_the_newest_value_wins(api):
    site, base = Site(api), RELEASE + "workers:\n  args: [celery, worker, -q, gpu]\n"
    site.upload("values.yaml", base)
    assert "still sets workers.args" in notes(site.upload("values.yaml", RELEASE + "workers: {replicas: 5}"))
    assert [site.get("workers/worker")[name] for name in ("queues", "replicas")] == [["gpu"], 5]
    site.upload("prod.yaml", "workers: {replicas: 6}")
    assert "workers.replicas (6, now 2)" in notes(site.upload("values.yaml", base + "  replicas: 2"))
    assert site.get("workers/worker")["replicas"] == 2


def test_other_files_of_one_name_are_replaced_only_by_a_new_version_which_says_what_went(api):
    site = Site(api)
    site.upload("compose.yml", START + WORKER)
    assert "both are kept" in notes(site.upload("compose.yml", "services: {db: {ports: [5432]}}"))
    assert site.has("workers/plain")
    site.upload(".env", "AIRFLOW__CORE__PARALLELISM=7")
    site.upload(".env", "AIRFLOW__CORE__MAX_ACTIVE_RUNS_PER_DAG=3")
    assert site.get("settings")["parallelism"] == 7
    assert "no longer has parallelism" in notes(site.upload(".env", "AIRFLOW__CORE__MAX_ACTIVE_RUNS_PER_DAG=4"))
